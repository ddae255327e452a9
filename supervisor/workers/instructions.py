"""What a worker is told."""

import textwrap

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Spec, Sprint, Task
from devspace.supervisor.core.task_table import in_ledger_order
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
_CONFINED = (
    "You run in a sandbox, with a home and a /tmp of your own and without the user's files or credentials. "
    "If the task needs a path or a variable that is missing, name it with `devspace blocked`."
)
_LONGEST_DETAILS = 8000
_LONGEST_QUOTE = 4000
_MESSAGES_QUOTED = 10


def instructions(task: Task, port: int, sprint: Sprint, tasks: list[Task], config: Config) -> str:
    """The worker's CLAUDE.md. Only an integration review is told the rest of the sprint's `tasks`."""
    spec = task.spec
    built_on = "".join(f"- {other.id}: {_result(other)}\n" for other in tasks if other.id in spec.depends)
    check = config.gate.check
    # All in one placeholder, so that a repository's own template leaves none out.
    details = (
        spec.details,
        _followed(task, tasks),
        _expectations(spec),
        _review(spec, sprint, tasks),
        _CONFINED * task.confined,
    )
    return render(
        "CLAUDE.md",
        sprint.project,
        id=spec.id,
        title=spec.title,
        details="".join(f"{part}\n\n" for part in details if part),
        sprint=sprint.group,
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
    return f"Your task was edited. It now reads:\n{spec.title}\n{spec.details}{files}\n{_expectations(spec)}".strip()


def criteria(spec: Spec) -> str:
    """What a task is judged against. None of it is its worker's word."""
    verify = f"This command must pass:\n\n    {spec.verify}" if spec.verify else ""
    return "\n\n".join(filter(None, (f"### {spec.id}: {spec.title}", spec.details, verify)))


def take_over(target: str, told: list[str], refusal: str) -> str:
    """For the agent that a task is escalated to. `told` is what the first one was sent."""
    earlier = "".join(f"\n\n{_quoted(text)}" for text in told[-_MESSAGES_QUOTED:])
    return (
        "You take this task over from another agent, which ran out of attempts. Its work is in this worktree: "
        f"see `git diff {target}...HEAD`. Keep what is sound, and redo the rest."
        f"{earlier and f' It was told, oldest first:{earlier}'}\n\nWhy its last attempt was refused:\n\n{refusal}"
    )


def conflict_note(target: str, files: list[str]) -> str:
    if not files:
        return f"{target} has been merged into your branch."
    listed = "".join(f"\n- {name}" for name in files)
    note = f"{target} has been merged into your branch. Resolve these conflicts, keeping both sides' intent:{listed}"
    return note + "\nThen run `devspace sync`, which installs what they name." * any(map(MANIFEST.search, files))


def _followed(task: Task, tasks: list[Task]) -> str:
    first = next((other.spec for other in tasks if other.id == task.follows), None)
    if first is None:
        return ""
    asked = _quoted(f"{first.title}\n{first.details}".strip())
    return f"This follows up {first.id}, whose work has landed and is in your worktree. That task was:\n{asked}"


def _result(task: Task) -> str:
    open_points = f" Left open: {'; '.join(task.open_points)}" if task.open_points else ""
    flagged = "".join(f"\n  Flagged {found.flag}: {found.text}" for found in task.evidence if found.flag)
    return f"{task.summary or task.spec.title}{open_points}{flagged}"


def _expectations(spec: Spec) -> str:
    touches = ", ".join(f"`{pattern}`" for pattern in spec.touches)
    lines = (
        touches and f"You are expected to work in {touches}. That is no limit, but others may be working elsewhere.",
        spec.drops_tests and "This task may remove or skip tests.",
        spec.verify and f"Your work lands only if this command passes, so run it first:\n\n    {spec.verify}",
    )
    return "\n".join(line for line in lines if line)


def _quoted(text: str) -> str:
    half = _LONGEST_QUOTE // 2
    return textwrap.indent(text if len(text) <= _LONGEST_QUOTE else f"{text[:half]}\n…\n{text[-half:]}", "> ")


def bearing_on(task: Task, store: Store) -> list[Task]:
    """The tasks of its sprint that `instructions` needs."""
    if _is_review(task.spec):
        return store.current(task.sprint)
    named = store.tasks.named(task.group, {*task.spec.depends, task.follows})
    return in_ledger_order(other for other in named if other.sprint == task.sprint)


def told_of(spec: Spec, tasks: list[Task]) -> list[Task]:
    """The tasks whose text or results its instructions quote."""
    return [other for other in tasks if _is_review(spec) or other.id in spec.depends]


def _is_review(spec: Spec) -> bool:
    return (spec.category or "").casefold() == "review"


def _review(spec: Spec, sprint: Sprint, tasks: list[Task]) -> str:
    if not _is_review(spec):
        return ""
    parts = [render("reviewer.md", sprint.project, sprint=sprint.group, base=sprint.base, target=sprint.target).strip()]
    # Added here, so that a repository's own template gets them too.
    for other in tasks:
        if other.id != spec.id:
            outcome = f"Its worker's summary: {_result(other)}" if other.state is State.LANDED else "It has not landed."
            parts.append(f"{criteria(other.spec)}\n\n{outcome}")
    return "\n\n".join(parts)
