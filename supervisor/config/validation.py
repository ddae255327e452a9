"""Builds the settings from parsed TOML. msgspec judges each value; this names the key and words the mistake."""

import re
from collections.abc import Iterable, Iterator
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import msgspec

from devspace.supervisor.config.schema import Config

Key = tuple[str, ...]

_TYPES = {
    "int": ("a whole number", "Write it without quotes or a unit."),
    "float": ("a number", "Write it without quotes or a unit."),
    "bool": ("true or false", "Write it without quotes."),
    "str": ("text", 'Write it as {name} = "..."'),
    "array": ("a list of text with no empty entry", "Write it as {name} = {example}"),
    "object": ("a table", "Put its keys under a line [{key}]."),
}
_BOUNDS = {">=": "of at least", ">": "above", "<=": "of at most"}


class BadKey(Exception):
    def __init__(self, key: Key, complaint: str, hint: str) -> None:
        super().__init__(f"`{'.'.join(key)}` {complaint}.")
        self.key = key
        self.hint = hint


def build(kind: Any, value: Any, key: Key = ()) -> Any:
    """Tables are walked here, since msgspec's own errors leave out the NAME in `agents.NAME.model`."""
    if isinstance(value, dict) and (_is_table(kind) or get_origin(kind) is dict):
        value = {name: build(_member(kind, (*key, name)), item, (*key, name)) for name, item in value.items()}
    elif NoneType in get_args(kind) and isinstance(value, str) and not value.strip():
        return None  # TOML has no null. An empty string is how a repository unsets what the user's own file sets.
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise _reworded(str(error), kind, value, key) from None


def all_keys(kind: Any = Config, key: Key = ()) -> Iterator[Key]:
    """Every key that takes a value. NAME stands for a name of the user's choosing."""
    if _is_table(kind):
        for name, member in kind.__annotations__.items():
            yield from all_keys(member, (*key, name))
    elif get_origin(kind) is dict:
        yield from all_keys(get_args(kind)[1], (*key, "NAME"))
    else:
        yield key


def suggestion(word: str, known: Iterable[str], other_keys: Iterable[Key] = ()) -> str:
    """The nearest of the `known` words, or else of the keys of other tables."""
    from difflib import get_close_matches

    known, places = list(known), {key[-1]: key for key in reversed(list(other_keys))}
    for nearest in get_close_matches(word.lower(), [*known, *places], 1):
        if nearest in known:
            return f"Did you mean `{nearest}`?"
        table = ".".join(places[nearest][:-1])
        place = f"under [{table}]" if table else "at the top, above the first [table]"
        return f"Did you mean `{'.'.join(places[nearest])}`? It belongs {place}."
    return f"Use one of: {', '.join(known)}."


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _member(kind: Any, key: Key) -> Any:
    if get_origin(kind) is dict:
        return get_args(kind)[1]
    if key[-1] not in kind.__annotations__:
        raise BadKey(key, "is an unknown key", suggestion(key[-1], kind.__annotations__, all_keys()))
    return kind.__annotations__[key[-1]]


def _reworded(error: str, kind: Any, value: Any, key: Key) -> BadKey:
    if missing := re.search(r"missing required field `(\w+)`", error):
        return BadKey((*key, missing[1]), "is missing", f"Add it under [{'.'.join(key)}].")
    expected = re.match(r"Expected `(\w+)[^`]*`(?: ([<>]=?) (\d+))?", error)
    if get_origin(kind) is Literal or not expected:
        wanted, hint = " or ".join(map(repr, get_args(kind))), ""
    else:
        wanted, hint = _TYPES["array" if get_origin(kind) is tuple else expected[1]]
        if expected[2]:
            wanted, hint = f"{wanted} {_BOUNDS[expected[2]]} {expected[3]}", ""
    example = '["program", "--flag"]' if key[-1] == "command" else '["one", "two"]'
    # A table or a list may hold a token that was put in the wrong place.
    shown = {dict: "a table", list: "this list", bool: str(value).lower()}.get(type(value)) or repr(value)[:80]
    return BadKey(key, f"must be {wanted}, not {shown}", hint.format(name=key[-1], key=".".join(key), example=example))
