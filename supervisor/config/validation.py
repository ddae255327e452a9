"""Checks parsed TOML against the types in `settings`, and builds those dataclasses from it."""

from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from devspace.supervisor.config.schema import Config, Range

Key = tuple[str, ...]


class BadKey(Exception):
    def __init__(self, key: Key, complaint: str, hint: str) -> None:
        super().__init__(f"`{'.'.join(key)}` {complaint}.")
        self.key = key
        self.hint = hint


def check(kind: Any, value: Any, key: Key = ()) -> Any:
    """`value` as it is to be stored. Tables stay dictionaries, so that files can be merged."""
    if NoneType in get_args(kind):
        # TOML has no null. An empty string is how a repository unsets what the user's own file sets.
        return None if isinstance(value, str) and not value.strip() else check(get_args(kind)[0], value, key)
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind) or origin is dict:
        _expect(isinstance(value, dict), key, value, "a table", f"Put its keys under a line [{'.'.join(key)}].")
        return {name: check(_member(kind, (*key, name)), item, (*key, name)) for name, item in value.items()}
    if origin is tuple:
        example = '["program", "--flag"]' if key[-1] == "command" else '["one", "two"]'
        texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
        _expect(texts, key, value, "a list of text", f"Write it as {key[-1]} = {example}")
        words = value[:1] if key[-1] == "command" else value
        _expect(all(word.strip() for word in words), key, value, "a list with no empty entry", "Remove that entry.")
        return tuple(check(str, item, key) for item in value)
    if origin is Annotated:
        return _number(arguments[0], arguments[1], value, key)
    if origin is Literal:
        _expect(value in arguments, key, value, " or ".join(map(repr, arguments)), "")
    elif kind is bool:
        _expect(isinstance(value, bool), key, value, "true or false", "Write it without quotes.")
    else:
        _expect(isinstance(value, str) and "\0" not in value, key, value, "text", f'Write it as {key[-1]} = "..."')
    return value


def build(kind: Any, value: Any, key: Key = ()) -> Any:
    """The settings for checked and merged tables."""
    if get_origin(kind) is dict:
        return {name: build(get_args(kind)[1], item, (*key, name)) for name, item in value.items()}
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return value
    for field in fields(kind):
        if field.default is MISSING and field.default_factory is MISSING and field.name not in value:
            raise BadKey((*key, field.name), "is missing", f"Add it under [{'.'.join(key)}].")
    return kind(**{name: build(kind.__annotations__[name], item, (*key, name)) for name, item in value.items()})


def all_keys(kind: Any = Config, key: Key = ()) -> Iterator[Key]:
    """Every key that takes a value. NAME stands for a name of the user's choosing."""
    if is_dataclass(kind):
        for field in fields(kind):
            yield from all_keys(field.type, (*key, field.name))
    elif get_origin(kind) is dict:
        yield from all_keys(get_args(kind)[1], (*key, "NAME"))
    else:
        yield key


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = _nearest(word, known := list(known))
    return f"Did you mean `{nearest}`?" if nearest else f"Use one of: {', '.join(known)}."


def _nearest(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), known, 1)), None)


def _member(kind: Any, key: Key) -> Any:
    if get_origin(kind) is dict:
        return get_args(kind)[1]
    if key[-1] in kind.__annotations__:
        return kind.__annotations__[key[-1]]
    raise BadKey(key, "is an unknown key", _where_it_belongs(key[-1], list(kind.__annotations__)))


def _where_it_belongs(name: str, siblings: list[str]) -> str:
    places = {key[-1]: key[:-1] for key in reversed(list(all_keys()))}
    nearest = _nearest(name, [*siblings, *places])
    if nearest is None or nearest in siblings:
        return suggestion(name, siblings)
    place = f"under [{'.'.join(places[nearest])}]" if places[nearest] else "at the top, above the first [table]"
    return f"Did you mean `{'.'.join((*places[nearest], nearest))}`? It belongs {place}."


def _number(kind: type, allowed: Range, value: Any, key: Key) -> Any:
    noun = "a whole number" if kind is int else "a number"
    _expect(type(value) in (int, kind), key, value, noun, "Write it without quotes or a unit.")
    least = f"above {allowed.least}" if allowed.exclusive else f"of at least {allowed.least}"
    large_enough = value > allowed.least if allowed.exclusive else value >= allowed.least
    _expect(large_enough, key, value, f"{noun} {least}", "")
    _expect(value <= allowed.most, key, value, f"at most {allowed.most}", "")
    return kind(value)


def _expect(holds: bool, key: Key, value: Any, wanted: str, hint: str) -> None:
    if not holds:
        # A table or a list may hold a token that was put in the wrong place.
        shown = {dict: "a table", list: "this list", bool: str(value).lower()}.get(type(value)) or repr(value)[:80]
        raise BadKey(key, f"must be {wanted}, not {shown}", hint)
