"""What follows from where a plan is: its sprint's name, its files, and the documents beside it."""

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.system.repo import file_stamp

_COMMON_STEMS = {"tasks", "todo", "plan", "prd", "fix_plan", "issues", "implementation_plan", "implementation-plan"}
_TOOLS = {"taskmaster", "beads", "backlog", "ralph"}
_CONTAINERS = {
    *("sprints", "tasks", "specs", "plans", "changes", "features", "docs", "scripts"),
    *("kiro", "specify", "openspec", "superpowers"),
}
_INSIDE_A_FOLDER = ("tasks.md", "tasks/tasks.json", "tasks.json", "issues.jsonl", "prd.json", "fix_plan.md", "tasks")
_DOCUMENTS = (
    *("spec.md", "requirements.md", "bugfix.md", "proposal.md", "design.md", "plan.md", "research.md"),
    *("data-model.md", "quickstart.md", "contracts", "specs"),
)


def locate(path: Path) -> Path:
    """A feature's or a tool's folder stands for the plan in it."""
    return next((path / name for name in _INSIDE_A_FOLDER if os.path.exists(path / name)), path)  # noqa: PTH110


def plan_name(path: Path) -> str:
    """The stem, or the feature's folder where many plans have that stem. The checkout's own name plays no part."""
    path = path.resolve()
    if path.stem.lower().lstrip("@") not in _COMMON_STEMS:
        return path.stem
    root = checkout_of(path)
    folders = [name.lstrip(".") for name in (path.relative_to(root).parts[:-1] if root else path.parts[1:-1][-1:])]

    def kind(name: str) -> tuple[bool, bool]:
        return name.lower() in _CONTAINERS, name.lower() in _TOOLS

    # In a monorepo, apps/web/specs/001-cart is web-001-cart.
    names = [list(run)[-1] for (is_container, _), run in groupby(folders, kind) if not is_container]
    return "-".join(names) or path.stem.lstrip("@")


def sprint_of(path: Path, sprints: Iterable[Sprint]) -> Sprint | None:
    """The sprint that has this plan, whatever it was named when it began."""
    wanted = path.resolve()
    return next((sprint for sprint in sprints if sprint.ledger and Path(sprint.ledger) == wanted), None)


def plan_files(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("[!.]*.md") if file.is_file()) if os.path.isdir(path) else [path]  # noqa: PTH112


def plan_stamp(path: Path) -> object:
    """Changes whenever the plan does. False if it is not there."""
    return [(file.name, stamp) for file in plan_files(path) if (stamp := file_stamp(file))]


def checkout_of(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.lexists(folder / ".git")), None)


def directions(path: Path) -> str:
    """Tells a worker where another tool's plan and its documents are."""
    path = path.resolve()
    root = checkout_of(path)

    def shown(file: Path) -> str:
        return f"`{file.relative_to(root) if root else file}`"

    text = f"Your task is from the plan {shown(path)}. Do not edit the plan: devspace marks what has landed."
    beside = [] if path.parent == root else [path.with_name(name) for name in _DOCUMENTS if name != path.name]
    if documents := [shown(file) for file in beside if file.exists()]:
        text += f" First read what bears on your task in {', '.join(documents)}."
    return f"{text} What is not committed yet can be read under {root}" if root else text
