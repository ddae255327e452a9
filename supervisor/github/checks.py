"""What CI says of one commit: GitHub's check runs and commit statuses together."""

import re
from contextlib import suppress
from dataclasses import dataclass

from devspace.supervisor.core.pull_request import Ci
from devspace.supervisor.github.client import GitHub, Refused
from devspace.supervisor.github.replies import CheckRun, CommitStatus
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import printable

_PASSED = ("success", "neutral", "skipped")
_FAILED = ("failure", "error", "timed_out", "startup_failure")
"""Other ends, such as `cancelled` and `action_required`, are nothing that a change to the code would mend."""
_LINES_OF_LOG, _LONGEST_LOG = 80, 6000
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


@dataclass(frozen=True)
class Check:
    name: str
    result: str
    """Empty while it is under way."""
    said: str
    job: int = 0
    """Its id in GitHub Actions, the only CI whose logs GitHub has."""

    @property
    def has_failed(self) -> bool:
        return self.result in _FAILED


def read_checks(github: GitHub, commit: str) -> list[Check]:
    checks = []
    for run in github.pages(f"commits/{commit}/check-runs", CheckRun, within="check_runs"):
        said = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
        is_job = run.app is not None and run.app.slug == "github-actions"
        checks.append(Check(run.name, run.conclusion or "", said, run.id if is_job else 0))
    # Not the combined status, whose reply holds the repository's figures and so costs quota whenever those change.
    newest_first = github.pages(f"commits/{commit}/statuses", CommitStatus)
    for status in {status.context: status for status in reversed(newest_first)}.values():
        checks.append(
            Check(status.context, "" if status.state == "pending" else status.state, status.description or "")
        )
    return checks


def ci_state(checks: list[Check]) -> Ci:
    if any(check.result and check.result not in _PASSED for check in checks):
        return Ci.FAILING
    if not checks:
        return Ci.NONE
    return Ci.PASSING if all(check.result for check in checks) else Ci.PENDING


def end_of_log(github: GitHub, check: Check) -> str:
    text = check.said
    if check.job:
        # Logs expire.
        with suppress(Refused):
            text = _TIMESTAMP.sub("", github.text(f"actions/jobs/{check.job}/logs"))
    # After the last error comes only the runner's own cleaning up.
    before, error, after = text.rpartition("##[error]")
    lines = (before + error + after.partition("\n")[0] if error else text).rstrip().split("\n")
    return mask(printable("\n".join(lines[-_LINES_OF_LOG:])))[-_LONGEST_LOG:]
