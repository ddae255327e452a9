"""What a worker is told."""

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import Spec, Sprint, Task
from devspace.supervisor.system.prompts import render
from devspace.supervisor.workspaces.install_inputs import MANIFEST
from devspace.supervisor.workspaces.ports import RANGE_SIZE

REMINDER = (
    'You stopped without finishing. If the task is complete, run `devspace done "summary"`. '
    'If you need a person, run `devspace blocked "your question"`. Otherwise carry on.'
)
CARRY_ON = "You were interrupted. Your work is intact. Carry on with your task, and run `devspace done` at the end."
REBUILT = (
    "Your worktree was deleted, and has been rebuilt from your branch. Edits that you had not staged are lost. "
    "See what is missing, do it again, and carry on with your task."
)
_LONGEST_DETAILS = 8000


def instructions(task: Task, port: int, sprint: Sprint, dependencies: list[Task], config: Config) -> str:
    """The worker's CLAUDE.md: its own task, and never the rest of the ledger."""
    spec = task.spec
    built_on = "".join(f"- {other.id}: {_result(other)}\n" for other in dependencies)
    check = config.gate.check
    return render(
        "CLAUDE.md",
        sprint.project,
        id=spec.id,
        title=spec.title,
        details="".join(f"{part}\n\n" for part in (spec.details, _review(spec, sprint)) if part),
        sprint=sprint.name,
        context=f"\n## The sprint\n{sprint.context}\n" if sprint.context else "",
        dependencies=f"\n## Finished work that yours builds on\n{built_on}" if built_on else "",
        files=", ".join(f"`{pattern}`" for pattern in spec.files) or "any that the task needs.",
        branch=task.begun.branch,
        target=sprint.target,
        port=port,
        last_port=port + RANGE_SIZE - 1,
        check=f"They land once `{check}` passes; if it fails, you will be told." if check else "",
    )


def first_prompt(spec: Spec) -> str:
    # The instructions hold the details too, so very long ones need not be paid for twice.
    details = f"\n\n{spec.details}" if 0 < len(spec.details) <= _LONGEST_DETAILS else ""
    return f"Do task {spec.id}, following your devspace instructions: {spec.title}{details}"


def amendment(spec: Spec) -> str:
    files = f"\nFiles you may change: {', '.join(spec.files)}" if spec.files else ""
    return f"Your task was edited. It now reads:\n{spec.title}\n{spec.details}{files}"


def conflict_note(target: str, files: list[str]) -> str:
    if not files:
        return f"{target} has been merged into your branch."
    listed = "".join(f"\n- {name}" for name in files)
    note = f"{target} has been merged into your branch. Resolve these conflicts, keeping both sides' intent:{listed}"
    return note + "\nThen run `devspace sync`, which installs what they name." * any(map(MANIFEST.search, files))


def _result(task: Task) -> str:
    open_points = f" Left open: {'; '.join(task.open_points)}" if task.open_points else ""
    return f"{task.summary or task.spec.title}{open_points}"


def _review(spec: Spec, sprint: Sprint) -> str:
    if (spec.category or "").casefold() != "review":
        return ""
    return render("reviewer.md", sprint.project, sprint=sprint.name, base=sprint.base, target=sprint.target).strip()
