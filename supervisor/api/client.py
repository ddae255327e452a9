"""The operations that the screen, the commands and chat all use. Each returns a sentence for the person.

A refusal raises DevspaceError. `task` is ID or SPRINT/ID; `sprint` is a name.
"""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from devspace.supervisor.api.overview import Overview, read_overview, reading
from devspace.supervisor.core.store import Store, is_damage
from devspace.supervisor.runs.registry import RunningJob, stop_jobs
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.locks import supervisor_pid
from devspace.supervisor.system.repo import Repo, private_dir

if TYPE_CHECKING:
    from devspace.supervisor.workers.old_saves import Save

T = TypeVar("T")

OLD_SAVE_DAYS = 30
START_TIMEOUT = 60
FROZEN_AFTER = 10
MOST_RESTARTS = 10
"""A supervisor that dies this often without getting anywhere is not started again."""


class SupervisorGone(DevspaceError):
    def __init__(self, repo: Repo) -> None:
        hint = f"Run the command again. Its log is {repo.state_dir / 'supervisor.log'}"
        super().__init__("The supervisor ended before it answered.", hint, Exit.FAILED)


class Client:
    """Safe to use from several threads. Starts the supervisor when an operation needs it."""

    def __init__(self, repo: Repo, to_stop: bool = False) -> None:
        self.repo = repo
        self._to_stop = to_stop

    def load(self, ledger: Path) -> str:
        """Show a ledger's tasks without starting any."""
        return self._call("load", ledger=str(ledger.resolve()))

    def run(self, ledger: Path, workers: int | None = None, choice: str = "") -> str:
        """Start a sprint, or carry on with it. It remembers `choice`, the format to read its plan in."""
        return self._insist("run", ledger=str(ledger.resolve()), workers=workers, choice=choice)

    def start(self, sprint: str) -> str:
        """`run`, for a sprint that is already known."""
        return self._call("start", sprint=sprint)

    def pause(self, sprint: str) -> str:
        return self._call("pause", sprint=sprint)

    def set_workers(self, sprint: str, count: int) -> str:
        return self._call("set_workers", sprint=sprint, count=count)

    def spawn(self, text: str, agent: str | None = None, model: str | None = None) -> str:
        """Start a worker on free text, cut from the current branch. Returns the new task's SPRINT/ID."""
        return self._call("spawn", text=text, agent=agent, model=model)

    def spawn_issue(self, number: int, text: str = "", agent: str | None = None, model: str | None = None) -> str:
        """`spawn`, for a GitHub issue and any further `text`. Its work gets a pull request that closes the issue."""
        return self._call("spawn_issue", number=number, text=text, agent=agent, model=model)

    def watch(self, agent: str | None = None, model: str | None = None) -> str:
        """Take labelled issues until `stop_watching` or `stop`."""
        return self._insist("watch", agent=agent, model=model)

    def stop_watching(self) -> str:
        return self._insist("stop_watching")

    def add_task(self, sprint: str | Path, text: str, agent: str | None = None, model: str | None = None) -> str:
        """`spawn`, as one more task of a sprint, or of a ledger that has not been run."""
        named = str(sprint.resolve()) if isinstance(sprint, Path) else sprint
        return self._call("add_task", sprint=named, text=text, agent=agent, model=model)

    def start_task(self, task: str) -> str:
        """Start one ready task now, even in a paused or full sprint."""
        return self._call("start_task", task=task)

    def send(self, task: str, text: str) -> str:
        return self._call("send", task=task, text=text)

    def kill(self, task: str) -> str:
        """Returns once the work is saved and the processes have ended. `task` may also name a running job."""
        if jobs := self.jobs_called(task):
            return self._stop_jobs(jobs)
        with self._forceful() as client:
            return client._insist("kill", task=task)

    def jobs_called(self, name: str) -> list[RunningJob]:
        """The running job of that name, or those of that thread."""
        return [job for job in self._overview().jobs if name in (job.name, job.name.rsplit("#", 1)[0])]

    def retry(self, task: str) -> str:
        """Save the task's work and start it afresh."""
        return self._call("retry", task=task)

    def retry_failed(self, sprint: str | None = None) -> str:
        return self._call("retry_failed", sprint=sprint)

    def resume(self, task: str, usd: float | None = None, turns: int | None = None) -> str:
        """Continue the same conversation, granting more where a cap was reached."""
        return self._call("resume", task=task, usd=usd, turns=turns)

    def restore(self, task: str) -> str:
        return self._call("restore", task=task)

    def allow(self, task: str, paths: Sequence[str] = ()) -> str:
        """Widen a task's `files:` and let it go on. With no paths, by `Task.outside_scope`."""
        return self._call("allow", task=task, paths=list(paths))

    def approve(self, task: str, seen: str | None = None) -> str:
        """Approve a held task or a diff under review.

        `seen` is what the person was shown: `Task.digest`. If that has changed, this refuses.
        """
        return self._call("approve", task=task, seen=seen)

    def reject(self, task: str, comments: str = "") -> str:
        """Refuse a held task, or send a diff under review back with comments."""
        return self._call("reject", task=task, comments=comments)

    def ship(self, sprint: str, pull_request: bool = False) -> str:
        """Returns when the sprint has shipped, which takes as long as the check."""
        return self._call("ship", sprint=sprint, pull_request=pull_request)

    def can_resolve(self, sprint: str) -> bool:
        """Whether the shipment that has just been refused is one for `resolve`."""
        with reading(self.repo) as db, contextlib.suppress(DevspaceError):
            return any(one.unshippable for one in Store(db).find_sprints(sprint))
        return False

    def follows_pull_request(self, sprint: str) -> bool:
        with reading(self.repo) as db:
            return any(one.pull_request and one.pull_request.is_followed for one in Store(db).find_sprints(sprint))

    def resolve(self, sprint: str) -> str:
        """Start a worker that merges the source into the sprint's work. Nothing is shipped."""
        return self._call("resolve", sprint=sprint)

    def revert(self, task: str) -> str:
        """Take a landed task off its target. Returns when the gate has done so, which takes as long as the check."""
        return self._call("revert", task=task)

    def what_abandoning_does(self, sprint: str) -> list[str]:
        from devspace.supervisor.config.loading import load_config
        from devspace.supervisor.sprints.abandoning import describe

        with reading(self.repo) as db:
            found = (store := Store(db)).find_sprint(sprint)
            return describe(store, found, load_config(found.project).gate)

    def abandon(self, sprint: str) -> str:
        """Save the work of a sprint or a spawned task, and remove the rest of it, except for its `kept_files`."""
        return self._insist("abandon", sprint=sprint)

    def kept_files(self, sprint: str) -> list[str]:
        from devspace.supervisor.workers.cleaning import kept_files

        with reading(self.repo) as db:
            return kept_files(store := Store(db), store.find_sprint(sprint).name)

    def delete_kept_files(self, sprint: str) -> str:
        return self._call("delete_kept_files", sprint=sprint)

    def old_saves(self, days: float = OLD_SAVE_DAYS) -> list["Save"]:
        from devspace.supervisor.workers.old_saves import old_saves

        with reading(self.repo) as db:
            return old_saves(self.repo, Store(db), days)

    def delete_saves(self, saves: Sequence["Save"]) -> str:
        return self._call("delete_saves", saves={save.ref: save.commit for save in saves})

    def clean(self, delete: bool) -> str:
        """Say what is kept for ended tasks and jobs, or with `delete`, delete it. Empty when there is nothing."""
        if delete:
            return self._call("clean")
        from devspace.supervisor.workers.cleaning import listing

        with reading(self.repo) as db:
            return "\n".join(listing(self.repo, Store(db)))

    def stop(self) -> str:
        """Stop every job, pause every worker and end the supervisor."""
        with self._forceful() as client:
            return client._stop()

    def _stop(self) -> str:
        overview = self.despite_damage(self._overview)
        # A task's reviewer ends when the task is paused, and so is asked again when it is resumed.
        jobs = [job for job in overview.jobs if not job.serial]
        said = [self._stop_jobs(jobs)] if jobs else []
        # After a crash there may be workers to pause, and it takes a supervisor to do that.
        left = overview.watch or any(task.keeps_agent for task in overview.tasks)
        if overview.supervisor or left or any(s.active and not s.settled for s in overview.sprints.values()):
            pid = self.connect_pid()
            said.append(self._insist("stop"))
            self._await_exit(pid)
        return " ".join(said) or "Nothing is running."

    @contextlib.contextmanager
    def _forceful(self) -> Iterator["Client"]:
        """A client that gets its way: it replaces a frozen supervisor, and starts one despite a broken config."""
        done = threading.Event()

        def end_if_frozen() -> None:
            while not done.wait(1):
                pid = supervisor_pid(self.repo)
                if pid and self._is_frozen(pid, done) and not self.is_in_worker():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

        threading.Thread(target=end_if_frozen, daemon=True).start()
        try:
            yield Client(self.repo, to_stop=True)
        finally:
            done.set()

    def _is_frozen(self, pid: int, done: threading.Event) -> bool:
        """A watcher is greeted by the thread that does all the work, so a greeting shows that it still does."""
        deadline = time.monotonic() + FROZEN_AFTER
        while supervisor_pid(self.repo) == pid and not done.is_set():
            if (left := deadline - time.monotonic()) <= 0:
                return True
            with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
                connection.settimeout(left)
                connection.connect(str(self.repo.socket))
                connection.sendall(b"watch 0\n")
                if connection.recv(1):
                    break
            done.wait(0.1)
        return False

    def is_in_worker(self) -> bool:
        """Whether this process belongs to a worker, a job or a check, none of which may steer."""
        from devspace.supervisor.system.processes import started_by_worker

        return started_by_worker(self.repo, os.getpid())

    def _overview(self) -> Overview:
        return read_overview(self.repo, recent=0, finished=False)

    def _stop_jobs(self, jobs: list[RunningJob]) -> str:
        if self.is_in_worker():
            raise DevspaceError("Only a person may stop a job, not a worker.", "To ask, run: devspace blocked REASON")
        stop_jobs(jobs)
        return f"Stopped {', '.join(f'the {job.role} {job.name}' for job in jobs)}."

    def despite_damage(self, action: Callable[[], T]) -> T:
        """Do `action`. If it finds the store damaged, do it again under a new supervisor, which sets that aside."""
        try:
            return action()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        if pid := supervisor_pid(self.repo):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            self._await_exit(pid)
        self.connect_pid()
        return action()

    def connect_pid(self) -> int | None:
        """Start the supervisor if there is none. It carries on with whatever a crash left."""
        self._insist("ping")
        return supervisor_pid(self.repo)

    def changes(self, start: bool = False, keep_alive: bool = True) -> Iterator[str]:
        """Yields at once, then whenever the store has changed, and at least every few seconds.

        The value is empty, or a trouble that the supervisor could not store, such as a full disk.
        Ends when the supervisor does; at once if there is none and `start` is false.
        `keep_alive` keeps an idle supervisor from exiting meanwhile.
        """
        connection = self._connect_or_start() if start else self._connect()
        if connection is None:
            return
        with connection, contextlib.suppress(ConnectionError):
            connection.sendall(f"watch {int(keep_alive)}\n".encode())
            # Whatever piled up while the caller was busy counts as one change.
            while data := connection.recv(1 << 20):
                yield data.decode(errors="replace").removesuffix("\n").rpartition("\n")[2]

    def _await_exit(self, pid: int | None) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while pid and supervisor_pid(self.repo) == pid and time.monotonic() < deadline:
            time.sleep(0.02)

    def _insist(self, operation: str, **arguments: Any) -> str:
        """For what does no harm if asked twice, so that a crash in between is ridden out."""
        for _ in range(MOST_RESTARTS):
            with contextlib.suppress(SupervisorGone):
                return self._call(operation, **arguments)
        raise SupervisorGone(self.repo)

    def _call(self, operation: str, **arguments: Any) -> str:
        request = {"operation": operation, "arguments": arguments}
        caller = {"checkout": str(self.repo.root), "subfolder": self.repo.subfolder, "environment": dict(os.environ)}
        data = b"call\n" + json.dumps(request | caller).encode()
        while True:
            with self._connect_or_start() as connection, connection.makefile("rb") as replies:
                try:
                    connection.sendall(data)
                    connection.shutdown(socket.SHUT_WR)
                    accepted = replies.read(1)
                except ConnectionError:
                    accepted = b""
                # A supervisor that was just leaving has not acted, so the next one can be asked.
                if accepted:
                    return self._answer(replies.read())
            time.sleep(0.05)

    def _answer(self, reply: bytes) -> str:
        if not reply.endswith(b"\0"):
            raise SupervisorGone(self.repo)
        answer = json.loads(reply[:-1])
        if "error" in answer:
            raise DevspaceError(answer["error"], answer["hint"], Exit(answer["status"]))
        return str(answer["result"])

    def _connect(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.repo.socket))
        except (FileNotFoundError, ConnectionError):
            connection.close()
            return None
        return connection

    def _connect_or_start(self) -> socket.socket:
        deadline = time.monotonic() + START_TIMEOUT
        while (connection := self._connect()) is None:
            if time.monotonic() > deadline:
                hint = f"Its log is {self.repo.state_dir / 'supervisor.log'}"
                raise DevspaceError("The supervisor does not answer.", hint, Exit.FAILED)
            if supervisor_pid(self.repo) is None:
                self._start_supervisor()
            else:
                time.sleep(0.02)
        return connection

    def _start_supervisor(self) -> None:
        """Returns when it listens, or has found another one running."""
        private_dir(self.repo.state_dir)
        # Not -I, which would hide an installation made with `pip install --user`.
        python = (sys.executable, "-E", "-P")
        argv = [
            *python,
            "-m",
            "devspace.supervisor.daemon",
            str(self.repo.root),
            str(self.repo.common),
            self.repo.subfolder,
            *["--to-stop"] * self._to_stop,
        ]
        started = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
        if problem := started.stderr.decode(errors="replace").strip():
            raise DevspaceError(problem)
