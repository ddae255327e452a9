"""Takes each Slack thread's requests in order, one at a time. Different threads run side by side."""

import logging
import threading
import time
from dataclasses import dataclass, field, replace

from slack_sdk import WebClient

from devspace.supervisor.api.basics import DevspaceError, duration
from devspace.supervisor.api.repository import Repo
from devspace.tui.slack.actions import Reply, RequestHandler, again, reply_name
from devspace.tui.slack.intake import Users
from devspace.tui.slack.markup import escape
from devspace.tui.slack.outbox import Outbox
from devspace.tui.slack.state import UserRequest

INTERRUPTED = "devspace was stopped before this was finished. Any work so far is kept."
log = logging.getLogger("devspace.slack")


@dataclass
class _Running:
    request: UserRequest
    worker: threading.Thread | None = None
    cancel: threading.Event = field(default_factory=threading.Event)


class Dispatcher:
    def __init__(self, repo: Repo, slack: WebClient, outbox: Outbox, users: Users) -> None:
        self.repo, self.slack, self.outbox, self.state, self.users = repo, slack, outbox, outbox.state, users
        self._running: dict[str, _Running] = {}
        """By thread. Guarded by the state's transaction."""
        self._leaving = False

    def recover(self) -> None:
        """What was running when the last process died is not run again unasked: it may have done its work."""
        for request in self.state.requests("running"):
            if request.action == "stop":
                self.state.move(request, "waiting")
            else:
                self._conclude(request, Reply([INTERRUPTED], [again(request, "Continue")]), "Interrupted.")

    def interrupt(self, request: UserRequest) -> None:
        """The part of a "stop" that cannot wait for its turn."""
        with self.state.transaction():
            waiting = self.state.requests("waiting", request.thread)
            dropped = [other for other in waiting if other.time < request.time and other.action != "stop"]
            for other in dropped:
                self._drop(other)
            running = self._running.get(request.thread)
            if cancelled := bool(running and running.request.time < request.time):
                self._running[request.thread].cancel.set()
            self.state.amend(replace(request, arguments={"dropped": len(dropped), "cancelled": cancelled}))

    def start_what_is_next(self) -> None:
        with self.state.transaction():
            for request in self.state.requests("waiting"):
                if request.thread not in self._running:
                    self.state.move(request, "running")
                    running = self._running[request.thread] = _Running(request)
                    running.worker = threading.Thread(target=self._work, args=(running,), daemon=True)
                    running.worker.start()

    def shut_down(self) -> None:
        """Cancel the jobs, and wait until their work is saved."""
        with self.state.transaction():
            self._leaving = True
            running = list(self._running.values())
        for one in running:
            one.cancel.set()
        for worker in filter(None, (one.worker for one in running)):
            worker.join()

    def _drop(self, request: UserRequest) -> None:
        if request.action == "message":
            self.state.finish(request)
        else:
            # Its button is gone, so there must be a way to press it again.
            self._conclude(
                request, Reply(["That request was cancelled by `stop` before it began."], [again(request, "Do it")]), ""
            )

    def _work(self, running: _Running) -> None:
        request, began = running.request, time.monotonic()
        try:
            reply = self._perform(request, running.cancel)
            if self._leaving and reply.ending == "Cancelled":
                reply.sections.insert(0, INTERRUPTED)
            self._conclude(request, reply, f"{reply.ending} after {duration(time.monotonic() - began)}.")
        finally:
            with self.state.transaction():
                del self._running[request.thread]

    def _perform(self, request: UserRequest, cancel: threading.Event) -> Reply:
        def progress(text: str) -> None:
            self.outbox.show(request.thread, f"{request.id}/progress", f"Working: {escape(text)}")

        thread = self.state.thread(request.thread)
        assert thread
        try:
            if request.user not in self.users:
                raise DevspaceError("The person who asked for this is no longer listed in [chat] users.")
            return RequestHandler(self.repo, self.slack, self.outbox, thread, request, cancel, progress).perform()
        except Exception as error:
            if not isinstance(error, DevspaceError):
                log.exception("A request in %s failed", request.thread)
            ending = "Cancelled" if cancel.is_set() else "Failed"
            return Reply([escape(str(error) or repr(error))], [again(request, "Try again")], ending)

    def _conclude(self, request: UserRequest, reply: Reply, last_progress: str) -> None:
        """All at once, so that a crash can neither lose the reply nor repeat the request."""
        with self.state.transaction():
            if self.outbox.content(progress := f"{request.id}/progress"):
                self.outbox.show(request.thread, progress, last_progress)
            if reply.sections:
                self.outbox.post(request.thread, reply_name(request), reply.sections, reply.buttons)
            self.state.change(request.thread, **reply.changes)
            self.state.finish(request)
