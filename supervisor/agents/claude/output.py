"""Reads the stream of JSON that `claude --print` writes."""

from collections.abc import Iterator

from msgspec.structs import replace

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.hooks import activity, failure_cause
from devspace.supervisor.agents.events import Event, Kind, Tool, Why
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text


def read_record(session: Session, record: Json) -> Iterator[Event]:
    if record.get("parent_tool_use_id"):
        return
    blocks = as_objects(as_object(record.get("message")).get("content"))
    match record.get("type"), record.get("subtype"):
        case "system", "init":
            session.memory.pop("api_error", None)
            yield Event(Kind.STARTED, as_text(record.get("model")), conversation=as_text(record.get("session_id")))
        case "system", "api_retry":
            yield Event(Kind.WORKING, f"retrying after {as_text(record.get('error')).replace('_', ' ')}")
        case "assistant", _ if record.get("error"):
            session.memory["api_error"] = as_text(record["error"])
        case "assistant", _:
            yield from _reply(blocks)
        case "user", _:
            yield from (_tool_result(block) for block in blocks if block.get("type") == "tool_result")
        case "result", _:
            yield from map(_denial, as_objects(record.get("permission_denials")))
            yield _result(record, session.memory.pop("api_error", None))


def _result(record: Json, api_error: object) -> Event:
    text, errors = as_text(record.get("result")), record.get("errors")
    if not record.get("is_error"):
        return Event(Kind.COMPLETED, text, answer=record.get("structured_output"))
    text = text or "; ".join(map(str, errors if isinstance(errors, list) else ()))
    return Event(Kind.FAILED, text or as_text(record.get("subtype")), failure_cause(api_error))


def _denial(denial: Json) -> Event:
    tool = Tool(
        as_text(denial.get("tool_use_id")), as_text(denial.get("tool_name")), as_object(denial.get("tool_input"))
    )
    return Event(Kind.NEEDS_INPUT, why=Why.PERMISSION, tool=tool)


def _reply(blocks: list[Json]) -> Iterator[Event]:
    for block in blocks:
        if block.get("type") == "text":
            yield Event(Kind.TEXT, as_text(block.get("text")))
        elif block.get("type") == "tool_use":
            name, arguments = as_text(block.get("name")), as_object(block.get("input"))
            yield replace(activity(name, arguments), tool=Tool(as_text(block.get("id")), name, arguments))


def _tool_result(block: Json) -> Event:
    content = block.get("content")
    text = as_text(content) or "\n".join(as_text(part.get("text")) for part in as_objects(content))
    tool = Tool(as_text(block.get("tool_use_id")), output=text, failed=bool(block.get("is_error")))
    return Event(Kind.WORKING, tool=tool)
