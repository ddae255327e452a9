"""What plugin.js reports and how it is answered, and the tools and errors that OpenCode's output has too."""

import json
import re

from devspace.supervisor.agents.adapter import QUEUE_TIMEOUT, HookCall, Moment, Session, Verdict
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import Json, as_object, as_text
from devspace.supervisor.system.text import one_line

_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):\s*(.+?)\s*$", re.MULTILINE)
_BILLING = re.compile(r"credit balance|insufficient[_ ](quota|credits|balance|funds)|current quota", re.IGNORECASE)
_LIMIT = re.compile(r"rate.?limit|usage limit|overloaded|too many requests", re.IGNORECASE)
# To OpenCode, a provider without a login has no models.
_AUTH = re.compile(r"Not logged in|Model not found|No (providers|models) (are )?(found|available)")


def read(session: Session, payload: Json) -> HookCall:
    subagent = payload.get("subagent") is True

    def call(moment: Moment, *events: Event) -> HookCall:
        return HookCall(moment, list(events), subagent=subagent)

    match payload.get("event"):
        case "prompt":
            started = Event(Kind.STARTED, conversation=as_text(payload.get("session")))
            return call(Moment.PROMPT, started, Event(Kind.PROMPTED))
        case "request":
            return call(Moment.PROMPT, Event(Kind.WORKING))
        case "before tool":
            tool, arguments = as_text(payload.get("tool")), as_object(payload.get("input"))
            events = tool_events(tool, arguments)
            if tool == "bash":
                folder = session.cwd / as_text(arguments.get("workdir"))
                return HookCall(Moment.BEFORE_TOOL, events, events[0].text, folder, subagent)
            writes = tuple(event.text for event in events if event.kind is Kind.FILE_CHANGED)
            return HookCall(Moment.BEFORE_TOOL, events, subagent=subagent, writes=writes)
        case "after tool":
            return call(Moment.AFTER_TOOL, Event(Kind.WORKING))
        case "permission.asked":
            return call(Moment.OTHER, Event(Kind.NEEDS_INPUT, _request(payload), Why.PERMISSION))
        case "question.asked":
            text = "the agent has a question; attach to answer it"
            return call(Moment.OTHER, Event(Kind.NEEDS_INPUT, text, Why.QUESTION))
        case "answered":
            return call(Moment.OTHER, Event(Kind.WORKING))
        case "turn ended":
            error = as_object(payload.get("error"))
            if payload.get("refused") or error.get("name") == "MessageAbortedError":
                return call(Moment.OTHER, Event(Kind.CANCELLED))
            if error:
                return call(Moment.OTHER, failure(error))
            return call(Moment.TURN_END, Event(Kind.COMPLETED, as_text(payload.get("text"))))
    return call(Moment.OTHER)


def answer(session: Session, payload: Json, verdict: Verdict) -> str | None:
    if verdict.halt:
        # After an error in a tool's hook, the turn would go on.
        return "" if payload.get("event") == "turn ended" else None
    replaced = {"command": verdict.command, "timeout": QUEUE_TIMEOUT * 1000} if verdict.command else {}
    return json.dumps({"deny": verdict.deny, "message": verdict.message, "replaced": replaced})


def tool_events(tool: str, arguments: Json) -> list[Event]:
    """At least one."""
    if tool == "bash":
        return [Event(Kind.COMMAND_RUNNING, as_text(arguments.get("command")))]
    if tool in ("edit", "write"):
        return [Event(Kind.FILE_CHANGED, as_text(arguments.get("filePath")))]
    patched = _PATCHED.findall(as_text(arguments.get("patchText"))) if tool == "apply_patch" else ()
    return [Event(Kind.FILE_CHANGED, path) for path in patched] or [Event(Kind.WORKING, f"using {tool}")]


def failure(error: Json) -> Event:
    """From one of OpenCode's errors, or the plugin's `Retrying` for a request that OpenCode would try again later."""
    name, details = as_text(error.get("name")), as_object(error.get("data"))
    text, status, retry = as_text(details.get("message")) or name, details.get("statusCode"), details.get("next")
    if status == 402 or _BILLING.search(f"{text} {details.get('responseBody')}"):
        return Event(Kind.FAILED, text, Why.BILLING)
    if status == 401 or name == "ProviderAuthError" or _AUTH.search(text):
        return Event(Kind.FAILED, text, Why.AUTH)
    if status in (429, 529) or _LIMIT.search(text):
        return Event(Kind.FAILED, text, Why.LIMIT, resets_at=retry / 1000 if type(retry) is int else None)
    return Event(Kind.FAILED, text, Why.OUTAGE if name == "Retrying" else Why.NONE)


def _request(payload: Json) -> str:
    kind, patterns = as_text(payload.get("kind")), payload.get("patterns")
    verb = {"bash": "run", "edit": "edit", "read": "read", "external_directory": "reach"}.get(kind, f"use {kind} on")
    return one_line(f"asks to {verb} {'; '.join(map(as_text, patterns)) if isinstance(patterns, list) else ''}", 150)
