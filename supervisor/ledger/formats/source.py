"""A plan's text, in the forms that readers ask for, and what a format consists of."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from devspace.supervisor.ledger.formats.entries import Plan
from devspace.supervisor.ledger.formats.outline import Outline, outline
from devspace.supervisor.ledger.model import LedgerError, Mark, require_few_enough
from devspace.supervisor.ledger.scan import Scan, scan
from devspace.supervisor.system.errors import DevspaceError

T = TypeVar("T")

MOST_LINES = 200_000
_OUTER_BOX = re.compile(r"[\r\n](?:[-*+]|\d{1,9}[.)]) ?\[.?\]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"{}\[\],:]+|[{}\[\],:]')


@dataclass(frozen=True)
class Source:
    path: Path
    texts: Mapping[Path, str]
    """One file, or those of a folder."""
    part: str = ""
    """Which of the plans in the file a person chose."""

    @property
    def text(self) -> str:
        if self.path not in self.texts:
            raise DevspaceError(f"{self.path} is a folder.", "Give the path of the file that holds the tasks.")
        return self.texts[self.path]

    @cached_property
    def scan(self) -> Scan:
        return scan(self._markdown)

    @cached_property
    def outline(self) -> Outline:
        return outline(self._markdown, self.path)

    @cached_property
    def _markdown(self) -> str:
        """Measured first, since parsing takes hundreds of times the memory of the text."""
        require_few_enough(self.path, sum(1 for _ in _OUTER_BOX.finditer(f"\n{self.text}")))
        if max(map(self.text.count, "\r\n")) > MOST_LINES:
            raise DevspaceError(f"{self.path} has more than the limit of {MOST_LINES:,} lines.", "Split it.")
        return self.text

    def decode(self, shape: type[T], text: str | None = None, line: int = 0) -> T:
        """JSON: the whole file, or the `text` at one of its lines."""
        try:
            return msgspec.json.decode(self.text if text is None else text, type=shape, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise LedgerError(self.path, [(line, f"{error}.")], "Correct the JSON.") from None

    def json_marks(self, key: str, when_done: str, when_open: str) -> dict[tuple[str | int, ...], Mark]:
        """Every plain value of `key` in valid JSON, by the keys and indexes that lead to its object."""
        marks = {}
        trail: list[str | int] = []
        previous = ""
        for token in _JSON_TOKEN.finditer(self.text):
            if (word := token[0]) in ("{", "["):
                trail.append("" if word == "{" else 0)
            elif word in ("}", "]"):
                trail.pop()
            elif word == "," and isinstance(trail[-1], int):
                trail[-1] += 1
            elif word == ":":
                trail[-1] = json.loads(previous)
            elif previous == ":" and trail[-1] == key:
                marks[tuple(trail[:-1])] = Mark(self.path, *token.span(), word == when_done, when_done, when_open)
            previous = word
        return marks


@dataclass(frozen=True)
class Format:
    label: str
    fits: Callable[[Source], bool]
    read: Callable[[Source], Plan]
    home: str = ""
    """A pattern for where its tool keeps it, which decides between formats that both fit."""
    suffix: str = ".md"
    """`/` for a folder."""
    mark: str = r"\[[ xX~-]\]"
    """A pattern for the part of a line that says whether something is done."""
    exported: bool = False
