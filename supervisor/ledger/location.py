"""What follows from where a plan is: its sprint, its files, and the documents beside it."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from devspace.supervisor.core.store import connect, read_sprints
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.system.repo import Repo, file_stamp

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


def _locate(path: Path) -> Path:
    """A feature's or a tool's folder stands for the plan in it."""
    return next((path / name for name in _INSIDE_A_FOLDER if os.path.exists(path / name)), path)  # noqa: PTH110


def plan_name(path: Path) -> str:
    """The stem, or the feature's folder where many plans have that stem. The checkout's own name plays no part."""
    path = path.resolve()
    if path.stem.lower().lstrip("@") not in _COMMON_STEMS or path.parent.name == "sprints":
        return path.stem
    root = _checkout_of(path)
    folders = [name.lstrip(".") for name in (path.relative_to(root).parts[:-1] if root else path.parts[1:-1][-1:])]

    def kind(name: str) -> tuple[bool, bool]:
        return name.lower() in _CONTAINERS, name.lower() in _TOOLS

    # In a monorepo, apps/web/specs/001-cart is web-001-cart.
    names = [list(run)[-1] for (is_container, _), run in groupby(folders, kind) if not is_container]
    return "-".join(names) or path.stem.lstrip("@")


def _free_name(path: Path, sprints: Mapping[str, Sprint]) -> str:
    """Its whole path, if another plan has its name. The same place in another checkout is not another plan."""
    name, place = plan_name(path), _place(path)
    other = sprints[name].ledger if name in sprints else None
    if not (other and os.path.exists(other)) or _place(Path(other)) == place:  # noqa: PTH110
        return name
    whole = "-".join(part.lstrip(".@") for part in (*place.parts[:-1], place.stem))
    return whole if whole != name else f"{whole}-{place.suffix.lstrip('.')}"


def _place(path: Path) -> Path:
    path = path.resolve()
    return path.relative_to(_checkout_of(path) or path.anchor)


def plan_files(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("[!.]*.md") if file.is_file()) if os.path.isdir(path) else [path]  # noqa: PTH112


def plan_stamp(path: Path) -> object:
    """Changes whenever the plan does. False if it is not there."""
    return [(file.name, stamp) for file in plan_files(path) if (stamp := file_stamp(file))]


def _checkout_of(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.lexists(folder / ".git")), None)


def directions(path: Path) -> str:
    """Tells a worker where another tool's plan and its documents are."""
    path = path.resolve()
    root = _checkout_of(path)

    def shown(file: Path) -> str:
        return f"`{file.relative_to(root) if root else file}`"

    text = f"Your task is from the plan {shown(path)}. Do not edit the plan: devspace marks what has landed."
    beside = [] if path.parent == root else [path.with_name(name) for name in _DOCUMENTS if name != path.name]
    if documents := [shown(file) for file in beside if file.exists()]:
        text += f" First read what bears on your task in {', '.join(documents)}."
    return f"{text} What is not committed yet can be read under {root}" if root else text


@dataclass(frozen=True)
class Found:
    path: Path
    name: str
    choice: str
    """The format that a person has chosen for it, now or before."""


def find_plan(word: str | Path, sprints: Mapping[str, Sprint], choice: str = "") -> Found:
    """By its path, its folder or its sprint's name. A sprint keeps the name that it began with."""
    path = _locate(Path(word))
    named = None if os.path.isfile(word) else sprints.get(str(word))  # noqa: PTH113
    if named and named.ledger:
        return Found(Path(named.ledger), named.name, choice or named.format)
    real = os.path.realpath(path)
    if known := next((sprint for sprint in sprints.values() if sprint.ledger == real), None):
        return Found(path, known.name, choice or known.format)
    # A sprint's name may hold a dot, as v1.2 does.
    is_path = os.path.exists(path) or path.suffix in (".md", ".json", ".jsonl")  # noqa: PTH110
    return Found(path, _free_name(path, sprints) if is_path and not named else str(word), choice)


def stored_sprints(repo: Repo) -> dict[str, Sprint]:
    """None from a damaged store, which whoever goes on to use it reports or rebuilds."""
    with suppress(sqlite3.DatabaseError), closing(connect(repo, create=False)) as db:
        return read_sprints(db)
    return {}
