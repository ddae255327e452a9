"""No empty success: work that changed nothing goes back once, and then waits for a person."""

from devspace.supervisor.core.task import Flag
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.outcomes import ForReview, Refusal
from devspace.supervisor.system.text import listing
from devspace.supervisor.workspaces.by_products import only_refreshes_locks

STAGE = "change"


def judge(candidate: Candidate) -> Refusal | ForReview | None:
    submission, changed = candidate.submission, list(candidate.changed)
    if candidate.brought_in or (changed and not _is_by_product(candidate)):
        return None
    what = f"changed nothing but {listing(changed)}, in which no version changed" if changed else "changed nothing"
    category = (candidate.spec.category or "").casefold()
    if submission.no_change:
        candidate.note(STAGE, f"{what}: {submission.no_change}", Flag.NO_CHANGE)
        return None
    if submission.external or candidate.spec.only_reads:
        candidate.note(STAGE, f"{what}, as {'an external' if submission.external else f'a {category}'} task may")
        return None
    candidate.note(STAGE, f"{what}, and gave no reason", Flag.NO_CHANGE)
    if submission.approved or STAGE in submission.sent_back_by:
        return ForReview(f"{what}, twice")
    message = (
        f"Merged with {candidate.target}, your work {what}. Ignored files and what set-up writes do not count. "
        'Do the task, or if it is right to change nothing, say why: `devspace done --no-change "why"`.'
    )
    return Refusal(what, message, uses_attempt=False, stage=STAGE)


def _is_by_product(candidate: Candidate) -> bool:
    """Submitting takes out all others, but leaves a lock file that has no company, in case it is the work."""
    spec = candidate.spec
    asked = f"{spec.title} {spec.details} {' '.join(spec.files + spec.touches)}"
    return only_refreshes_locks(candidate.git, candidate.onto, candidate.tree, list(candidate.changed), asked)
