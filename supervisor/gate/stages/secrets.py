"""No secret lands: not in the files, and not in the worker's own commits or their messages."""

from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.system.text import listing
from devspace.supervisor.workspaces import leaks

_ADVICE = (
    "Take it out, and have the code read it from the environment. A test that needs a token or a key can make one as "
    "it runs. If it is no secret and must be committed, run `devspace blocked REASON`."
)


def judge(candidate: Candidate) -> Refusal | None:
    git, onto = candidate.git, candidate.onto
    # Whatever the change adds, one of its commits added. So clean work costs one git call.
    if not (earlier := leaks.in_history(git, onto, candidate.submission.commit)):
        return None
    if found := leaks.in_change(git, candidate.before, candidate.tree):
        lines = "".join(f"- {leak.place}: {leak.what}\n" for leak in found[:50])
        return Refusal(f"adds a secret to {_places(found)}", f"Your work adds a secret:\n{lines}{_ADVICE}")
    if candidate.brought_in:
        return None
    candidate.keeps_history = False
    candidate.note("secrets", f"the worker's own commits are left out, since they hold a secret in {_places(earlier)}")
    return None


def _places(found: list[leaks.Leak]) -> str:
    return listing(list(dict.fromkeys(leak.place for leak in found)))
