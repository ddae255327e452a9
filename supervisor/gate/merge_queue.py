"""One round of the merge queue: check what is waiting together, halve a red batch, land the innocent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.gate.candidate import Refusal, Rules, Submission, draft
from devspace.supervisor.gate.checks import Colour, Interrupted, Verdict
from devspace.supervisor.gate.history import History, Landing, landing_of
from devspace.supervisor.gate.landing import MOST_RETRIES, Lander
from devspace.supervisor.gate.shared import Claim, ClaimLost
from devspace.supervisor.gate.target import Moved
from devspace.supervisor.gate.wording import sentence, short
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE


@dataclass(frozen=True)
class ForReview:
    pass


@dataclass(frozen=True)
class Undecided:
    """The check cannot speak for or against the work until the target or the check changes."""

    reason: str
    output: str
    tip: str
    hung: bool


@dataclass(frozen=True)
class Obstructed:
    reason: str


Outcome = Landing | Refusal | ForReview | Undecided | Obstructed | Claim
"""A claim is that of the machine that has taken the task over."""


@dataclass(frozen=True)
class Link:
    """A submission, as a commit on top of those before it in the batch."""

    submission: Submission
    commit: str


class Round:
    """Runs in a background thread, and reports each outcome as soon as it is known."""

    def __init__(self, submissions: Sequence[Submission], report: Callable[[Submission, Outcome], None]) -> None:
        self.submissions = submissions
        self._pending = {submission.serial: submission for submission in submissions}
        self.batch: list[Submission] = []
        """What is being checked."""
        self.withdrawn: set[int] = set()
        """Any thread may add the serial of a task that must not land after all."""
        self._report = report
        self._verdicts: dict[str, Verdict] = {}

    @property
    def unfinished(self) -> bool:
        return bool(self._pending)

    def batch_is_stale(self) -> bool:
        return any(submission.serial in self.withdrawn for submission in self.batch)

    def run(self, lander: Lander, history: History) -> None:
        self._lander, self._history = lander, history
        lost_races, landed = 0, -1
        while self.waiting():
            self.batch = []
            if lander.interrupted():
                return
            try:
                tip = lander.open()
                # Losing to another machine's landing is progress, and the sprint has only so many tasks.
                if len(history.at(tip)) != landed:
                    lost_races, landed = 0, len(history.at(tip))
                if chain := self._chain(tip):
                    self._search(tip, chain)
            except Interrupted:
                continue
            except ClaimLost as lost:
                for submission in self.batch:
                    if submission.spec.id in lost.claims:
                        self._settle(submission, lost.claims[submission.spec.id])
            except Moved:
                lost_races += 1
                if lost_races >= MOST_RETRIES:
                    raise lander.keeps_moving() from None

    def waiting(self) -> list[Submission]:
        return [submission for serial, submission in self._pending.items() if serial not in self.withdrawn]

    def _settle(self, submission: Submission, outcome: Outcome) -> None:
        del self._pending[submission.serial]
        self._report(submission, outcome)

    def _chain(self, tip: str) -> list[Link]:
        lander, setting = self._lander, self._lander.setting
        config_file = str(Path(setting.repo.subfolder, CONFIG_FILE))
        rules = Rules(lander.branch.name, setting.config.gate.union, lander.ledgers, set(setting.copied), config_file)
        lander.on_step("merging")
        chain: list[Link] = []
        for submission in self.waiting():
            if landing := self._history.at(tip).get((submission.spec.id, submission.spec.edition)):
                self._settle(submission, landing)
                continue
            # On a red target, halving finds nothing. Each is tried alone, in case it is the mend.
            if chain and tip in self._verdicts and not self._verdicts[tip].passed:
                break
            try:
                self._extend(chain, tip, submission, rules)
            except DevspaceError as error:
                self._settle(submission, Obstructed(sentence(error)))
        return chain

    def _extend(self, chain: list[Link], tip: str, submission: Submission, rules: Rules) -> None:
        lander = self._lander
        onto = chain[-1].commit if chain and not submission.needs_review else tip
        drafted = draft(lander.branch.repo.git, onto, submission, rules)
        if isinstance(drafted, Refusal):
            # What it clashes with may never land, so it waits for the batch before it.
            if onto == tip:
                self._settle(submission, drafted)
        elif submission.needs_review:
            self._settle(submission, ForReview())
        else:
            lander.branch.require_room(lander.checkout, drafted.changed, tip)
            chain.append(Link(submission, lander.commit(drafted.tree, drafted.parents, submission.message)))

    def _search(self, tip: str, chain: list[Link]) -> None:
        """Land all of the chain, or all before the first link that fails, and judge that one."""
        verdict = self._check(chain)
        if verdict.passed:
            self._land(tip, chain)
            return
        # Every halving of a hang costs a whole timeout, so first see whether the work has any part in it.
        if verdict.colour is Colour.HUNG and self._target_verdict(tip).colour is Colour.HUNG:
            for link in chain:
                self._judge(tip, link.submission, verdict)
            return
        while len(chain) > 1:
            front, back = chain[: len(chain) // 2], chain[len(chain) // 2 :]
            if (on_front := self._check(front)).passed:
                self._land(tip, front)
                tip, chain = front[-1].commit, back
            else:
                chain, verdict = front, on_front
        self._judge(tip, chain[0].submission, verdict)

    def _check(self, chain: list[Link]) -> Verdict:
        self.batch = [link.submission for link in chain]
        if self.batch_is_stale():
            raise Interrupted
        verdict = self._verdicts[chain[-1].commit] = self._lander.check_candidate(chain[-1].commit)
        return verdict

    def _target_verdict(self, tip: str) -> Verdict:
        if tip not in self._verdicts:
            self._verdicts[tip] = self._lander.check(tip, "checking the target")
        return self._verdicts[tip]

    def _land(self, tip: str, chain: list[Link]) -> None:
        if self._lander.interrupted():
            raise Interrupted
        self._lander.advance(tip, chain[-1].commit, [link.submission.spec.id for link in chain])
        self.batch = []
        landed = {}
        for link in chain:
            spec = link.submission.spec
            landed[spec.id, spec.edition] = landing_of(link.commit, link.submission.message)
            self._settle(link.submission, landed[spec.id, spec.edition])
        self._history.extend(tip, chain[-1].commit, landed)

    def _judge(self, tip: str, submission: Submission, verdict: Verdict) -> None:
        target, alone = self._lander.branch.name, self._target_verdict(tip)
        again = f"To try again now, run: devspace resume {submission.key}"
        outcome: Outcome
        if not alone.passed:
            state = "already red" if alone.colour is Colour.RED else "not passing"
            reason = f"The target {target} is {state} at {short(tip)}, without this task: {alone.what}. {again}"
            outcome = Undecided(reason, alone.output, tip, alone.colour is Colour.HUNG)
        elif verdict.colour is Colour.HUNG:
            outcome = Undecided(f"The check {verdict.what}. {again}", verdict.output, tip, hung=True)
        else:
            message = (
                f"Merged with {target}, your work fails: {verdict.what}. {target} passes without it. "
                f"The end of the output:\n\n{verdict.output}"
            )
            outcome = Refusal(f"fails the check: {verdict.what}", message, verdict.output)
        self._settle(submission, outcome)
