"""One round of the merge queue: stack what is waiting in batches, check them, and land or divide each in turn.

With `gate.parallel`, a batch is checked on top of those ahead of it, on the guess that they will land. Verdicts are
acted on strictly in order, and a batch whose guess was wrong is thrown away and made again.
"""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import takewhile

from devspace.supervisor.core.task import Evidence
from devspace.supervisor.gate.batches import Batch
from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.check_runs import CheckRuns, Question
from devspace.supervisor.gate.checks import Colour, Interrupted, Verdict
from devspace.supervisor.gate.history import History, Landing
from devspace.supervisor.gate.landing import MOST_RETRIES, Lander
from devspace.supervisor.gate.outcomes import Objection, Obstructed, Outcome, Refusal
from devspace.supervisor.gate.shared import ClaimLost
from devspace.supervisor.gate.stages import approval, check, merge, review
from devspace.supervisor.gate.stages.order import AFTER_CHECK, BEFORE_CHECK, pass_through
from devspace.supervisor.gate.suspects import Suspects
from devspace.supervisor.gate.target import Moved
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import sentence

Report = Callable[[Submission, Outcome, Sequence[Evidence] | None], None]
"""With no evidence if the stages did not run, so that what is known already stands."""

_POLL = 0.1


class Round:
    """Runs in a background thread until nothing waits, and reports each outcome as soon as it is known."""

    def __init__(self, report: Report, keep: Callable[[Submission, Sequence[Evidence]], None]) -> None:
        self._report, self._keep = report, keep
        self._pending: list[Submission] = []
        self._withdrawn: set[Submission] = set()
        self._news = threading.Event()
        self._line: list[Batch] = []
        self._in_hand: list[Submission] = []
        """What this thread is merging or landing."""
        self._suspects = Suspects()
        self._tip = ""
        self._red_targets: dict[str, Verdict] = {}
        self._hangs: dict[str, Verdict] = {}
        """By tree, until the task behind each is found."""
        self._singly = False
        """A batch could not even be checked out, which may be one task's doing."""

    def admit(self, submissions: list[Submission]) -> None:
        """From any thread. If the round is just ending, they are left for the next."""
        self._pending.extend(submissions)
        self._news.set()

    def withdraw(self, submission: Submission) -> None:
        """From any thread: it must not land after all."""
        self._withdrawn.add(submission)
        self._news.set()

    def waiting(self) -> list[Submission]:
        return [submission for submission in self._pending.copy() if submission not in self._withdrawn]

    def being_checked(self) -> list[Submission]:
        stacked = {*self._stacked(), *self._in_hand}
        return [submission for submission in self.waiting() if submission in stacked]

    def holds_withdrawn_work(self) -> bool:
        return any(submission in self._withdrawn for submission in self._in_hand)

    def run(self, lander: Lander, history: History) -> None:
        self._lander, self._history, self._runs = lander, history, CheckRuns(lander, self._news)
        lost_races, landed = 0, -1
        with closing(self._runs):
            while self.waiting():
                self._in_hand = []
                if lander.interrupted():
                    return
                try:
                    self._take_stock()
                    # Losing to another machine's landing is progress, and the sprint has only so many tasks.
                    if len(history.at(self._tip)) != landed:
                        lost_races, landed = 0, len(history.at(self._tip))
                    if not (self._decide() or self._ask_or_stack()):
                        self._wait()
                except Interrupted:
                    continue
                except ClaimLost as lost:
                    for submission in self._in_hand:
                        if submission.spec.id in lost.claims:
                            self._settle(submission, lost.claims[submission.spec.id])
                except Moved:
                    lost_races += 1
                    if lost_races >= MOST_RETRIES:
                        raise lander.keeps_moving() from None

    def _take_stock(self) -> None:
        """Take in the checks that have ended, and drop every batch from the first that can no longer count."""
        self._news.clear()
        for commit, error in self._runs.collect().items():
            self._obstruct(commit, error)
        base = self._tip
        for place, batch in enumerate(self._line):
            if batch.base != base or self._withdrawn.intersection(batch.submissions):
                if place and self._line[place - 1].has_failed:
                    self._line[place - 1].call_as_witness(batch)
                self._line = self._line[:place]
                break
            base = batch.top
        if not self._line:
            self._runs.keep_to([])
            self._tip = self._lander.open()

    def _obstruct(self, commit: str, error: DevspaceError) -> None:
        """Its check could not be run. That holds up only the work that meets the same trouble alone."""
        if commit == self._tip:
            raise error
        for place, batch in enumerate(self._line):
            if batch.commit == commit and len(batch.links) > 1:
                self._line, self._singly = self._line[:place], True
            elif batch.commit == commit:
                batch.objection, batch.may_land = Obstructed(sentence(error)), False

    def _ask_or_stack(self) -> bool:
        """Begin the checks that the line needs. With room to spare, add a batch to it: whether it did."""
        runs, stacked = self._runs, set(self._stacked())
        runs.keep_to([question for batch in self._line for question in batch.questions()])
        loose = [submission for submission in self.waiting() if submission not in stacked]
        # Most of a red batch will land once it is divided, so neither guess about it would hold.
        if not (loose and runs.has_room) or any(len(batch.links) > 1 and batch.has_failed for batch in self._line):
            return False
        # An arrival may have begun on a newer target, and would have to answer for the commits in between.
        if self._line and self._lander.branch.read()[0] != self._tip:
            self._line = []
            raise Moved
        # On a red target, dividing a batch finds nothing. Each is tried alone, in case it is the mend.
        share = 1 if self._tip in self._red_targets else math.ceil(len(loose) / (runs.most - len(runs.under_way)))
        part = self._suspects.next_part(loose)
        if batch := self._stack(part or loose, 1 if self._singly else len(part) or share):
            self._line = [*self._line, batch]
        return True

    def _wait(self) -> None:
        self._lander.on_step(next((question.step for question in self._runs.under_way), "checking"))
        while not (self._news.wait(_POLL) or self._lander.interrupted()):
            pass

    def _stacked(self) -> list[Submission]:
        return [submission for batch in self._line for submission in batch.submissions]

    def _settle(self, submission: Submission, outcome: Outcome, evidence: Sequence[Evidence] | None = None) -> None:
        self._pending.remove(submission)
        self._report(submission, outcome, evidence)

    def _stack(self, waiting: Sequence[Submission], most: int) -> Batch | None:
        """Those that pass the stages before the check, each merged on top of the last."""
        batch = Batch(self._line[-1].top if self._line else self._tip, [], self._runs)
        links = batch.links
        for submission in waiting:
            if landing := self._history.at(self._tip).get((submission.spec.id, submission.spec.edition)):
                self._settle(submission, landing)
                continue
            # Work in doubt is checked alone: it may have weakened the check, which then says nothing of other work.
            if links and (len(links) == most or batch.objection or links[0].doubts):
                break
            if links and self._awaits_review(submission) != self._awaits_review(links[0].submission):
                continue
            try:
                self._extend(batch, submission)
            except DevspaceError as error:
                self._settle(submission, Obstructed(sentence(error)))
        if links and not batch.objection:
            first, self._in_hand = links[0].submission, batch.submissions
            batch.commit = links[-1].commit()
            self._lander.trees[batch.commit] = links[-1].tree
            batch.may_land = not self._awaits_review(first) and (first.approved or not links[0].doubts)
            batch.is_accused = self._suspects.accuses(links)
            is_empty = not any(link.changed or link.brought_in for link in links)
            is_moot = is_empty and not (batch.base == self._tip and self._lander.is_unpushed(self._tip))
            batch.foregone = Verdict(Colour.GREEN) if is_moot else self._hangs.get(links[-1].tree)
        return batch if links else None

    def _awaits_review(self, submission: Submission) -> bool:
        """Such work will not land yet, so it shares no batch with work that may."""
        config = self._lander.setting.config
        return (config.gate.review and not submission.approved) or review.holds_back(submission, config)

    def _extend(self, batch: Batch, submission: Submission) -> None:
        lander, links, self._in_hand = self._lander, batch.links, [*batch.submissions, submission]
        lander.on_step("merging")
        onto = links[-1].commit(batched=True) if links else batch.base
        candidate = merge.candidate_for(submission, lander, batch.base, onto)
        if isinstance(candidate, Refusal):
            self._settle(submission, candidate, [])
        elif objection := pass_through(BEFORE_CHECK, candidate):
            # What it clashes with may never land, so the objection counts only once all that is under it has.
            if not links and onto == self._tip:
                self._settle(submission, objection, candidate.evidence)
            elif not links:
                batch.objection = objection
                links.append(candidate)
        elif not (links and candidate.doubts):
            if not self._awaits_review(submission):
                lander.branch.require_room(lander.checkout, list(candidate.changed), self._tip)
            links.append(candidate)

    def _decide(self) -> bool:
        """Act on the verdicts at the front of the line. Whether anything came of them."""
        green = list(takewhile(lambda batch: batch.is_green, self._line))
        unexplained = set(self._suspects.unexplained).intersection(self.waiting())
        # No part of a red batch lands until its failure is explained, as one task's fault or as a flake.
        if green and not unexplained.difference(*(batch.submissions for batch in green)):
            self._finish_all(green, unexplained)
            return True
        return len(green) < len(self._line) and self._judge(self._line[len(green)], cleared=green)

    def _judge(self, batch: Batch, cleared: list[Batch]) -> bool:
        """Divide the first batch that is not green, or send its work back. False if it is too soon to say."""
        verdict, is_alone = batch.verdict, len(batch.links) == 1
        if cleared and is_alone:
            # Those ahead land first, so that it is judged against the target itself.
            if is_certain := bool(verdict or batch.objection):
                self._suspects.explained()
            return is_certain
        if batch.objection:
            self._send_back([(batch.links[0], batch.objection)])
            return True
        # Every division of a hang costs a whole timeout, so first see whether the work has any part in it.
        needs_alibi = batch.has_failed and not cleared and (is_alone or bool(verdict and verdict.hung))
        without = self._verdict_on_target(batch) if needs_alibi else None
        if not verdict or (needs_alibi and not without):
            return False
        if without and (is_alone or without.hung):
            self._lander.passed.results.note_blame(batch.submissions[0].serial)
            self._send_back([(link, check.failed(link, verdict, without)) for link in batch.links])
        else:
            self._hangs |= {batch.links[-1].tree: verdict} if verdict.hung else {}
            self._suspects.divide(batch.links, verdict, self._runs.most)
            self._line = cleared
        return True

    def _verdict_on_target(self, batch: Batch) -> Verdict | None:
        if self._tip in self._red_targets:
            return self._red_targets[self._tip]
        since = self._lander.passed.results.alibi_since(batch.submissions[0].serial)
        batch.of_base = batch.of_base or Question(self._tip, True, since, "checking the target")
        if (verdict := self._runs.answer(batch.of_base)) and not verdict.passed:
            self._red_targets[self._tip] = verdict
        return verdict

    def _send_back(self, objections: list[tuple[Candidate, Objection]]) -> None:
        self._line, self._hangs = self._line[1:], {}
        self._suspects.explained()
        for link, objection in objections:
            self._settle(link.submission, objection, link.evidence)

    def _finish_all(self, green: list[Batch], once_red: set[Submission]) -> None:
        verdicts = {batch: verdict for batch in green if (verdict := batch.verdict)}
        flake = next((verdict.flake for verdict in verdicts.values() if verdict.flake), None)
        self._suspects.explained()
        for batch, verdict in verdicts.items():
            if batch.base != self._tip:
                return
            self._line, self._in_hand = self._line[1:], batch.submissions
            self._finish(batch, replace(verdict, flake=flake) if once_red & {*batch.submissions} else verdict)

    def _finish(self, batch: Batch, verdict: Verdict) -> None:
        """Take a green batch through the last stages, and land it unless one of them objects."""
        for link in batch.links:
            check.passed(link, verdict, together=len(batch.links))
            if objection := pass_through(AFTER_CHECK, link) or approval.judge(link):
                self._settle(link.submission, objection, link.evidence)
                # The others were checked with this one, and must be checked again without it.
                if batch.may_land:
                    return
        if batch.may_land:
            self._land(batch)

    def _land(self, batch: Batch) -> None:
        if self._lander.interrupted():
            raise Interrupted
        # After a crash the landing is read back from git, which does not hold its flags.
        for link in batch.links:
            if any(found.flag for found in link.evidence):
                self._keep(link.submission, link.evidence)
        commits = [*(link.onto for link in batch.links[1:]), batch.commit]
        self._lander.advance(batch.base, batch.commit, [link.spec.id for link in batch.links])
        self._tip, self._in_hand, landed = batch.commit, [], {}
        for link, commit in zip(batch.links, commits, strict=True):
            landed[link.spec.id, link.spec.edition] = Landing(commit)
            self._settle(link.submission, Landing(commit, link.submission.message), link.evidence)
        self._history.extend(batch.base, batch.commit, landed)
