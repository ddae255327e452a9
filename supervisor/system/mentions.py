"""Keeps an agent's text from acting on GitHub, where `@name` notifies a person and `Fixes #12` closes an issue."""

import re
from collections.abc import Collection

from devspace.supervisor.system.text import printable

_GAP = "\N{ZERO WIDTH SPACE}"
# Code is no exception: a squash makes a pull request's description a commit message, where nothing is code.
_MENTION = re.compile(rf"(?<![A-Za-z0-9])@(?=[^\s{_GAP}])")
_SPELLED_OUT = re.compile(r"&(?=#x?[0-9a-f]+;|commat;|num;)", re.IGNORECASE)
"""Markdown turns `&#64;` into the at sign before anything looks for mentions."""
_CLOSING = re.compile(
    r"(?<![a-z0-9])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?![a-z0-9])"
    r"(?:<(?!http)[^<>]{0,200}>|[\s:*_~>])*+"
    r"(?=[^\s,;]{0,200}?(?:#|GH-|/issues/|/pull/)\d|\[[^]\n]{0,200}]\([^)\s]{0,200}/(?:issues|pull)/\d)",
    re.IGNORECASE,
)
_OWN_ISSUE = re.compile(r"#(\d{1,12})\b")


def defused(text: str, may_close: Collection[int] = ()) -> str:
    """It reads the same, but mentions nobody and closes only the issues in `may_close`. Do this to a text last.

    An invisible space follows the at sign, and `Fixes #12` becomes `Fixes issue #12`, which only links to it.
    """

    def unless_allowed(closing: re.Match[str]) -> str:
        own = _OWN_ISSUE.match(closing.string, closing.end())
        if own and int(own[1]) in may_close:
            return closing[0]
        return f"{closing[0]}{'' if closing[0][-1].isspace() else ' '}issue "

    text = _SPELLED_OUT.sub(f"&{_GAP}", printable(text))
    return _CLOSING.sub(unless_allowed, _MENTION.sub(f"@{_GAP}", text))


def issues_closed_by(text: str) -> set[int]:
    return {int(own[1]) for closing in _CLOSING.finditer(text) if (own := _OWN_ISSUE.match(text, closing.end()))}


def issues_named_in(text: str) -> frozenset[int]:
    return frozenset(map(int, _OWN_ISSUE.findall(text)))
