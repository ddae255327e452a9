"""How to divide a red batch, so that few checks find the task at fault."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.checks import Verdict

_MOST_NAMED = 2
"""With more, halving is as quick as trying each."""
# Test runners name the files that passed as well.
_PASSED = re.compile(r"^\s*(ok|PASS|[✓✔√])\s|\sPASSED\b|\s[.sx]+\s+\[ *\d+%\]$")


class Suspects:
    """What is known, in one round, of who may have turned a batch red."""

    def __init__(self) -> None:
        self._parts: list[list[Submission]] = []
        self._accused: list[Submission] = []
        self._red_tree = ""
        self.unexplained: list[Submission] = []
        """Those of a red batch. Until one is found at fault, the failure may be a flake of any of theirs."""

    def divide(self, red: Sequence[Candidate], verdict: Verdict, most_parts: int) -> None:
        """Those whose files the output names are each tried alone. Otherwise, equal parts in their order."""
        everyone, named = [link.submission for link in red], named_by(verdict.output, red)
        self._accused, self._red_tree = named if len(named) == 1 and not verdict.hung else [], red[-1].tree
        if 0 < len(named) <= min(_MOST_NAMED, len(red) - 1):
            alone, others = [[one] for one in named], [one for one in everyone if one not in named]
            # Two take too long to keep the others waiting. Put last, a hang is known by its files and not run again.
            self._parts = [*alone, others] if self._accused else [others, *alone]
        else:
            count = min(max(2, most_parts), len(red))
            self._parts = [everyone[n * len(red) // count : (n + 1) * len(red) // count] for n in range(count)]
        self.unexplained = self.unexplained or everyone

    def explained(self) -> None:
        self._parts, self._accused, self.unexplained = [], [], []

    def accuses(self, links: Sequence[Candidate]) -> bool:
        """Whether the last failure named this one task. On the same files, one failure would be counted twice."""
        return [link.submission for link in links] == self._accused and links[-1].tree != self._red_tree

    def next_part(self, waiting: Collection[Submission]) -> list[Submission]:
        """Those to check together next. Empty if no red batch has any say in that."""
        return next(filter(None, ([one for one in part if one in waiting] for part in self._parts)), [])


def named_by(output: str, links: Sequence[Candidate]) -> list[Submission]:
    """Those of whose files the output gives the most of a path: a tool may print it from any folder."""
    failures = "\n".join(line for line in output.split("\n") if not _PASSED.search(line))
    mentioned = {ending for word in re.findall(r"[\w./@+-]*\w", failures) for ending in _endings(word)}

    def closeness(link: Candidate) -> int:
        return max((len(end) for path in link.changed for end in _endings(path) if end in mentioned), default=0)

    scores = [closeness(link) for link in links]
    return [link.submission for link, score in zip(links, scores, strict=True) if score and score == max(scores)]


def _endings(path: str) -> Iterator[tuple[str, ...]]:
    parts = PurePosixPath(path).parts
    return (parts[start:] for start in range(len(parts)))
