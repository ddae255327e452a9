"""Claude Code's hooks: which are set, what each one means, and how a verdict is put to it."""

import json
import shlex
from pathlib import Path

from devspace.supervisor.agents.adapter import HOOK_TIMEOUT, QUEUE_TIMEOUT, HookCall, Moment, Session, Verdict
from devspace.supervisor.agents.claude import transcript, turn
from devspace.supervisor.agents.claude.home import private_home
from devspace.supervisor.agents.claude.permissions import restriction
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text

_MOMENTS = {
    "UserPromptSubmit": Moment.PROMPT,
    "PreToolUse": Moment.BEFORE_TOOL,
    "PostToolBatch": Moment.AFTER_TOOL,
    "Stop": Moment.TURN_END,
}
_FOR_SUBAGENTS = "The agent that you are helping has these instructions. Keep to them, but leave finishing to it.\n\n"
_FAILURES = {
    "rate_limit": Why.LIMIT,
    "overloaded": Why.LIMIT,
    "server_error": Why.OUTAGE,
    "authentication_failed": Why.AUTH,
    "billing_error": Why.BILLING,
    "oauth_org_not_allowed": Why.AUTH,
}
SHELLS = ("Bash", "Monitor")
EDITORS = ("Edit", "Write", "NotebookEdit")
_DOING = {
    "Agent": "asking a subagent",
    "Glob": "searching files",
    "Grep": "searching files",
    "Read": "reading files",
    "WebFetch": "reading the web",
    "WebSearch": "searching the web",
}


def failure_cause(error: object) -> Why:
    return _FAILURES.get(as_text(error), Why.NONE)


def hook_settings(session: Session, interactive: bool) -> Json:
    hook = {"type": "command", "command": shlex.join(session.hook), "timeout": HOOK_TIMEOUT}
    reporting = ["SessionStart", "SubagentStart", "Stop", "StopFailure", *(["PermissionRequest"] * interactive)]
    # One of these comes before every request and every tool. Stop stays open: to block it is to make a request.
    guarding = ["UserPromptSubmit", "PreToolUse", "PostToolBatch"]
    return {
        **{name: [{"hooks": [hook]}] for name in reporting},
        **{name: [{"hooks": [hook | {"onFailure": "block"}]}] for name in guarding},
        "PostToolUse": [{"matcher": "|".join(EDITORS), "hooks": [hook]}],
    }


def read(session: Session, payload: Json) -> HookCall:
    name, subagent = as_text(payload.get("hook_event_name")), bool(payload.get("agent_id"))
    conversation, path = as_text(payload.get("session_id")), as_text(payload.get("transcript_path"))
    if conversation and path and not subagent:
        transcript.note_transcript(session, conversation, private_home(session).outside(path))
        if name == "SessionStart" and (source := payload.get("source")) != "compact":
            turn.start(session, conversation)
            # A fork inherits its parent's running total, with no line to say how much that was.
            if source != "fork":
                transcript.begin_run(session, conversation)
            return HookCall(Moment.OTHER, [Event(Kind.STARTED, conversation=conversation)])
    command = as_object(payload.get("tool_input")).get("command")
    runs = name == "PreToolUse" and payload.get("tool_name") in SHELLS and isinstance(command, str)
    cwd = Path(folder) if (folder := as_text(payload.get("cwd"))) else None
    events = _events(session, name, payload)
    edits = name == "PreToolUse" and payload.get("tool_name") in EDITORS
    writes = (_subject(as_object(payload.get("tool_input"))),) if edits else ()
    return HookCall(_MOMENTS.get(name, Moment.OTHER), events, command if runs else None, cwd, subagent, writes)


