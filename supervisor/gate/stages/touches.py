"""`touches:` is a guess, so work that goes beyond it is flagged and never refused."""

from devspace.supervisor.core.task import Flag
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.system.text import listing
from devspace.supervisor.workspaces.scope import outside


def judge(candidate: Candidate) -> None:
    if paths := outside(candidate.spec.touches, candidate.changed, candidate.config.gate.union):
        text = f"changed {listing(paths)}, outside {listing(candidate.spec.touches)}"
        candidate.note("touches", text, Flag.OUTSIDE_TOUCHES, "\n".join(paths[:200]))
