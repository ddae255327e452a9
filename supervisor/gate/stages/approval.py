"""The last stage: work waits for a person if `gate.review` is on, or if another stage has a doubt."""

from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.outcomes import ForReview


def judge(candidate: Candidate) -> ForReview | None:
    if candidate.submission.approved:
        candidate.note("approval", "given by a person")
    elif candidate.doubts or candidate.config.gate.review:
        return ForReview("; ".join(dict.fromkeys(candidate.doubts)))
    return None