def _events(session: Session, name: str, payload: Json) -> list[Event]:
    tool, arguments = as_text(payload.get("tool_name")), as_object(payload.get("tool_input"))
    said = as_text(payload.get("last_assistant_message"))
    if name == "Stop":
        transcript.expect_last_reply(session, since=turn.last_heard(session))
    if name in _MOMENTS and not payload.get("agent_id"):
        turn.note_turn(session, is_open=name != "Stop")
    match name:
        case "UserPromptSubmit":
            return [Event(Kind.PROMPTED)]
        case "PreToolUse":
            return [Event(Kind.WORKING, "editing files") if tool in EDITORS else activity(tool, arguments)]
        case "PostToolUse":
            return [activity(tool, arguments)]
        case "PostToolBatch":
            calls = [as_text(call.get("tool_use_id")) for call in as_objects(payload.get("tool_calls"))]
            transcript.expect_reply(session, as_text(payload.get("agent_id")), calls)
            return [Event(Kind.WORKING, "thinking")]
        case "PermissionRequest":
            turn.note_dialog(session)
            return [dialog(tool, arguments)]
        case "Stop":
            wakes = payload.get("background_tasks") or payload.get("session_crons")
            return [Event(Kind.COMPLETED, said, Why.BACKGROUND if wakes else Why.NONE)]
        case "StopFailure" if not payload.get("agent_id"):
            turn.note_turn(session, is_open=False)
            text = said or f"Claude Code failed: {payload.get('error')}"
            if (why := failure_cause(payload.get("error"))) != Why.LIMIT:
                return [Event(Kind.FAILED, text, why)]
            turn.note_limit(session, text)
    return []


def answer(session: Session, payload: Json, verdict: Verdict) -> str:
    name = as_text(payload.get("hook_event_name"))
    reply: Json = {}
    specific: Json = {}
    if verdict.halt:
        turn.note_turn(session, is_open=False)
        reply = {"continue": False, "stopReason": f"devspace: {verdict.halt}"}
    if name == "PreToolUse":
        specific = _tool_decision(session, payload, verdict)
    elif name == "SubagentStart" and session.instructions:
        specific = {"additionalContext": _FOR_SUBAGENTS + session.instructions.read_text(encoding="utf-8")}
    elif name == "PostToolBatch" and verdict.message:
        specific = {"additionalContext": verdict.message}
    elif name == "Stop" and verdict.message and not verdict.halt:
        turn.note_turn(session, is_open=True)
        reply = {"decision": "block", "reason": verdict.message}
    if specific:
        reply["hookSpecificOutput"] = {"hookEventName": name, **specific}
    return json.dumps(reply) if reply else ""


def _tool_decision(session: Session, payload: Json, verdict: Verdict) -> Json:
    # `continue: false` alone would still let the tool run.
    if reason := verdict.deny or (verdict.halt and f"Not run, because devspace paused the task: {verdict.halt}"):
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}
    if not verdict.command:
        return {}
    # Never "allow": the CLI goes on to judge the new command by the person's own mode and rules.
    patience = {"timeout": QUEUE_TIMEOUT * 1000} if payload.get("tool_name") == "Bash" else {}
    decision = {"updatedInput": as_object(payload.get("tool_input")) | {"command": verdict.command, **patience}}
    if restricted := restriction(session, verdict.command):
        kind, rule = restricted
        ruling = "deny" if session.config.permissions == "unattended" else kind
        return decision | {"permissionDecision": ruling, "permissionDecisionReason": f"The {kind} rule {rule} applies."}
    return decision


def activity(tool: str, arguments: Json) -> Event:
    if tool in SHELLS:
        return Event(Kind.COMMAND_RUNNING, _subject(arguments))
    if tool in EDITORS:
        return Event(Kind.FILE_CHANGED, _subject(arguments))
    return Event(Kind.WORKING, _DOING.get(tool, f"using {tool}"))


def dialog(tool: str, arguments: Json) -> Event:
    if tool == "AskUserQuestion":
        questions = " ".join(as_text(item.get("question")) for item in as_objects(arguments.get("questions")))
        return Event(Kind.NEEDS_INPUT, f"asks: {questions}", Why.QUESTION)
    subject = _subject(arguments)
    return Event(Kind.NEEDS_INPUT, f"needs permission for {tool}" + (f": {subject}" if subject else ""), Why.PERMISSION)


def _subject(arguments: Json) -> str:
    names = ("command", "file_path", "notebook_path", "url", "query", "path")
    return next(filter(None, (as_text(arguments.get(name)) for name in names)), "")
