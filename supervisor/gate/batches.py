"""A batch: submissions that are stacked on a commit and checked as one, and what is still to be asked about it."""

from collections.abc import Iterator
from dataclasses import dataclass

from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.check_runs import CheckRuns, Question
from devspace.supervisor.gate.checks import Colour, Verdict
from devspace.supervisor.gate.outcomes import Objection
from devspace.supervisor.gate.suspects import named_by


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
    is_accused: bool = False
    """A larger batch has just failed, naming this one task's files. That may stand for the first failure."""
    witness: "Batch | None" = None
    """Was stacked on it when it failed. That check is under way already, and may stand for the second failure."""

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
        will_land = self.is_green or not (self.has_failed or self.is_accused)
        return self.commit if self.may_land and will_land else self.base

    def questions(self) -> Iterator[Question]:
        yield from self._own_questions()
        if self.of_base and self.has_failed:
            yield self.of_base
        if self.witness and self.has_failed:
            yield Question(self.witness.commit)

    def call_as_witness(self, above: "Batch") -> None:
        """Only if the output points to this one task, or a failure up there would say nothing about it."""
        is_suspect = len(self.links) == 1 and self._is_named_by(self, self.links)
        if is_suspect and above.base == self.commit and not (above.objection or above.foregone):
            self.witness = above

    def _is_named_by(self, failed: "Batch", among: list[Candidate]) -> bool:
        verdict = None if failed.objection or failed.foregone else self.runs.answer(Question(failed.commit))
        return bool(verdict and verdict.colour is Colour.RED and named_by(verdict.output, among) == self.submissions)

    def _own_questions(self) -> Iterator[Question]:
        if self.objection or self.foregone:
            return
        yield (first := Question(self.commit))
        if self.is_accused and self._is_named_by(self, self.links):
            return
        if self.witness and self._is_named_by(self.witness, self.links + self.witness.links):
            return
        if len(self.links) == 1 and (verdict := self.runs.answer(first)) and not (verdict.passed or verdict.hung):
            yield Question(self.commit, confirm=True)
