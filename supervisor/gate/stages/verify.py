"""A task's own `verify:` command must pass with its work, and should fail without it."""

from devspace.supervisor.core.task import Flag
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.outcomes import Refusal, Undecided
from devspace.supervisor.gate.stages import check

STAGE = "verify"


def judge(candidate: Candidate) -> Refusal | Undecided | None:
    if not (command := candidate.spec.verify):
        return None
    verdict = candidate.run(STAGE, candidate.commit(), command)
    if verdict.unprepared:
        return check.failed(candidate, verdict, _preparation(candidate))
    if not verdict.passed:
        candidate.note(STAGE, verdict.what, details=verdict.output)
        if verdict.hung:
            return candidate.undecided(f"Its verify command {verdict.what}", verdict)
        message = f"Merged with {candidate.target}, your work does not pass the task's verify command: {verdict.what}."
        return Refusal(f"fails its verify command: {verdict.what}", f"{message} {verdict.ending}", verdict.output)
    # A failure is what is hoped for here and blames nobody, so one is enough.
    if candidate.changed and not candidate.lander.check(candidate.onto, command=command, confirm=False).passed:
        candidate.note(STAGE, f"`{command}` passes with this work, and not without it")
    else:
        candidate.note(STAGE, f"`{command}` passes without this work too", Flag.VERIFY_PROVES_NOTHING)
    return None


def _preparation(candidate: Candidate) -> Verdict:
    """Whether `install` and `setup` pass without the work."""
    return candidate.lander.check(candidate.onto, "checking the target", command="true")
