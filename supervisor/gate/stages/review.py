"""What `gate.reviewer` made of the work. It can hold work back, but overrules no other stage."""

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import Finding
from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.outcomes import ForReview, ForReviewer, Refusal

STAGE = "review"


def holds_back(submission: Submission, config: Config) -> bool:
    """Whether it is known already that this stage will not let the work land in this round."""
    opinion = submission.opinion
    content = opinion is not None and opinion.finding in (Finding.APPROVED, Finding.NOT_NEEDED)
    return bool(config.gate.reviewer) and not (content or submission.approved)


def send_back(candidate: Candidate) -> Refusal | None:
    """Before the check, which rejected work has passed once already. A model's opinion alone never fails a task."""
    submission, opinion = candidate.submission, candidate.submission.opinion
    rejected = opinion is not None and opinion.finding is Finding.REJECTED
    if not (opinion and rejected and holds_back(submission, candidate.config)) or submission.last_chance:
        return None
    candidate.note(STAGE, opinion.sentence, details=opinion.details)
    message = f"A reviewer read your diff against the task, and rejected it: {opinion.summary}\n\n{opinion.details}"
    return Refusal(opinion.sentence, message, opinion.details)


def judge(candidate: Candidate) -> ForReviewer | ForReview | None:
    opinion = candidate.submission.opinion
    if opinion:
        candidate.note(STAGE, opinion.sentence, details=opinion.details)
    if not holds_back(candidate.submission, candidate.config):
        return None
    if opinion and opinion.finding is Finding.CAPPED:
        return ForReview(f"{opinion.sentence}. To grant more, run: devspace resume {candidate.submission.key}")
    return ForReview(opinion.sentence) if opinion else ForReviewer()
