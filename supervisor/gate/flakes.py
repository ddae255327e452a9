"""The rule for checks that fail now and then: red takes two failures, and after a failure green takes two passes."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from devspace.supervisor.gate.checks import Colour, Verdict

_REMEMBERED = 200


class Flakes:
    """Remembers what has failed, so that submitting the same files again does not land them on one lucky pass."""

    def __init__(self) -> None:
        self._failures: dict[Hashable, Verdict] = {}

    def judge(self, run: Callable[[], Verdict], subject: Callable[[], Hashable], confirm: bool) -> Verdict:
        """`subject` names the files and commands. It costs a git call, so it is asked only once something has failed.

        A hang is not repeated: it blames nobody, and costs a whole timeout.
        """
        verdict = self._try(run, subject)
        return self._try(run, subject) if confirm and verdict.colour is Colour.RED else verdict

    def _try(self, run: Callable[[], Verdict], subject: Callable[[], Hashable]) -> Verdict:
        verdict = run()
        if verdict.passed and self._failures and (failure := self._failures.get(subject())):
            verdict = replace(run(), flake=failure)
        if verdict.colour is Colour.RED:
            self._failures[subject()] = replace(verdict, flake=None)
            if len(self._failures) > _REMEMBERED:
                del self._failures[next(iter(self._failures))]
        return verdict
