"""What every part of the supervisor works with.

One thread owns the store and runs the steps. Slow work goes to `background`, which hands its result back.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

from devspace.supervisor.config.loading import config_files, load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import Store
from devspace.supervisor.system import secrets
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.processes import environments_of
from devspace.supervisor.system.repo import Repo, file_stamp
from devspace.supervisor.workspaces.copies import brought

T = TypeVar("T")
log = logging.getLogger("devspace")


class Step(Protocol):
    def reconcile(self) -> None:
        """Compare the store with the world and act. Runs after every event and every few seconds, so it is quick,
        and it is also all the recovery there is after a crash."""


@dataclass(frozen=True)
class Call:
    run: Callable[[], None]
    quiet: bool = False
    """No round need follow it, unless it changes the store."""


class Context:
    def __init__(self, repo: Repo, store: Store) -> None:
        self.repo = repo
        self.store = store
        self.calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self.stopping = threading.Event()
        """Set when the supervisor is ending. Background work should wind up."""
        self.next_wake = float("inf")
        self.environments: dict[str, dict[str, str]] = {}
        self.jobs: set[Hashable] = set()
        self._configs: dict[Path, tuple[dict[Path, object], Config]] = {}

    def environment(self, sprint: str) -> dict[str, str]:
        """That of the command that started the sprint. It is never stored, so after a crash it is the supervisor's."""
        return dict(self.environments.get(sprint, os.environ))

    def recall_secrets(self) -> None:
        """None is stored, so a new supervisor learns them from the files and from the workers that are still alive."""
        for sprint in self.store.sprints.values():
            secrets.learn_folder(sprint.project)
        for task in self.store.tasks.values():
            if task.workspace:
                secrets.learn_files(self.repo_of(task.sprint).root, brought(task.begun.files.worktree))
            if task.is_live and task.begun.run.pid:
                for environment in environments_of(task.begun.run.pid):
                    secrets.learn(environment)

    def repo_of(self, sprint: str) -> Repo:
        """The repository as seen from the sprint's checkout."""
        known = self.store.sprints[sprint]
        return Repo(Path(known.checkout), self.repo.common, known.subfolder)

    def config(self, sprint: str | None = None) -> Config:
        """The configuration in the sprint's checkout. A broken save keeps the last good one."""
        if not sprint:
            return self.config_at(self.repo.project)
        known = self.store.sprints[sprint]
        config = self.config_at(known.project)
        if known.check and not config.gate.check:
            return replace(config, gate=replace(config.gate, check=known.check))
        return config

    def config_at(self, project: Path) -> Config:
        if project not in self._configs:
            self.load_config(project)
        return self._configs[project][1]

    def load_config(self, project: Path) -> None:
        """Take the files as they are now, even if one has gone."""
        stamps = _config_stamps(project)
        self._configs[project] = (stamps, load_config(project))
        self.store.set_notice(f"config {project}", "")

    def refresh_configs(self) -> None:
        for project, (before, _) in list(self._configs.items()):
            stamps = _config_stamps(project)
            try:
                # A file is empty while an editor saves it, and gone while another branch is checked out.
                if gone := [path for path in stamps if before[path] and not stamps[path]]:
                    raise DevspaceError(f"{gone[0]} is gone or empty.", "To do without it, run the sprint again.")
                if stamps != before:
                    self.load_config(project)
                    self._remember_checks(project)
            except DevspaceError as error:
                self.store.set_notice(f"config {project}", f"Keeping the last good configuration. {error}")

    def _remember_checks(self, project: Path) -> None:
        check = self.config_at(project).gate.check
        for sprint in self.store.sprints.values():
            if check and sprint.project == project and sprint.check != check:
                sprint.check = check
                self.store.save_sprint(sprint)

    def post(self, call: Callable[[], None] = lambda: None, quiet: bool = False) -> None:
        """From any thread: run `call` on the main one, then reconcile."""
        self.calls.put(Call(call, quiet))

    def call(self, function: Callable[[], T]) -> T:
        """From any other thread: run `function` on the main one, and wait for its result."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function())
            except Exception as error:
                result.set_exception(error)
                raise

        self.post(run, quiet=True)
        return result.result()

    def wake_in(self, seconds: float) -> None:
        """Reconcile again no later than this. Lasts for one round: ask again each time."""
        self.next_wake = min(self.next_wake, time.monotonic() + max(seconds, 0))

    def busy(self, key: Hashable) -> bool:
        return key in self.jobs

    def background(
        self,
        key: Hashable,
        work: Callable[[], T],
        then: Callable[[T], None],
        failed: Callable[[Exception], None],
        quiet: bool = False,
    ) -> None:
        """Run `work` in a thread, then `then` or `failed` on the main one. `work` must not touch the store.

        Callbacks look their task up again by serial: it may have changed or been reloaded meanwhile.
        """

        def finish(outcome: Callable[[], None]) -> None:
            self.jobs.discard(key)
            outcome()

        def run() -> None:
            try:
                result = work()
            except Exception as error:
                if not isinstance(error, DevspaceError):
                    log.exception("%s failed", key)
                cause = error
                self.post(lambda: finish(lambda: failed(cause)))
            else:
                self.post(lambda: finish(lambda: then(result)), quiet)

        self.jobs.add(key)
        threading.Thread(target=run, name=str(key), daemon=True).start()


def _config_stamps(project: Path) -> dict[Path, object]:
    """None for a file that is missing or empty."""
    stamps = {path: file_stamp(path) for path in config_files(project)}
    return {path: stamp if stamp and stamp[2] else None for path, stamp in stamps.items()}
