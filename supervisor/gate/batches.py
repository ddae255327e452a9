"""A batch: submissions that are stacked on a commit and checked as one, and what is still to be asked about it."""

from collections.abc import Iterator
from dataclasses import dataclass

from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.check_runs import CheckRuns, Question
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.outcomes import Objection


@dataclass(eq=False)
class Batch:
    base: str
    """The target's tip, or what will be that if the batches ahead land. Only then does a verdict on this one count."""
    links: list[Candidate]
    runs: CheckRuns
    commit: str = ""
    may_land: bool = False
    """False if it is known to need a person or a reviewer first."""
    objection: Objection | None = None
    """A stage's, to its only link."""
    foregone: Verdict | None = None
    """It needs no check: it changes nothing, or the same files have just hung."""
    of_base: Question | None = None
    """Asked once it has failed, and everything ahead has passed."""

    @property
    def submissions(self) -> list[Submission]:
        return [link.submission for link in self.links]

    @property
    def verdict(self) -> Verdict | None:
        """None until it is certain. One failure is enough to divide a batch, but not to blame a task."""
        return self.foregone or (self.runs.answer(asked[-1]) if (asked := list(self._own_questions())) else None)

    @property
    def is_green(self) -> bool:
        return bool((verdict := self.verdict) and verdict.passed)

    @property
    def has_failed(self) -> bool:
        """Once at least, and has not been cleared since."""
        first = self.foregone or (None if self.objection else self.runs.answer(Question(self.commit)))
        return bool(first) and not self.is_green

    @property
    def top(self) -> str:
        """What later work is stacked on."""
        return self.commit if self.may_land and not self.has_failed else self.base

    def questions(self) -> Iterator[Question]:
        yield from self._own_questions()
        if self.of_base and self.has_failed:
            yield self.of_base

    def _own_questions(self) -> Iterator[Question]:
        if self.objection or self.foregone:
            return
        yield (first := Question(self.commit))
        if len(self.links) == 1 and (verdict := self.runs.answer(first)) and not (verdict.passed or verdict.hung):
            yield Question(self.commit, confirm=True)
