"""The stages that each submission passes, in order: merge, these before the check, the check, these after it.

A stage returns None to let the work go on, or an objection. Either way it may add evidence to the candidate.
"""

from collections.abc import Callable, Sequence

from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.outcomes import ForReview, Objection
from devspace.supervisor.gate.stages import change, message, review, rules, secrets, touches, verify, weakening

Stage = Callable[[Candidate], Objection | None]

BEFORE_CHECK: list[Stage] = [
    rules.judge,
    secrets.judge,
    review.send_back,
    change.judge,
    touches.judge,
    message.judge,
    verify.judge,
    weakening.judge,
]
AFTER_CHECK: list[Stage] = [
    review.judge,
]
"""For work whose batch is green."""


def pass_through(stages: Sequence[Stage], candidate: Candidate) -> Objection | None:
    """A doubt is kept for the approval stage, so a person is asked once, and only about work that could land."""
    for stage in stages:
        objection = stage(candidate)
        if isinstance(objection, ForReview):
            candidate.doubts.append(objection.doubt)
        elif objection:
            return objection
    return None
