"""Says which commit work starts from, and what the user's checkout has that it lacks."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.store import connect, read_sprints
from devspace.supervisor.system.git import NOT_INTO_NESTED, ask
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.system.text import one_line, plural
from devspace.supervisor.workspaces.copies import INCLUDE_FILE, copied_files

_NAMED = 3


def where_work_starts(repo: Repo, name: str) -> str:
    """For a sprint that has just been started."""
    with closing(connect(repo, create=False)) as db:
        sprints = read_sprints(db)
    sprint = sprints.get(name)
    plans = [Path(one.checkout, one.ledger) for one in sprints.values() if one.ledger]
    repo = replace(repo, subfolder=sprint.subfolder) if sprint else repo
    return starting_point(repo, sprint.target if sprint else None, load_config(repo.project).copy, plans)


def starting_point(repo: Repo, branch: str | None, copy: Sequence[str], plans: Sequence[Path] = ()) -> str:
    """For work that starts from `branch`, or from the checkout's commit if there is no such branch."""
    listing = "--format=%(HEAD)%00%(refname:lstrip=2)%00%(objectname)%00%(upstream)%00%(upstream:short)"
    rows = [line.split("\0") for line in ask(repo.root, "for-each-ref", listing, "refs/heads").out.split("\n") if line]
    current = next((row[1:] for row in rows if row[0] == "*"), None)
    here, head, upstream, upstream_name = current or ("HEAD", ask(repo.root, "rev-parse", "HEAD").out, "", "")
    name, start = next(((row[1], row[2]) for row in rows if row[1] == branch), (here, head))
    lacks = [edits] if (edits := _uncommitted(repo, copy, plans)) else []
    if start != head and (count := _count(repo, head, start)):
        lacks.append(f"{plural(count, 'commit')} of {here}")
    if upstream and (count := _count(repo, upstream, start, head)):
        lacks.append(f"{plural(count, 'commit')} of {upstream_name}")
    return f"Workers start from {name} at {start[:7]}{', which lacks ' if lacks else ''}{', and '.join(lacks)}."


def unseen_edits(repo: Repo, copy: Sequence[str]) -> str:
    """For the planner, which reads the checkout as it is. Empty if workers will see the same."""
    edits = _uncommitted(repo, copy)
    return edits and f"The planner sees {edits}. Workers will not, unless you commit them first."


def _count(repo: Repo, tip: str, *without: str) -> int:
    return int(ask(repo.root, "rev-list", "--count", tip, "--not", *without, "--").out or 0)


def _uncommitted(repo: Repo, copy: Sequence[str], plans: Sequence[Path] = ()) -> str:
    status = ask(repo.root, "status", "--porcelain", "-z", "--no-renames", "-uall", NOT_INTO_NESTED).out
    paths = [entry[3:] for entry in status.split("\0") if entry and not _is_ours(repo, repo.root / entry[3:], plans)]
    if paths:
        copied = set(copied_files(repo, copy))
        paths = [path for path in paths if path.rstrip("/") not in copied]
    if not paths:
        return ""
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return f"your uncommitted changes to {', '.join(one_line(path) for path in paths[:_NAMED])}{more}"


def _is_ours(repo: Repo, path: Path, plans: Sequence[Path]) -> bool:
    """devspace reads these from the checkout, committed or not."""
    ours = (repo.project / "sprints", repo.project / ".devspace", *plans)
    return path.name in (CONFIG_FILE, INCLUDE_FILE) or any(map(path.is_relative_to, ours))
