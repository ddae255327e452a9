"""The step that gives each confined worker a socket of its own, on which it can speak only as itself."""

from functools import partial

from devspace.supervisor.core.task import Task
from devspace.supervisor.runs.server import Request, Server
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workers.hooks import Hooks


class WorkerSockets:
    def __init__(self, ctx: Context, hooks: Hooks) -> None:
        self.ctx = ctx
        self.hooks = hooks
        self.servers: dict[int, Server] = {}

    def reconcile(self) -> None:
        wanted = {task.serial: task for task in self.ctx.store.tasks.active() if task.is_live and task.confined}
        for serial in self.servers.keys() - wanted.keys():
            self.servers.pop(serial).close()
        for task in wanted.values():
            # Its folder appears while the launch is prepared, and a round follows that.
            if task.begun.files.socket.parent.is_dir():
                self._server(task).listen()

    def close(self) -> None:
        while self.servers:
            self.servers.popitem()[1].close()

    def _server(self, task: Task) -> Server:
        if task.serial not in self.servers:
            path = task.begun.files.socket
            self.servers[task.serial] = Server(lambda: path, partial(self._handle, task.serial))
        return self.servers[task.serial]

    def _handle(self, serial: int, request: Request) -> None:
        """In the connection's thread. The serial that a hook gives for itself is passed over."""
        try:
            match request.header:
                case ["hook", _, run, name] if not self.ctx.stopping.is_set():
                    self.hooks.answer(request, serial, int(run), name)
                case _:
                    self.ctx.post()
                    request.drop()
        except Exception:
            log.exception("a worker's request failed")
            request.drop()
