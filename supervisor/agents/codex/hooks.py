"""Codex's hooks: how they are declared and trusted, what they report, and how they are answered."""

import ast
import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import HOOK_TIMEOUT, QUEUE_TIMEOUT, HookCall, Moment, Session, Verdict
from devspace.supervisor.agents.codex import rollout
from devspace.supervisor.agents.codex.home import private_home
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.shell import simple_commands
from devspace.supervisor.system.text import one_line

_GATES = ("UserPromptSubmit", "PreToolUse")
"""The hooks whose own failure can be made to block."""
_HOLDING = ("SessionStart", *_GATES, "PreModelRequest", "PostToolUse", "Stop")
_NOTICES = ("PermissionRequest", "Interrupt")
_LONGEST_NOTICE = 3
"""Seconds: all that Codex gives an Interrupt hook."""
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_WRITTEN = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)
_QUEUED = (
    "devspace runs this command through a queue, so it may wait a long time for its turn. If it is still running, "
    f"wait for it with one empty write_stdin call with yield_time_ms {QUEUE_TIMEOUT * 1000}. Do not start it again."
)
Prefix = list[str | list[str]]
"""Each place holds a word, or a choice of words."""


def declarations(session: Session) -> Json:
    command = shlex.join(session.hook)
    hooks: Json = {name: {"command": command, "timeout": HOOK_TIMEOUT} for name in _HOLDING}
    hooks |= {name: {"command": f"{command} --no-wait", "timeout": _LONGEST_NOTICE} for name in _NOTICES}
    for name in _GATES:
        hooks[name]["onFailure"] = "block"
    hooks["PostToolUse"]["additionalContextLimit"] = 0  # A long message is otherwise cut short.
    return {name: [{"hooks": [{"type": "command", **hook}]}] for name, hook in hooks.items()}


def trust(session: Session, listed: Json) -> Json:
    """Trusts exactly these hooks, by the hashes that Codex gave them. Any others still need the user's review."""
    hooks = [hook for folder in as_objects(listed.get("data")) for hook in as_objects(folder.get("hooks"))]
    command = shlex.join(session.hook)
    ours = [
        hook for hook in hooks if hook["source"] == "sessionFlags" and as_text(hook.get("command")).startswith(command)
    ]
    if len(ours) < len(_HOLDING + _NOTICES):
        raise DevspaceError(
            "Codex does not accept all of devspace's hooks, so it would run without caps or guards.",
            "Update Codex (`devspace doctor` names a tested version), and check that it may run unmanaged hooks.",
        )
    return {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in ours}


def read(session: Session, payload: Json) -> HookCall:
    name, memory = payload.get("hook_event_name"), session.memory
    conversation = as_text(payload.get("session_id"))
    subagent = bool(payload.get("agent_id")) or payload.get("thread_id", conversation) != conversation
    rollout.watch(session, private_home(session).outside(as_text(payload.get("transcript_path"))), main=not subagent)
    # A command that outlives its turn reports late, when nobody is there to read a message.
    late = not subagent and payload.get("turn_id") == memory.get("ended_turn", "")

    def call(moment: Moment, *events: Event) -> HookCall:
        return HookCall(moment, list(events), subagent=subagent)

    match name:
        case "SessionStart":
            return call(Moment.OTHER, Event(Kind.STARTED, conversation=conversation))
        case "UserPromptSubmit":
            return call(Moment.PROMPT, Event(Kind.WORKING if subagent else Kind.PROMPTED))
        case "PreModelRequest":
            if not subagent and payload.get("kind") == "sampling":
                memory.pop("ended_turn", None)  # A message sent it back to work.
            return call(Moment.PROMPT, Event(Kind.WORKING))
        case "PreToolUse":
            return _before_tool(payload, subagent)
        case "PermissionRequest" if memory.get("person_approves"):
            what = as_text(as_object(payload.get("tool_input")).get("command")) or as_text(payload.get("tool_name"))
            return call(Moment.OTHER, Event(Kind.NEEDS_INPUT, f"asks to run {one_line(what, 150)}", Why.PERMISSION))
        case "PostToolUse" if not late:
            return call(Moment.AFTER_TOOL, Event(Kind.WORKING))
        case "Stop":
            memory["ended_turn"] = payload.get("turn_id")
            return call(Moment.TURN_END, Event(Kind.COMPLETED, as_text(payload.get("last_assistant_message"))))
        case "Interrupt":
            memory["ended_turn"] = payload.get("turn_id")
            return call(Moment.OTHER, Event(Kind.CANCELLED))
    return call(Moment.OTHER)


def _before_tool(payload: Json, subagent: bool) -> HookCall:
    tool, text = as_text(payload.get("tool_name")), as_text(as_object(payload.get("tool_input")).get("command"))
    if tool == "Bash":
        return HookCall(Moment.BEFORE_TOOL, [Event(Kind.COMMAND_RUNNING, text)], text, subagent=subagent)
    if tool == "apply_patch":
        events = [Event(Kind.FILE_CHANGED, path) for path in _PATCHED.findall(text)]
    elif tool == "request_user_input":
        events = [Event(Kind.NEEDS_INPUT, "the agent has a question; attach to answer it", Why.QUESTION)]
    else:
        events = [Event(Kind.WORKING, f"using {tool}")]
    writes = tuple(_WRITTEN.findall(text)) if tool == "apply_patch" else ()
    return HookCall(Moment.BEFORE_TOOL, events, subagent=subagent, writes=writes)


def answer(session: Session, payload: Json, verdict: Verdict) -> str | None:
    name = payload.get("hook_event_name")
    if name == "Stop":
        return json.dumps({"decision": "block", "reason": verdict.message}) if verdict.message else ""
    if verdict.halt:
        return None  # Whatever a tool hook answers, the turn goes on.
    if verdict.deny:
        reply: Json = {"permissionDecision": "deny", "permissionDecisionReason": verdict.deny}
    elif verdict.command:
        if _is_restricted(payload["tool_input"]["command"], session.memory.get("restricted", [])):
            return ""
        # "allow" only admits the rewrite: the sandbox and approvals still apply.
        reply = {
            "permissionDecision": "allow",
            "updatedInput": {"command": verdict.command},
            "additionalContext": _QUEUED,
        }
    elif verdict.message:
        reply = {"additionalContext": verdict.message}
    else:
        return ""
    return json.dumps({"hookSpecificOutput": {"hookEventName": name, **reply}})


def restricted_prefixes(folder: Path) -> Iterator[Prefix]:
    """The user's rules that forbid a command or make Codex ask first. They are Starlark, which Python can read.

    Codex judges a command as the hook has rewritten it, so `devspace e2e --` in front would let it past them.
    """
    for file in folder.glob("rules/*.rules"):
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            for call in (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Call)):
                named = {keyword.arg: keyword.value for keyword in call.keywords}
                with contextlib.suppress(KeyError, ValueError):
                    if ast.literal_eval(named["decision"]) != "allow":
                        yield ast.literal_eval(named["pattern"])


def _is_restricted(command: str, prefixes: list[Prefix]) -> bool:
    return any(_begins(found.words, prefix) for prefix in prefixes for found in simple_commands(command))


def _begins(words: tuple[str, ...], prefix: Prefix) -> bool:
    pairs = zip(words, prefix, strict=False)
    return len(words) >= len(prefix) and all(word in ([at] if isinstance(at, str) else at) for word, at in pairs)
