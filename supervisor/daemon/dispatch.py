"""Answers what arrives on the socket: a person's operation, an agent's hook, a runner asking for its orders."""

import contextlib
import json
import socket
from collections.abc import Callable
from pathlib import Path

from devspace.supervisor.daemon.operations.base import Caller, Later
from devspace.supervisor.daemon.operations.sprints import SprintOperations
from devspace.supervisor.daemon.operations.tasks import TaskOperations
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.runs.server import Request
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduling import Scheduling
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.processes import started_by_worker
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workers.hooks import live_task
from devspace.supervisor.workers.lifecycle import Workers

_GROUP_OF = {name: group for group in (SprintOperations, TaskOperations) for name in vars(group) if name[0] != "_"}


class Dispatch:
    def __init__(self, ctx: Context, ledgers: Ledgers, scheduling: Scheduling, workers: Workers, gate: Gate) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.scheduling = scheduling
        self.workers = workers
        self.gate = gate
        self.waiting: list[tuple[Request, Later]] = []
        self.watchers: dict[socket.socket, bool] = {}
        """Clients that are told of each change, and whether each keeps the supervisor alive."""

    def handle(self, request: Request) -> None:
        """In the connection's thread."""
        try:
            match request.header:
                case ["hook", serial, run, name] if not self.ctx.stopping.is_set():
                    self.workers.hooks.answer(request, int(serial), int(run), name)
                case _:
                    self.ctx.call(lambda: self._take(request))
        except Exception:
            log.exception("a request failed")
            request.drop()

    def answer_waiting(self) -> None:
        self.waiting = [(request, later) for request, later in self.waiting if not self._answer(request, later)]

    def announce(self, trouble: str) -> None:
        for connection in list(self.watchers):
            try:
                connection.send(f"{trouble}\n".encode())
            except BlockingIOError:
                continue  # suspended, with news enough waiting
            except OSError:
                del self.watchers[connection]
                connection.close()

    def _take(self, request: Request) -> None:
        self.ctx.post()
        # Whoever gets no answer from a supervisor that is ending asks the next one.
        match [] if self.ctx.stopping.is_set() else request.header:
            case ["call"]:
                self._call(request)
            case ["launch", serial, run, pid] if task := live_task(self.ctx, int(serial), int(run)):
                slots = [slot.descriptor for slot in self.scheduling.slots.get(task.serial, [])]
                self.workers.launcher.hand_over(task, request, int(pid), slots)
            case ["watch", keep_alive]:
                request.connection.setblocking(False)
                self.watchers[request.connection] = keep_alive == "1"
                with contextlib.suppress(OSError):
                    request.connection.send(b"\n")
            case _:
                request.drop()

    def _call(self, request: Request) -> None:
        try:
            request.connection.sendall(b"+")
        except OSError:
            request.drop()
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
        if name not in ("stop", "kill") and self.store.note("stopped"):
            raise DevspaceError("The supervisor is being stopped.", "Try again in a moment.", Exit.FAILED)
        caller = Caller(Repo(Path(call["checkout"]), self.ctx.repo.common, call["subfolder"]), call["environment"])
        operations = _GROUP_OF[name](self.ctx, self.ledgers, self.workers, self.gate, caller)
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
