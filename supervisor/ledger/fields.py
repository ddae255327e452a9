"""The values of a task's fields. Each reader raises LineError with what to write instead."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from devspace.supervisor.config.schema import KNOWN_AGENTS
from devspace.supervisor.ledger.scopes import alternatives

ID = r"[A-Z][A-Z0-9]{0,15}-[0-9]{1,9}[A-Z]?"
CODE_SPAN = r"(?P<fence>`++)(?P<code>.+?)(?<!`)(?P=fence)(?!`)"
EXTERNAL = ("external", "外部")
PRIORITIES = {"high": 1, "normal": 0, "medium": 0, "low": -1, "高": 1, "中": 0, "低": -1}

_ID = re.compile(ID)
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−ー", "-"))
_NOTHING = ("", "-", "none", "n/a", "なし")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes", "分"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "時間"), 3600),
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
_PATTERN = re.compile(r"""(?:`[^`]*`|"[^"]*"|\{[^{}]*\}|[^,，、;])+""")


class LineError(ValueError):
    """What is wrong with a line, as a sentence that names the fix."""


@lru_cache(maxsize=64)  # Reading one line asks for the same few words many times.
def plain(text: str) -> str:
    """Full-width letters, unusual dashes and spaces, and letter case, made uniform."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    return " ".join(text.lower().split())


def read_id(text: str) -> str | None:
    found = _ID.fullmatch(text) or _ID.fullmatch(plain(text).upper())
    return found[0] if found else None


def looks_like(word: str, *known: str) -> str | None:
    """The one of `known` that `word` is, or is a slip of the fingers away from."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:40], known, 1, 0.75)), None)


def _depends(value: str) -> tuple[str, ...]:
    if plain(value) in _NOTHING:
        return ()
    ids = []
    for word in re.findall(r"[^\s,、;&`\[\]]+", plain(value)):
        if found := read_id(word):
            ids.append(found)
        elif word != "and":
            raise LineError(f"{word!r} is not a task id. Write ids with commas, as in `depends: T-1, T-2`.")
    return tuple(dict.fromkeys(ids))


def _files(value: str) -> tuple[str, ...]:
    if plain(value) in _NOTHING:
        return ()
    patterns = []
    for entry in _PATTERN.findall(value):
        words = re.findall(r"""(?:`[^`]*`|"[^"]*"|\{[^{}]*\}|\S)+""", entry)
        if len(words) > 1 and looks_like(plain(words[-1]), *EXTERNAL, "heavy"):
            raise LineError(f"{words[-1]!r} has run into the files. Put a | before it.")
        # "a.py b.py" is two paths; "My Notes/a.md" is one.
        several = all(re.search(r"[./*`]", word) for word in words)
        patterns += [read_pattern(word) for word in (words if several else [entry])]
    return tuple(dict.fromkeys(patterns))


def read_pattern(text: str) -> str:
    pattern = text.strip().strip("`\"'“”‘’").replace("\\", "/").removeprefix("./").lstrip("/") or "**"
    if ".." in pattern.split("/"):
        raise LineError(f"{pattern!r} leaves its folder with `..`. Write paths from the repository's root.")
    try:
        alternatives(pattern)
    except ValueError as error:
        raise LineError(f"the pattern {pattern[:60]!r} {error}. Use * instead.") from None
    return pattern


def _command(value: str) -> str:
    found = re.match(CODE_SPAN, value)
    command = found["code"] if found and found.end() == len(value) else ""
    if not command.strip():
        raise LineError("`verify` takes one command in backticks, as in verify: `make test`.")
    # As in Markdown, a space on each side lets the command itself begin or end with a backtick.
    return command[1:-1] if command[0] == command[-1] == " " else command


def _priority(value: str) -> int:
    if plain(value) not in PRIORITIES:
        raise LineError(f"{value!r} is not a priority. Write high, normal or low.")
    return PRIORITIES[plain(value)]


def _name(value: str) -> str:
    name = value.strip("`\"'")
    if not re.fullmatch(r"\w[\w.:/@\[\]+-]*", name):
        raise LineError(f"{value!r} is not a name. Write one word, and put a | before the next field.")
    return name


def _agent(value: str) -> str:
    return plain(name) if plain(name := _name(value)) in KNOWN_AGENTS else name


def _category(value: str) -> str:
    category = plain(value).strip("`\"'*_.。")
    if not category:
        raise LineError("the category is empty. Name one, or remove the field.")
    if category not in EXTERNAL:
        for word in re.findall(r"\w+", category):
            if "外部" in word or (word != "internal" and looks_like(word, "external")):
                raise LineError(f"is the category {value!r} meant to be external? Write `| external` as a field.")
    return category


def _budget(value: str) -> float:
    found = re.fullmatch(rf"(?:\$|usd)? ?({_NUMBER}|\.[0-9]+) ?(?:\$|usd|dollars?)?", plain(value))
    if not found or not float(found[1]):
        raise LineError(f"{value!r} is not a budget. Write dollars above zero, as in `budget: 2.50`.")
    return float(found[1])


def _timeout(value: str) -> float:
    text = plain(value)
    parts = re.findall(rf"({_NUMBER}) ?([^\W\d]+) ?", text)
    whole = "".join(number + unit for number, unit in parts) == text.replace(" ", "")
    known = whole and all(unit in _SECONDS for _, unit in parts)
    if known and (seconds := sum(float(number) * _SECONDS[unit] for number, unit in parts)):
        return seconds
    raise LineError(f"{value!r} is not a length of time. Give the unit, as in 90s, 30m or 1h30m.")


def _flag(value: str) -> bool:
    if plain(value) not in ("yes", "true", "no", "false"):
        raise LineError(f"{value!r} is not yes or no. The field's name alone means yes.")
    return plain(value) in ("yes", "true")


READERS: dict[str, Callable[[str], object]] = {
    "depends": _depends,
    "files": _files,
    "touches": _files,
    "verify": _command,
    "priority": _priority,
    "agent": _agent,
    "model": _name,
    "category": _category,
    "budget": _budget,
    "timeout": _timeout,
    "heavy": _flag,
    "external": _flag,
    "drops-tests": _flag,
}
FLAGS = ("heavy", "external", "drops-tests")
EVERYDAY_WORDS = ("touches", "verify", "drops-tests")
"""Titles and acceptance criteria use these too, so what only resembles them is text."""
NAMES = {name: name for name in READERS} | {
    "depends on": "depends",
    "依存": "depends",
    "分類": "category",
    "外部": "external",
}
