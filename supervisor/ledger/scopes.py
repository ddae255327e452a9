"""A task's `files:` patterns, which start at the repository's root.

`*` and `?` stay within one name, `**` crosses folders, `{a,b}` is either, and a folder stands for all that it holds.
Square brackets are plain characters, as in `app/[id]/page.tsx`.
"""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

MOST_ALTERNATIVES = 256

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
Parts = tuple[str, ...]


def covers(patterns: Sequence[str], path: str) -> bool:
    """May a task with these patterns touch `path`? With none, it may touch anything."""
    names = path.split("/")
    shapes = (parts for pattern in patterns for parts in alternatives(pattern))
    return not patterns or any(_meet((*parts, "**"), names, "**", _name_matches) for parts in shapes)


def overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Could some file, existing or not, be in both scopes? A task with no patterns overlaps with nothing."""
    return any(_patterns_overlap(mine, theirs) for mine in one for theirs in other)


@lru_cache(maxsize=4096)
def alternatives(pattern: str) -> tuple[Parts, ...]:
    """The pattern with its braces spelled out, each split into names. Raises ValueError if there are too many."""
    pending, plain = [pattern], []
    while pending:
        text = pending.pop()
        if found := _BRACES.search(text):
            pending += [text[: found.start()] + choice.strip() + text[found.end() :] for choice in found[1].split(",")]
        else:
            text = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", text)
            plain.append(tuple(name for name in text.split("/") if name not in ("", ".")) or ("**",))
        if len(pending) + len(plain) > MOST_ALTERNATIVES:
            raise ValueError(f"has more than {MOST_ALTERNATIVES} alternatives")
    return tuple(plain)


@lru_cache(maxsize=65536)
def _patterns_overlap(one: str, other: str) -> bool:
    return any(_parts_overlap(mine, theirs) for mine in alternatives(one) for theirs in alternatives(other))


def _parts_overlap(one: Parts, other: Parts) -> bool:
    if all(mine == theirs for mine, theirs in zip(one, other, strict=False)):
        return True
    return _meet(_with_contents(one), _with_contents(other), "**", _names_meet)


def _with_contents(parts: Parts) -> Parts:
    # A name with an extension is taken for a file. As a folder, README.md would overlap with **/*.py.
    return parts if "." in parts[-1][1:] else (*parts, "**")


def _name_matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _names_meet(one: str, other: str) -> bool:
    return _meet(one, other, "*", lambda mine, theirs: mine == theirs or "?" in (mine, theirs))


def _meet(one: Sequence[str], other: Sequence[str], star: str, alike: Callable[[str, str], bool]) -> bool:
    """Is there a sequence that both patterns match? `star` stands for any run of items."""
    pending, seen = [(0, 0)], set()
    while pending:
        i, j = place = pending.pop()
        if place in seen or i > len(one) or j > len(other):
            continue
        if place == (len(one), len(other)):
            return True
        seen.add(place)
        if star in (*one[i : i + 1], *other[j : j + 1]):
            pending += [(i + 1, j), (i, j + 1)]
        elif i < len(one) and j < len(other) and alike(one[i], other[j]):
            pending.append((i + 1, j + 1))
    return False
