"""One round of the merge queue: check what is waiting together, halve a red batch, land the innocent."""

from collections.abc import Callable, Sequence

from devspace.supervisor.core.task import Evidence
from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.checks import Interrupted, Verdict
from devspace.supervisor.gate.history import History, landing_of
from devspace.supervisor.gate.landing import MOST_RETRIES, Lander
from devspace.supervisor.gate.outcomes import Obstructed, Outcome, Refusal
from devspace.supervisor.gate.shared import ClaimLost
from devspace.supervisor.gate.stages import approval, check, merge, review
from devspace.supervisor.gate.stages.order import AFTER_CHECK, BEFORE_CHECK, pass_through
from devspace.supervisor.gate.target import Moved
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import sentence

Report = Callable[[Submission, Outcome, Sequence[Evidence] | None], None]
"""With no evidence if the stages did not run, so that what is known already stands."""


class Round:
    """Runs in a background thread, and reports each outcome as soon as it is known."""

    def __init__(
        self, submissions: Sequence[Submission], report: Report, keep: Callable[[Submission, Sequence[Evidence]], None]
    ) -> None:
        self.submissions = submissions
        self._pending = {submission.serial: submission for submission in submissions}
        self.batch: list[Submission] = []
        """What is being checked."""
        self.withdrawn: set[int] = set()
        """Any thread may add the serial of a task that must not land after all."""
        self._report, self._keep = report, keep
        self._targets: dict[str, Verdict] = {}
        """How the target fares on its own, at each tip where that is known."""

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

    def _settle(self, submission: Submission, outcome: Outcome, evidence: Sequence[Evidence] | None = None) -> None:
        del self._pending[submission.serial]
        self._report(submission, outcome, evidence)

    def _chain(self, tip: str) -> list[Candidate]:
        """What is waiting and passes the stages before the check, each merged on top of the last."""
        chain: list[Candidate] = []
        for submission in self.waiting():
            if landing := self._history.at(tip).get((submission.spec.id, submission.spec.edition)):
                self._settle(submission, landing)
                continue
            # On a red target, halving finds nothing. Each is tried alone, in case it is the mend.
            if chain and tip in self._targets and not self._targets[tip].passed:
                break
            # Work in doubt is checked alone: it may have weakened the check, which then says nothing of other work.
            if chain and chain[0].doubts:
                break
            if chain and self._awaits_review(submission) != self._awaits_review(chain[0].submission):
                continue
            try:
                self._extend(chain, tip, submission)
            except DevspaceError as error:
                self._settle(submission, Obstructed(sentence(error)))
        return chain

    def _awaits_review(self, submission: Submission) -> bool:
        """Such work will not land in this round, so it shares no batch with work that may."""
        config = self._lander.setting.config
        return (config.gate.review and not submission.approved) or review.holds_back(submission, config)

    def _extend(self, chain: list[Candidate], tip: str, submission: Submission) -> None:
        lander, self.batch = self._lander, [*(link.submission for link in chain), submission]
        lander.on_step("merging")
        candidate = merge.candidate_for(submission, lander, tip, chain[-1].commit(batched=True) if chain else tip)
        if isinstance(candidate, Refusal):
            self._settle(submission, candidate, [])
        elif objection := pass_through(BEFORE_CHECK, candidate):
            # What it clashes with may never land, so it waits for the batch before it.
            if not chain:
                self._settle(submission, objection, candidate.evidence)
        elif not (chain and candidate.doubts):
            if not self._awaits_review(submission):
                lander.branch.require_room(lander.checkout, list(candidate.changed), tip)
            chain.append(candidate)

    def _search(self, tip: str, chain: list[Candidate]) -> None:
        """Land all of the chain, or all before the first link that fails, and judge that one."""
        verdict = self._check(chain)
        if verdict.passed:
            self._finish(tip, chain, verdict)
            return
        # Every halving of a hang costs a whole timeout, so first see whether the work has any part in it.
        if verdict.hung and self._target_verdict(tip).hung:
            for link in chain:
                self._blame(tip, link, verdict)
            return
        good, bad, on_good = 0, len(chain), verdict
        while bad - good > 1:
            middle = (good + bad) // 2
            if (on_middle := self._check(chain[:middle])).passed:
                good, on_good = middle, on_middle
            else:
                bad, verdict = middle, on_middle
        # Only the suspect is checked again, and nothing lands until that has explained the failure.
        if not verdict.hung and (verdict := self._check(chain[:bad])).passed:
            self._finish(tip, chain[:bad], verdict)
        elif not good:
            self._blame(tip, chain[0], verdict)
        elif landed := self._finish(tip, chain[:good], on_good):
            self._blame(landed, chain[good], verdict)

    def _check(self, chain: list[Candidate]) -> Verdict:
        self.batch = [link.submission for link in chain]
        if self.batch_is_stale():
            raise Interrupted
        return self._lander.check_candidate(chain[-1].commit(), confirm=False)

    def _target_verdict(self, tip: str) -> Verdict:
        if tip not in self._targets:
            self._targets[tip] = self._lander.check(tip, "checking the target")
        return self._targets[tip]

    def _blame(self, tip: str, link: Candidate, verdict: Verdict) -> None:
        link.tip = tip
        self._settle(link.submission, check.failed(link, verdict, self._target_verdict(tip)), link.evidence)

    def _finish(self, tip: str, chain: list[Candidate], verdict: Verdict) -> str | None:
        """Take a green chain through the last stages. Returns the new tip, unless one of them objects."""
        self.batch = [link.submission for link in chain]
        for link in chain:
            check.passed(link, verdict, together=len(chain))
            if objection := pass_through(AFTER_CHECK, link) or approval.judge(link):
                self._settle(link.submission, objection, link.evidence)
                # The others were checked with this one, and must be checked again without it.
                if not self._awaits_review(link.submission):
                    return None
        if self._awaits_review(chain[0].submission):
            return None
        new = self._land(tip, chain)
        self._targets[new] = Verdict(verdict.colour)
        return new

    def _land(self, tip: str, chain: list[Candidate]) -> str:
        if self._lander.interrupted():
            raise Interrupted
        # After a crash the landing is read back from git, which does not hold its flags.
        for link in chain:
            if any(found.flag for found in link.evidence):
                self._keep(link.submission, link.evidence)
        commits = [*(link.onto for link in chain[1:]), chain[-1].commit()]
        self._lander.advance(tip, commits[-1], [link.spec.id for link in chain])
        self.batch = []
        landed = {}
        for link, commit in zip(chain, commits, strict=True):
            landing = landed[link.spec.id, link.spec.edition] = landing_of(commit, link.submission.message)
            self._settle(link.submission, landing, link.evidence)
        self._history.extend(tip, commits[-1], landed)
        return commits[-1]
