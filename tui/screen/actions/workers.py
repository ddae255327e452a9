"""Acting on one task."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from devspace.supervisor.api.basics import DevspaceError, plural
from devspace.supervisor.api.panes import Tmux
from devspace.supervisor.api.tasks import Action, Cause, RunningJob, State, Task, available_actions
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.comments import Comments, as_message
from devspace.tui.screen.sources.pages import Page, read_diff
from devspace.tui.screen.views.details import evidence_lines, outcome_lines, spec_lines
from devspace.tui.screen.views.text import clip, line, prose
from devspace.tui.screen.widgets.dialogs import CANCEL, Choice, Dialog, yes


class WorkerActions(Actions):
    unsent: tuple[str, str] = ("", "")
    """Text that was refused, and what it was for. It is offered again, so that nobody types it twice."""

    def _draft(self, purpose: str) -> str:
        return self.unsent[1] if self.unsent[0] == purpose else ""

    def _submit(self, purpose: str, text: str, doing: str, job: Callable[[], str], then: Callable[[str], None]) -> None:
        def accepted(answer: str) -> None:
            self.unsent = ("", "")
            then(answer)

        self.unsent = (purpose, text)
        self.app.work(doing, job, accepted, must_finish=True)

    async def spawn(self, model: str | None = None) -> None:
        from devspace.supervisor.api.agents import agent_names
        from devspace.tui.screen.widgets.compose import Compose

        config, chosen = self.board.config, self.dashboard.selected
        ready = chosen if isinstance(chosen, Task) and Action.START in available_actions(chosen) else None
        body = f"It gets its own branch, made from your current one{f', and uses {model}' if model else ''}."
        body += f"\nOr leave this empty to start {ready.id} now: {clip(ready.spec.title, 60)}" if ready else ""
        agents = list(dict.fromkeys([config.agent, *agent_names(config)]))
        dialog = Compose("Spawn a worker: what should it do?", body, "spawn", self._draft("spawn"), agents)

        def answered(text: str) -> None:
            if text or not ready:
                job = partial(self.client.spawn, text, dialog.agents[0], model)
                self._submit("spawn", text, "Spawning", job, self._spawned)
            else:
                self.app.work(f"Starting {ready.id}", partial(self.client.start_task, ready.key))

        await self.app.ask(dialog, answered)

    async def add_task(self) -> None:
        name = self.sprint.name

        def answered(text: str) -> None:
            self._submit(name, text, "Adding", partial(self.client.add_task, name, text), self._spawned)

        body = f"It starts now, from {self.sprint.target}, and is shipped with the rest."
        await self.ask_text(f"Add a task to {name}: what should it do?", body, "add", answered, self._draft(name))

    def _spawned(self, key: str) -> None:
        self.dashboard.reveal(key)
        self.dashboard.say(f"Spawned {key}. {self.key('attach')} attaches to it, and Ctrl-q comes back.")

    async def spawn_with_model(self) -> None:
        body = "Give the name that the agent's own --model option takes."
        await self.ask_text("Which model?", body, "next", lambda name: self.spawn(name or None), lines=False)

    def start_task(self) -> None:
        self.app.work(f"Starting {self.task.id}", partial(self.client.start_task, self.task.key))

    def attach(self) -> None:
        if isinstance(item := self.dashboard.selected, Path):
            self.app.work(f"Loading {item.name}", partial(self.client.load, item))
        elif isinstance(item, Task) and item.worker:
            self.app.lend_terminal(partial(Tmux(self.app.repo.tmux_socket).attach, item.worker.pane))
            self.dashboard.look_again(item)

    async def message(self) -> None:
        task = self.task
        body = (
            task.reason
            if task.cause == Cause.QUESTION
            else "If the worker has a dialog open, the message waits until you answer that."
        )
        if task.state is State.LANDED:
            body = "It has landed, so this starts a follow-up that sees its work."

        def answered(text: str) -> None:
            self._submit(task.key, text, "Sending", partial(self.client.send, task.key, text), self.dashboard.say)

        await self.ask_text(f"Message to {task.id}: {task.spec.title}", body, "send", answered, self._draft(task.key))

    async def approve(self) -> None:
        task, board, sprint = self.task, self.board, self.sprint
        review = task.cause == Cause.REVIEW

        def read(width: int) -> Page:
            if not review:
                return Page(spec_lines(task.spec, width, sprint.context))
            lead = [*evidence_lines(task, width), *outcome_lines(task, width), line()]
            if unsent := len(Comments(self.app.repo, task).read()):
                lead[:0] = prose(f"You have not sent {plural(unsent, 'comment')} on its lines.", width, "warn")
            return read_diff(self.app.repo, task, board, width).after(lead)

        async def answered(answer: str) -> None:
            if answer == "yes":
                self.app.work(f"Approving {task.id}", partial(self.client.approve, task.key, task.digest(sprint)))
            elif answer == "comment":
                await self._comment(task)
            else:
                await self._reject(task)

        title = f"Review {task.id}: {task.spec.title}" if review else f"Approve one run of the external task {task.id}?"
        refusal = Choice(("x",), "send back" if review else "reject", "reject")
        choices = [yes("approve"), refusal, *[Choice(("c", "C"), "comment", "comment")] * review, CANCEL]
        await self.app.ask(Dialog(title, read, choices, large=review), answered)

    async def comment(self) -> None:
        await self._comment(self.task)

    async def _comment(self, task: Task) -> None:
        from devspace.tui.screen.widgets.line_comments import LineComments

        def send(_: str) -> None:
            # It may have moved on while the person was reading.
            now = next((one for one in self.board.overview.tasks if one.serial == task.serial), task)
            deliver = self.client.reject if now.cause == Cause.REVIEW else self.client.send
            self.app.work("Sending", partial(self._with_line_comments, deliver, task, ""), must_finish=True)

        diff, comments = partial(read_diff, self.app.repo, task, self.board), Comments(self.app.repo, task)
        verb = "send back" if task.cause == Cause.REVIEW else "send"
        await self.app.ask(LineComments(f"Comment on {task.id}: {task.spec.title}", diff, comments, verb), send)

    def _with_line_comments(self, deliver: Callable[[str, str], str], task: Task, text: str) -> str:
        comments = Comments(self.app.repo, task)
        typed = comments.read()
        try:
            answer = deliver(task.key, "\n\n".join(filter(None, (text, as_message(typed)))))
        except DevspaceError as error:
            raise DevspaceError(f"{error} Your comments are kept.") from None
        comments.forget(typed)
        return answer

    async def reject(self) -> None:
        await self._reject(self.task)

    async def _reject(self, task: Task) -> None:
        if task.cause != Cause.REVIEW:
            body = f"{task.spec.title}\nIt will not run, nor will what depends on it."
            await self.confirm(f"Reject {task.id}?", body, "reject", "Rejecting", partial(self.client.reject, task.key))
            return

        def answered(text: str) -> None:
            job = partial(self._with_line_comments, self.client.reject, task, text)
            self._submit(task.key, text, "Sending back", job, self.dashboard.say)

        title = f"Send {task.id} back: what should change?"
        on_lines = len(Comments(self.app.repo, task).read())
        body = f"Its worker gets your comments{f', with the {on_lines} on its lines' if on_lines else ''}."
        await self.ask_text(title, body, "send back", answered, self._draft(task.key))

    async def allow(self) -> None:
        task = self.task

        def answered(text: str) -> None:
            def widen() -> str:
                try:
                    paths = shlex.split(text)
                except ValueError as error:
                    raise DevspaceError(f"The paths cannot be read: {error}.", "Write them as in a shell.") from None
                return self.client.allow(task.key, paths)

            self._submit(f"scope of {task.key}", text, f"Widening {task.id}", widen, self.dashboard.say)

        if task.outside_scope:
            answered("")
            return
        body = f"It may change {', '.join(task.spec.files)}. Type files, folders or patterns, with spaces between."
        draft = self._draft(f"scope of {task.key}")
        await self.ask_text(f"What else may {task.id} change?", body, "allow", answered, draft, lines=False)

    async def resume(self) -> None:
        task = self.task
        if Action.GRANT in available_actions(task).suggested:
            body = f"{task.reason}\nType dollars (5) or turns (50 turns), or nothing to grant its full budget again."
            await self.ask_text(f"Grant {task.id} more?", body, "resume", partial(self._grant, task), lines=False)
        else:
            self.app.work(f"Resuming {task.id}", partial(self.client.resume, task.key))

    carry_on = resume

    def _grant(self, task: Task, text: str) -> None:
        amount, in_turns, _ = text.lower().removeprefix("$").partition("t")
        try:
            turns, usd = (int(amount), None) if in_turns else (None, float(amount) if text else None)
        except ValueError:
            raise DevspaceError(f"{clip(text, 40)!r} is not an amount.", "Type, for example, 5 or 50 turns.") from None
        self.app.work(f"Resuming {task.id}", partial(self.client.resume, task.key, usd, turns))

    async def retry(self) -> None:
        task = self.task
        body = f"{task.spec.title}\nIts work is saved to a git ref first. A new worker then begins from the target."
        job = partial(self.client.retry, task.key)
        await self.confirm(f"Start {task.id} afresh?", body, "retry", f"Retrying {task.id}", job)

    async def kill(self) -> None:
        if isinstance(run := self.dashboard.selected, RunningJob):
            body, stop = f"{run.title}\nIts work so far is kept.", partial(self.client.kill, run.name)
            await self.confirm(f"Stop the {run.role} {run.name}?", body, "stop", f"Stopping {run.name}", stop)
            return
        task = self.task
        saved = "It has no work to save. It will not run, nor will what depends on it."
        if task.worker:
            saved = (
                "Its commits, edits and new files are saved to a git ref first, and its ignored files are kept. "
                f"Its processes then end. Restore ({self.key('restore')}) brings the work back."
            )
        job = partial(self.client.kill, task.key)
        await self.confirm(f"Kill {task.id}: {task.spec.title}?", saved, "kill", f"Saving and killing {task.id}", job)

    def restore(self) -> None:
        self.app.work(f"Restoring {self.task.id}", partial(self.client.restore, self.task.key))

    def editor(self) -> None:
        if isinstance(item := self.dashboard.selected, Path):
            self.edit(item)
        else:
            self.edit(self._worktree())
            self.dashboard.look_again(self.task)

    def shell(self) -> None:
        before = f"The worktree of {self.task.id}. To go back to devspace, type: exit"
        self.run_in_terminal([os.environ.get("SHELL") or "sh"], self._worktree(), before)
        self.dashboard.look_again(self.task)

    def _worktree(self) -> Path:
        assert self.task.worker
        return self.task.worker.files.worktree
