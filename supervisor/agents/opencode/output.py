"""The lines that `opencode run --format json` prints, and the plugin's log of what each reply used."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.cli import structured_answer
from devspace.supervisor.agents.events import Event, Kind, Tool, Usage
from devspace.supervisor.agents.logs import Json, as_object, as_text, new_records, timestamp, token_count
from devspace.supervisor.agents.opencode.home import own_dir
from devspace.supervisor.agents.opencode.hooks import failure, tool_events

_NAMES = {"bash": "Bash", "read": "Read", "write": "Write", "edit": "Edit", "apply_patch": "Edit"}


def read_record(session: Session, record: Json) -> Iterator[Event]:
    memory, part = session.memory, as_object(record.get("part"))
    match record.get("type"):
        case "step_start":
            if memory.pop("unannounced", False):
                yield Event(Kind.STARTED, memory.get("model", ""), conversation=as_text(record.get("sessionID")))
            memory["said"] = ""
        case "text" if text := as_text(part.get("text")):
            memory["said"] = text
            yield Event(Kind.TEXT, text)
        case "tool_use":
            yield from _call_and_result(part)
        case "step_finish" if part.get("reason") not in ("tool-calls", "unknown"):
            # No record ends a run, so the last of these is its answer.
            said = memory.pop("said", "")
            yield Event(Kind.COMPLETED, said, answer=structured_answer(said) if memory.get("wants_json") else None)
        case "error":
            yield failure(as_object(record.get("error")))


def _call_and_result(part: Json) -> Iterator[Event]:
    """OpenCode prints a call only when it has ended."""
    call, name, state = as_text(part.get("callID")), as_text(part.get("tool")), as_object(part.get("state"))
    arguments, output = as_object(state.get("input")), as_text(state.get("output") or state.get("error"))
    for number, event in enumerate(tool_events(name, arguments)):
        path = {"file_path": event.text} if event.kind is Kind.FILE_CHANGED else {}
        tool = Tool(f"{call}_{number}" if number else call, _NAMES.get(name, name), arguments | path)
        yield replace(event, tool=tool)
        yield Event(Kind.WORKING, tool=Tool(tool.id, output=output, failed=state.get("status") == "error"))


def usage_log(session: Session) -> Path:
    return own_dir(session) / "usage.jsonl"


def new_usage(session: Session) -> Iterator[Event]:
    for record in new_records(usage_log(session), session.memory.setdefault("offsets", {})):
        counts = (token_count(record, kind) for kind in ("input", "output", "cache_read", "cache_write"))
        name, model = as_text(record.get("id")), as_text(record.get("model"))
        yield Event(Kind.USAGE, usage=Usage(name, model, timestamp(record.get("time")), *counts))
