"""Answers what arrives on the socket: a person's operation, an agent's hook, a runner asking for its orders."""

import json
from collections.abc import Callable
from pathlib import Path

from devspace.supervisor.core.task import Task
from devspace.supervisor.daemon.callers import started_by_worker
from devspace.supervisor.daemon.operations.base import Caller, Later
from devspace.supervisor.daemon.operations.decisions import Decisions
from devspace.supervisor.daemon.operations.sprints import SprintOperations
from devspace.supervisor.daemon.operations.workers import WorkerOperations
from devspace.supervisor.gate.gate import Station
from devspace.supervisor.runs.server import Request
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduling import Scheduling
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers import messages
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workers.lifecycle import Workers

_GROUP_OF = {
    name: group for group in (SprintOperations, WorkerOperations, Decisions) for name in vars(group) if name[0] != "_"
}


class Dispatch:
    def __init__(
        self, ctx: Context, ledgers: Ledgers, scheduling: Scheduling, workers: Workers, station: Station
    ) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.scheduling = scheduling
        self.workers = workers
        self.station = station
        self.waiting: list[tuple[Request, Later]] = []
        self.held_hooks: list[Request] = []

    def handle(self, request: Request) -> None:
        # Whoever gets no answer from a supervisor that is ending asks the next one.
        match [] if self.ctx.stopping.is_set() else request.header:
            case ["call"]:
                self._call(request)
            case ["hook", serial, run, name]:
                self._hook(request, self._live_run(serial, run), name)
            case ["launch", serial, run, pid] if task := self._live_run(serial, run):
                self._launch(request, task, int(run), int(pid))
            case _:
                request.connection.close()

    def answer_waiting(self) -> None:
        self.waiting = [(request, later) for request, later in self.waiting if not self._answer(request, later)]
        for request in [request for request in self.held_hooks if request.has_left()]:
            self.held_hooks.remove(request)
            request.connection.close()

    def _live_run(self, serial: str, run: str) -> Task | None:
        task = self.store.tasks.get(int(serial))
        return task if task and task.worker and task.worker.live and task.worker.run == int(run) else None

    def _hook(self, request: Request, task: Task | None, name: str) -> None:
        # An agent that belongs to no live run has no cap, so it is never let through.
        reply = self.workers.listener.hook(task, name, request.body) if task else None
        if reply is None:
            self.held_hooks.append(request)
        elif not request.reply(reply.encode(errors="replace")) and task:
            messages.release(self.store, task, name)

    def _launch(self, request: Request, task: Task, run: int, pid: int) -> None:
        launcher = self.workers.launcher
        if (handed := launcher.hand_over(task, run, pid)) is None:
            request.connection.close()
            return
        orders, locks = handed
        request.reply(orders, locks + [slot.descriptor for slot in self.scheduling.slots.get(task.serial, [])])
        launcher.leases.pop(task.serial).close()

    def _call(self, request: Request) -> None:
        try:
            request.connection.sendall(b"+")
        except OSError:
            request.connection.close()
            return

        def begin() -> str | None:
            result = self._operate(request)
            # Even a ready answer waits for the round, so that `status` right afterwards shows its effect.
            self.waiting.append((request, result if callable(result) else lambda: result))
            return None

        self._answer(request, begin)

    def _operate(self, request: Request) -> str | Later:
        call = json.loads(request.body)
        name = call["operation"]
        if name == "ping":
            return ""
        if started_by_worker(self.ctx.repo, request.peer_pid):
            self.store.log("refused", f"a worker asked for `{name}`")
            raise DevspaceError(f"Only a person may `{name}`, not a worker.", "To ask, run: devspace blocked REASON")
        if name not in _GROUP_OF:
            raise DevspaceError(f"The running supervisor does not know `{name}`.", "Run: devspace stop")
        # Anything started now would be left without a supervisor.
        if name != "stop" and self.store.note("stopped"):
            raise DevspaceError("The supervisor is being stopped.", "Try again in a moment.", Exit.FAILED)
        caller = Caller(Repo(Path(call["checkout"]), self.ctx.repo.common, call["subfolder"]), call["environment"])
        operations = _GROUP_OF[name](self.ctx, self.ledgers, self.workers, self.station, caller)
        self.ctx.refresh_configs()
        result: str | Later = getattr(operations, name)(**call["arguments"])
        return result

    def _answer(self, request: Request, produce: Callable[[], str | None]) -> bool:
        """Whether the request has now been answered."""
        try:
            if (result := produce()) is None:
                return False
            answer: dict[str, object] = {"result": result}
        except DevspaceError as error:
            answer = {"error": error.message, "hint": error.hint, "status": error.status}
        except Exception as error:
            log.exception("an operation failed")
            self.store.reload()
            hint = f"The details are in {self.ctx.repo.state_dir / 'supervisor.log'}"
            answer = {"error": f"The supervisor could not do that: {error}", "hint": hint, "status": Exit.FAILED}
        request.reply(json.dumps(answer).encode())
        return True
