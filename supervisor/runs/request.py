"""What a job is asked to do, and what came of it."""

from dataclasses import dataclass, field
from pathlib import Path

from devspace.supervisor.agents.adapter import Json
from devspace.supervisor.agents.events import Tool
from devspace.supervisor.runs.limits import Outcome
from devspace.supervisor.spend.totals import Totals
from devspace.supervisor.system.text import one_line


@dataclass(frozen=True)
class Job:
    prompt: str
    agent: str | None = None
    model: str | None = None
    thread: str | None = None
    """Continues the thread of this name, or begins it."""
    conversation: str | None = None
    """Continues the thread whose earlier result gave this id."""
    read_only: bool = False
    in_place: bool = False
    """Work in the user's checkout instead of a copy."""
    subfolder: str = ""
    instructions: str = ""
    schema: Json | None = None
    images: tuple[Path, ...] = ()
    max_turns: int | None = None
    max_usd: float | None = None
    """These two can only lower the configured task caps."""
    timeout: float | None = None
    """Seconds, waiting included."""
    role: str = "job"
    sprint: str = ""


@dataclass
class JobResult:
    thread: str
    agent: str
    conversation: str = ""
    outcome: Outcome = Outcome.COMPLETED
    text: str = ""
    answer: object = None
    error: str = ""
    files: list[str] = field(default_factory=list)
    """What this job wrote or deleted, relative to `folder`."""
    folder: Path | None = None
    """The worktree or checkout that holds the thread's work, if there is any."""
    branch: str | None = None
    refused: list[Tool] = field(default_factory=list)
    """Calls that the git guard, or the CLI's own permissions if it tells, did not let run."""
    totals: Totals = field(default_factory=Totals)
    by_model: dict[str, Totals] = field(default_factory=dict)
    """Unlike `totals`, this covers the thread's earlier jobs too."""

    @property
    def ok(self) -> bool:
        return self.outcome == Outcome.COMPLETED

    @property
    def refusals(self) -> str:
        """A sentence, for a job that has `refused` calls."""
        calls = dict.fromkeys(one_line(str(tool.input.get("command") or tool.name), 60) for tool in self.refused)
        return f"Refused by the git guard or by `permissions` in the config: {one_line(', '.join(calls), 400)}"
