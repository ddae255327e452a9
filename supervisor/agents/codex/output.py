"""The lines that `codex exec --json` prints, and the schema that its answer is held to."""

import contextlib
import json
import shlex
from collections.abc import Iterator

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.codex.rollout import failure
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text

_SINGLE = ("items",)
_LISTED = ("anyOf", "oneOf", "allOf")
_NAMED = ("properties", "$defs", "definitions")


def read_record(session: Session, record: Json) -> Iterator[Event]:
    memory, item = session.memory, as_object(record.get("item"))
    match record.get("type"):
        case "thread.started":
            memory["said"], memory["calls"] = "", []
            yield Event(Kind.STARTED, memory.get("model", ""), conversation=as_text(record.get("thread_id")))
        case "item.completed" if item.get("type") == "agent_message":
            memory["said"] = as_text(item.get("text"))
            yield Event(Kind.TEXT, memory["said"])
        case "item.started":
            memory["calls"].append(item.get("id"))
            yield from _calls(item)
        case "item.completed":
            yield from _results(item, announced=item.get("id") in memory.get("calls", ()))
        case "turn.completed":
            said = memory.pop("said", "")
            yield Event(Kind.COMPLETED, said, answer=_answer(said, memory.get("schema")))
        case "turn.failed":
            yield failure(as_text(as_object(record.get("error")).get("message")), resets_at=memory.get("resets_at"))


def _calls(item: Json) -> Iterator[Event]:
    name = as_text(item.get("id"))
    match item.get("type"):
        case "command_execution":
            command = _unwrapped(as_text(item.get("command")))
            yield Event(Kind.COMMAND_RUNNING, command, tool=Tool(name, "Bash", {"command": command}))
        case "file_change":
            for number, change in enumerate(as_objects(item.get("changes"))):
                path, verb = as_text(change.get("path")), "Write" if change.get("kind") == "add" else "Edit"
                yield Event(Kind.FILE_CHANGED, path, tool=Tool(f"{name}_{number}", verb, {"file_path": path}))
        case "mcp_tool_call":
            tool = f"mcp__{item.get('server')}__{item.get('tool')}"
            yield Event(Kind.WORKING, f"using {tool}", tool=Tool(name, tool, as_object(item.get("arguments"))))
        case "web_search":
            yield Event(Kind.WORKING, "searching the web", tool=Tool(name, "WebSearch", {"query": item.get("query")}))


def _results(item: Json, announced: bool) -> Iterator[Event]:
    texts = (as_text(block.get("text")) for block in as_objects(as_object(item.get("result")).get("content")))
    output = as_text(item.get("aggregated_output")) or "\n".join(texts)
    for call in _calls(item):
        assert call.tool
        if not announced:
            yield call
        failed = item.get("status") in ("failed", "declined")
        yield Event(Kind.WORKING, tool=Tool(call.tool.id, output=output, failed=failed))


def _unwrapped(command: str) -> str:
    """Codex shows a command inside the `bash -c` that runs it."""
    with contextlib.suppress(ValueError):
        _, flag, script = shlex.split(command)
        if flag in ("-c", "-lc"):
            return script
    return command


def _answer(text: str, schema: Json | None) -> object:
    if schema is not None:
        with contextlib.suppress(ValueError):
            return loosened(json.loads(text), schema)
    return None


def strict(schema: Json) -> Json:
    """Codex sends a schema as a strict one, with closed objects and no optional property: those may be null instead."""
    tight = dict(schema)
    tight |= {key: strict(schema[key]) for key in _SINGLE if isinstance(schema.get(key), dict)}
    tight |= {key: [*map(strict, as_objects(schema[key]))] for key in _LISTED if key in schema}
    for key in (key for key in _NAMED if key in schema):
        tight[key] = {name: strict(as_object(inner)) for name, inner in as_object(schema[key]).items()}
    if "properties" in tight:
        for name in tight["properties"].keys() - set(schema.get("required", ())):
            tight["properties"][name] = {"anyOf": [tight["properties"][name], {"type": "null"}]}
        tight |= {"required": [*tight["properties"]], "additionalProperties": False}
    return tight


def loosened(answer: object, schema: Json) -> object:
    """The answer without the nulls that stand for optional properties left out."""
    if isinstance(answer, list):
        return [loosened(item, as_object(schema.get("items"))) for item in answer]
    if not isinstance(answer, dict):
        return answer
    known, required = as_object(schema.get("properties")), schema.get("required", ())
    return {
        name: loosened(value, as_object(known.get(name)))
        for name, value in answer.items()
        if value is not None or name in required or name not in known
    }
