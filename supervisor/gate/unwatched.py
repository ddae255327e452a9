"""Keeps `status` and the report true when a target is reset while no supervisor watches it. They start none."""

import contextlib

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import ask
from devspace.supervisor.system.locks import supervisor_pid
from devspace.supervisor.system.repo import Repo


def tip_note(sprint: Sprint) -> str:
    """The note that says where its target was last seen."""
    return f"tip of {sprint.target}"


def show_as_open(repo: Repo, store: Store) -> None:
    sprints = [sprint for sprint in store.sprints.values() if store.tasks.has_landings(sprint.name)]
    if not sprints or supervisor_pid(repo):
        return
    refs = (f"refs/heads/{sprint.target}" for sprint in sprints)
    listed = ask(repo.root, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *refs).out
    tips = dict(line.split(" ") for line in listed.split("\n") if line)
    for sprint in sprints:
        tip, known = tips.get(sprint.target), store.note(tip_note(sprint))
        if not tip or known in (None, tip) or ask(repo.root, "merge-base", "--is-ancestor", known, tip).ok:
            continue
        # Only now, since `status` must start quickly.
        from devspace.supervisor.config.loading import load_config
        from devspace.supervisor.gate.reopening import Audit

        with contextlib.suppress(DevspaceError):
            Audit(repo.git, store, sprint, load_config(sprint.project).gate.remote).show(tip)
