"""Gemini's hooks: how they are declared, what they report, and how they are answered."""

import json
import shlex
import time
from pathlib import Path

from devspace.supervisor.agents.adapter import HOOK_TIMEOUT, HookCall, Moment, Session, Verdict
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.gemini import chats
from devspace.supervisor.agents.logs import Json, as_object, as_text, timestamp
from devspace.supervisor.system.text import one_line

SHELL = "run_shell_command"
EDITORS = {"write_file": "Write", "replace": "Edit"}
_DELEGATE = "invoke_agent"
_HOLDING = ("BeforeAgent", "BeforeModel", "BeforeTool", "AfterTool", "AfterAgent")


def declarations(session: Session, resumed_log: Path | None) -> Json:
    command = shlex.join(session.hook)
    # Gemini carries on after a hook that fails, unless something is printed that says otherwise.
    holding = f"{command} || echo {shlex.quote(_stop('The hook through which devspace supervises this agent failed.'))}"
    commands = dict.fromkeys(_HOLDING, holding) | {"SessionStart": command, "Notification": f"{command} --no-wait"}
    if resumed_log:
        commands["BeforeAgent"] = f"{_await_history(resumed_log)}; {holding}"
    return {
        name: {"hooks": [{"type": "command", "name": "devspace", "command": line, "timeout": HOOK_TIMEOUT * 1000}]}
        for name, line in commands.items()
    }


def _await_history(log: Path) -> str:
    """Gemini submits a first prompt while it is still loading a resumed conversation, and then loses one of the two.

    The last step of loading is to note the session's id in the log again, so the prompt is held until then.
    """
    noted = f"tail -c +{log.stat().st_size + 1} {shlex.quote(str(log))} | grep -q '\"sessionId\"'"
    return f"for _ in {{1..600}}; do {noted} && break; sleep 0.1; done"


def read(session: Session, payload: Json) -> HookCall:
    name, tool, memory = payload.get("hook_event_name"), as_text(payload.get("tool_name")), session.memory
    # A subagent's hooks look like its parent's, but all come between the two of the call that runs it.
    if name in ("BeforeAgent", "AfterAgent"):
        memory["subagents"] = 0
    elif name == "AfterTool" and tool == _DELEGATE:
        memory["subagents"] = max(0, memory.get("subagents", 0) - 1)
    subagent = bool(memory.get("subagents"))
    if name == "BeforeTool" and tool == _DELEGATE:
        memory["subagents"] = memory.get("subagents", 0) + 1

    # Later hooks carry another id once Gemini has fallen back to another model, but the log keeps this one.
    if name == "SessionStart" or not memory.get("conversation"):
        memory["conversation"] = as_text(payload.get("session_id"))
    started = Event(Kind.STARTED, conversation=memory["conversation"])
    if name in ("BeforeAgent", "BeforeModel"):
        memory.pop("no_reply_at", None)

    def call(moment: Moment, *events: Event) -> HookCall:
        return HookCall(moment, list(events), subagent=subagent)

    match name:
        case "SessionStart":
            # A sign-in dialog may still follow, so start-up is over only when the first prompt goes through.
            if memory.get("awaits_typing") or payload.get("source") == "clear":
                return call(Moment.OTHER, started)
        case "BeforeAgent":
            memory["unanswered"] = as_text(payload.get("prompt"))
            memory["prompted_at"] = timestamp(payload.get("timestamp"))
            return call(Moment.PROMPT, started, Event(Kind.PROMPTED))
        case "BeforeModel":
            return call(Moment.PROMPT, Event(Kind.WORKING))
        case "BeforeTool":
            arguments = as_object(payload.get("tool_input"))
            event = tool_event(tool, arguments)
            if tool != SHELL:
                writes = (event.text,) if tool in EDITORS else ()
                return HookCall(Moment.BEFORE_TOOL, [event], subagent=subagent, writes=writes)
            folder = session.cwd / as_text(arguments.get("dir_path"))
            return HookCall(Moment.BEFORE_TOOL, [event], event.text, folder, subagent)
        case "AfterTool":
            return call(Moment.AFTER_TOOL, Event(Kind.WORKING))
        case "Notification" if payload.get("notification_type") == "ToolPermission":
            return call(Moment.OTHER, _dialog(payload))
        case "AfterAgent":
            if (reply := chats.final_reply(session)) is not None:
                return call(Moment.TURN_END, Event(Kind.COMPLETED, reply))
            memory["no_reply_at"] = time.time()  # The request failed, which the logs should soon explain.
    return call(Moment.OTHER)


def tool_event(tool: str, arguments: Json) -> Event:
    if tool == SHELL:
        return Event(Kind.COMMAND_RUNNING, as_text(arguments.get("command")))
    if tool in EDITORS:
        return Event(Kind.FILE_CHANGED, as_text(arguments.get("file_path")))
    return Event(Kind.WORKING, f"using {tool}")


def _dialog(payload: Json) -> Event:
    details = as_object(payload.get("details"))
    if details.get("type") == "ask_user":
        return Event(Kind.NEEDS_INPUT, "the agent has a question; attach to answer it", Why.QUESTION)
    command, path = as_text(details.get("command")), as_text(details.get("fileName"))
    text = f"asks to run {command}" if command else f"asks to edit {path}" if path else as_text(payload.get("message"))
    return Event(Kind.NEEDS_INPUT, one_line(text), Why.PERMISSION)


def answer(session: Session, payload: Json, verdict: Verdict) -> str:
    name = payload.get("hook_event_name")
    if verdict.halt:
        return _stop(verdict.halt)
    if verdict.deny or (verdict.message and name == "AfterAgent"):
        return json.dumps({"decision": "deny", "reason": verdict.deny or verdict.message})
    if verdict.command:
        reply: Json = {"tool_input": as_object(payload.get("tool_input")) | {"command": verdict.command}}
    elif verdict.message:
        reply = {"additionalContext": verdict.message}
    else:
        return ""
    return json.dumps({"hookSpecificOutput": {"hookEventName": name, **reply}})


def _stop(reason: str) -> str:
    return json.dumps({"continue": False, "stopReason": reason})
