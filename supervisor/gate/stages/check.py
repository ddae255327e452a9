"""What the check says of one submission. The merge queue runs it, since it serves a whole batch at once."""

from devspace.supervisor.core.task import Flag
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.outcomes import Refusal, Undecided
from devspace.supervisor.system.text import plural, short

STAGE = "check"


def passed(candidate: Candidate, verdict: Verdict, together: int) -> None:
    command = candidate.config.gate.check
    if command and not (candidate.changed or candidate.brought_in):
        candidate.note(STAGE, "no check was needed, as no file changes")
    elif command:
        company = f", in a batch of {plural(together, 'task')}" if together > 1 else ""
        candidate.note(STAGE, f"`{command}` passed{company}")
        candidate.note_flake(STAGE, verdict)
    else:
        candidate.note(STAGE, "no check ran, as gate.check is not set", Flag.UNCHECKED)


def failed(candidate: Candidate, verdict: Verdict, without_it: Verdict) -> Refusal | Undecided:
    target = candidate.target
    candidate.note(STAGE, verdict.what, details=verdict.output)
    candidate.note_flake(STAGE, verdict)
    candidate.note_flake(STAGE, without_it)
    if not without_it.passed:
        state = "not passing" if without_it.hung else "already red"
        why = f"The target {target} is {state} at {short(candidate.tip)}, without this task: {without_it.what}"
        return candidate.undecided(why, without_it)
    if verdict.hung:
        return candidate.undecided(f"The check {verdict.what}", verdict)
    unsteady = " It passed in between, so it fails only some of the time." if verdict.flake else ""
    message = f"Merged with {target}, your work fails: {verdict.what}.{unsteady} {target} passes without it."
    return Refusal(f"fails the check: {verdict.what}", f"{message} {verdict.ending}", verdict.output)
