"""What every part of the supervisor works with.

One thread owns the store and runs the steps. Slow work goes to `background`, which hands its result back. A person's
operation is a coroutine on that thread, resumed after each round: it awaits `until` and `in_thread`.
"""

import logging
import os
import queue
import threading
import time
import types
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import Store
from devspace.supervisor.system import secrets
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.processes import environments_of
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.sprint_config import SprintConfigs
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


@types.coroutine
def next_round() -> Generator[None, None, None]:
    yield


async def until(ready: Callable[[], object]) -> None:
    while not ready():
        await next_round()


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
        self.quiet_jobs: set[Hashable] = set()
        """Those that only look, and begin again by themselves. The supervisor does not stay for them."""
        self.configs = SprintConfigs(repo, store, self.wake_in)

    def environment(self, sprint: str) -> dict[str, str]:
        """That of the command that started the sprint. It is never stored, so after a crash it is the supervisor's."""
        return dict(self.environments.get(sprint, os.environ))

    def recall_secrets(self) -> None:
        """None is stored, so a new supervisor learns them from the files and from the workers that are still alive."""
        for checkout, subfolder in self.store.sprints.projects():
            secrets.learn_folder(checkout / subfolder)
        for task in self.store.tasks.active():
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
        """The sprint's. What belongs to no sprint follows one that is moving, if there is one."""
        if sprint:
            return self.configs.of(self.store.sprints[sprint])
        if not (sprints := self.store.open_sprints()[::-1]):
            return load_config(self.repo.project)
        return self.configs.of(max(sprints, key=lambda one: (one.project == self.repo.project, not one.settled)))

    def refresh_configs(self) -> None:
        self.configs.refresh()

    def forget_finished(self) -> None:
        """What was kept for spawned tasks that have been put away. An operation on one brings its own environment."""
        names, sprints = {sprint.name for sprint in self.store.open_sprints()}, self.store.sprints
        self.configs.keep_only(names)
        for name in self.store.moves.keys() - names:
            del self.store.moves[name]
        for name in filter(sprints.__contains__, self.environments.keys() - names):
            del self.environments[name]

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
            self.quiet_jobs.discard(key)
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
        if quiet:
            self.quiet_jobs.add(key)
        threading.Thread(target=run, name=str(key), daemon=True).start()

    async def in_thread(self, work: Callable[[], T]) -> T:
        """`background`, for an operation. Whatever it read from the store before may have changed afterwards."""
        result: Future[T] = Future()
        self.background(result, work, result.set_result, result.set_exception)
        await until(lambda: result.done() or self.store.note("stopped"))
        self.require_not_stopped()
        return result.result()

    def require_not_stopped(self) -> None:
        """Anything started now would be left without a supervisor."""
        if self.store.note("stopped"):
            raise DevspaceError("The supervisor is being stopped.", "Try again in a moment.", Exit.FAILED)
