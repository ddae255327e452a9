"""Decodes the lines of a transcript, as far as they are needed."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from devspace.supervisor.agents.logs import MOST_TOKENS, Json, as_object, parse

Record = TypeVar("Record", bound=Struct)
Count = Annotated[int, Meta(ge=0, lt=MOST_TOKENS)] | None


class CacheWrites(Struct, frozen=True, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class Counts(Struct, frozen=True, gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: CacheWrites = CacheWrites()
    speed: str | None = None


class Block(Struct, frozen=True, gc=False):
    type: Any = None
    id: Any = None
    text: Any = None


class Message(Struct, frozen=True, gc=False):
    id: str = ""
    model: str = ""
    usage: Counts = Counts()
    content: tuple[Block, ...] | str = ""

    @property
    def blocks(self) -> tuple[Block, ...]:
        return () if isinstance(self.content, str) else self.content


class Entry(Struct, frozen=True, gc=False, rename="camel"):
    type: Any = None
    subtype: Any = None
    timestamp: Any = None
    message: Message = Message()
    is_api_error_message: Any = None
    quota_limits: Any = None
    total_cost: Any = msgspec.field(default=None, name="totalCostUSD")
    model_usage: Any = None


NO_COUNTS = Counts()
_decode = msgspec.json.Decoder(Entry).decode
_fields = functools.cache(msgspec.structs.fields)
_is_bulk = re.compile(
    rb'\{(?:"(?!type")\w++":(?:"[^"\\]*+"|\w++),)*+(?:"attachment":|"type":"(?:api-request|user",'
    rb'"message":\{(?:"role":"user",)?"content":\[\{(?:"tool_use_id":"\w++",)?"type":"tool_result"))'
).match
"""How attachments, copies of requests and the output of tools begin. They are most of a transcript, and hold no usage.
Only plain values may come before what marks them, so nothing that a reply quotes can match."""


def entries(lines: Iterable[bytes]) -> Iterator[Entry]:
    for line in itertools.filterfalse(_is_bulk, lines):
        try:
            yield _decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            yield _salvaged(parse(line), Entry)


def _salvaged(record: Json, kind: type[Record]) -> Record:
    """The fields that make sense: a reply counts whatever else is odd about it."""
    kept = {}
    for field in _fields(kind):
        value = record.get(field.encode_name)
        if isinstance(field.default, Struct):
            kept[field.name] = _salvaged(as_object(value), field.type)
        elif value is not None:
            with contextlib.suppress(msgspec.ValidationError, ValueError):
                kept[field.name] = msgspec.convert(storable(value) if isinstance(value, str) else value, field.type)
    return kind(**kept)


def storable(name: str) -> str:
    """Without half of a surrogate pair, which SQLite refuses."""
    return name.encode(errors="replace").decode()
