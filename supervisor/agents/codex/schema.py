"""Codex sends an answer's schema as a strict one, in which every object is closed and every property is required."""

from devspace.supervisor.agents.logs import Json, as_object, as_objects

_SINGLE = ("items",)
_LISTED = ("anyOf", "oneOf", "allOf")
_NAMED = ("properties", "$defs", "definitions")


def strict(schema: Json) -> Json:
    """An optional property becomes one that may be null."""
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
