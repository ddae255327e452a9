"""Runs up to `gate.parallel` checks at once, and ends each as soon as its answer is no longer wanted."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.system.errors import DevspaceError


@dataclass(frozen=True)
class Question:
    """Does this commit pass? The fields are those of `Lander.check`."""

    commit: str
    confirm: bool = False
    since: float = 0
    step: str = "checking"


class CheckRuns:
    """For the round's thread."""

    def __init__(self, lander: Lander, news: threading.Event) -> None:
        """`news` is set whenever a check ends."""
        self._lander, self._news = lander, news
        self.most = lander.setting.config.gate.parallel
        self._threads = ThreadPoolExecutor(self.most, "check")
        self._answers: dict[Question, Verdict] = {}
        self.under_way: dict[Question, tuple[Future[Verdict], threading.Event]] = {}
        self._ending: list[Future[Verdict]] = []

    @property
    def has_room(self) -> bool:
        self._ending = [result for result in self._ending if not result.done()]
        return len(self.under_way) + len(self._ending) < self.most

    def answer(self, question: Question) -> Verdict | None:
        """As of the last `collect`, or from an earlier check of the same files."""
        if question in self._answers or question in self.under_way:
            return self._answers.get(question)
        if verdict := self._lander.recall(question.commit, confirm=question.confirm, since=question.since):
            self._answers[question] = verdict
        return verdict

    def collect(self) -> dict[str, DevspaceError]:
        """Take in the checks that have ended. Returns, by commit, why some could not be run."""
        errors = {}
        for question, (result, _) in list(self.under_way.items()):
            if result.done():
                del self.under_way[question]
                try:
                    self._answers[question] = result.result()
                except DevspaceError as error:
                    errors[question.commit] = error
        return errors

    def keep_to(self, wanted: Sequence[Question]) -> None:
        """Forget and end all others, and begin these in order while there is room."""
        self._answers = {question: self._answers[question] for question in wanted if question in self._answers}
        for question in self.under_way.keys() - wanted:
            result, unwanted = self.under_way.pop(question)
            unwanted.set()
            self._ending.append(result)
        for question in wanted:
            if question not in self._answers and question not in self.under_way and self.has_room:
                self._begin(question)

    def close(self) -> None:
        self.keep_to([])
        self._threads.shutdown()

    def _begin(self, question: Question) -> None:
        unwanted = threading.Event()
        result = self._threads.submit(self._lander.check, **vars(question), interrupted=unwanted.is_set)
        result.add_done_callback(lambda _: self._news.set())
        self.under_way[question] = result, unwanted
