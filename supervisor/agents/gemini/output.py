"""The lines that `gemini --output-format stream-json` prints."""

from collections.abc import Iterator

from msgspec.structs import replace

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.cli import structured_answer
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.gemini.chats import failure
from devspace.supervisor.agents.gemini.hooks import EDITORS, SHELL, tool_event
from devspace.supervisor.agents.logs import Json, as_object, as_text

_NAMES = {SHELL: "Bash", "read_file": "Read", **EDITORS}


def read_record(session: Session, record: Json) -> Iterator[Event]:
    memory, kind = session.memory, record.get("type")
    if kind == "message" and record.get("role") == "assistant":
        memory["saying"] = memory.get("saying", "") + as_text(record.get("content"))
        return
    # A message comes in pieces, and is whole when something else follows.
    said = memory.pop("saying", "") if kind else ""
    if said and kind != "init":
        yield Event(Kind.TEXT, said)
    call, error = as_text(record.get("tool_id")), as_text(as_object(record.get("error")).get("message"))
    match kind:
        case "init":
            memory["error"] = ""
            yield Event(Kind.STARTED, as_text(record.get("model")), conversation=as_text(record.get("session_id")))
        case "tool_use":
            name, arguments = as_text(record.get("tool_name")), as_object(record.get("parameters"))
            yield replace(tool_event(name, arguments), tool=Tool(call, _NAMES.get(name, name), arguments))
        case "tool_result":
            output = as_text(record.get("output")) or error
            yield Event(Kind.WORKING, tool=Tool(call, output=output, failed=record.get("status") != "success"))
        case "error" if record.get("severity") == "error":
            memory["error"] = as_text(record.get("message"))
        case "result" if record.get("status") == "success" and not memory.get("error"):
            yield Event(Kind.COMPLETED, said, answer=structured_answer(said) if memory.get("wants_json") else None)
        case "result":
            yield failure(error or memory.get("error", ""))
