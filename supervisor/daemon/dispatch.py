"""Answers what arrives on the socket: a person's operation, an agent's hook, a runner asking for its invocation."""

import contextlib
import json
import socket
from collections.abc import Coroutine
from pathlib import Path

from devspace.supervisor.daemon.operations.base import Caller
from devspace.supervisor.daemon.operations.issues import IssueOperations
from devspace.supervisor.daemon.operations.sprints import SprintOperations
from devspace.supervisor.daemon.operations.tasks import TaskOperations
from devspace.supervisor.daemon.operations.undo import UndoOperations
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.runs.server import Request
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduling import Scheduling
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.processes import started_by_worker
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.context import Context, log, next_round
from devspace.supervisor.workers.hooks import live_task
from devspace.supervisor.workers.lifecycle import Workers

_GROUPS = (IssueOperations, SprintOperations, TaskOperations, UndoOperations)
_GROUP_OF = {name: group for group in _GROUPS for name in vars(group) if name[0] != "_"}


class Dispatch:
    def __init__(self, ctx: Context, ledgers: Ledgers, scheduling: Scheduling, workers: Workers, gate: Gate) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.scheduling = scheduling
        self.workers = workers
        self.gate = gate
        self.waiting: list[tuple[Request, Coroutine[None, None, str]]] = []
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
        self.waiting = [one for one in self.waiting if not self._advance(*one)]
        if not self.waiting:
            self.ctx.forget_finished()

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

        # Begun at once, so that the round that follows acts on it.
        if not self._advance(request, operation := self._operate(request)):
            self.waiting.append((request, operation))

    async def _operate(self, request: Request) -> str:
        call = json.loads(request.body)
        name = call["operation"]
        if name == "ping":
            return ""
        if started_by_worker(self.ctx.repo, request.peer_pid):
            self.store.log("refused", f"a worker asked for `{name}`")
            raise DevspaceError(f"Only a person may `{name}`, not a worker.", "To ask, run: devspace blocked REASON")
        if name not in _GROUP_OF:
            raise DevspaceError(f"The running supervisor does not know `{name}`.", "Run: devspace stop")
        caller = Caller(Repo(Path(call["checkout"]), self.ctx.repo.common, call["subfolder"]), call["environment"])
        operations = _GROUP_OF[name](self.ctx, self.ledgers, self.workers, self.gate, caller)
        result = await operations.perform(name, **call["arguments"])
        if not self.ctx.stopping.is_set():
            # So that `status` right afterwards shows its effect.
            self.ctx.post()
            await next_round()
        return result

    def _advance(self, request: Request, operation: Coroutine[None, None, str]) -> bool:
        """Whether the request has now been answered."""
        try:
            operation.send(None)
            return False
        except StopIteration as end:
            answer = {"result": end.value}
        except DevspaceError as error:
            answer = {"error": error.message, "hint": error.hint, "status": error.status}
        except Exception as error:
            log.exception("an operation failed")
            self.store.reload()
            hint = f"The details are in {self.ctx.repo.state_dir / 'supervisor.log'}"
            answer = {"error": f"The supervisor could not do that: {error}", "hint": hint, "status": Exit.FAILED}
        request.reply(json.dumps(answer).encode())
        return True
