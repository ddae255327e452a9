"""Asks the `commit-msg` hook about a landing's subject as the work begins, and finds one that it takes."""

from devspace.supervisor.config.subjects import USUAL_TEMPLATES, task_subject
from devspace.supervisor.core.status import NOT_BEGUN
from devspace.supervisor.core.store import SUBJECT_NOTICE
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.commit_hook import CommitHook, MessageRefused, hook_folder, settings_in
from devspace.supervisor.gate.history import TRAILER
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.system.repo import file_stamp
from devspace.supervisor.workers.context import Context


def refusal_of_subject(hook: CommitHook, at: str, sprint: str, task: str) -> Obstacle | None:
    """Its hint has the line to add to devspace.toml, if the hook takes one of the usual subjects."""

    def refusal(template: str | None) -> MessageRefused | None:
        subject = task_subject(template, sprint, task, "Add an example")
        try:
            hook.passed(f"{subject}\n\n{TRAILER} {sprint}/{task}\n", at)
        except MessageRefused as refused:
            return refused
        return None

    if not (refused := refusal(hook.setting.config.gate.message)) or refused.verdict.hung:
        return refused
    taken = next((template for template in USUAL_TEMPLATES if not refusal(template)), None)
    hint = f'Under [gate] in devspace.toml, set: message = "{taken}"' if taken else refused.hint
    return Obstacle(refused.message, hint)


class SubjectCheck:
    """For a sprint with no `gate.message`. Made on the store's thread."""

    def __init__(self, ctx: Context, sprint: Sprint, task: Task) -> None:
        self.ctx, self.sprint, self.task = ctx, sprint, task.id
        self._note = f"subject taken {task.id.partition('-')[0]}"
        self._hook = ""

    async def is_needed(self) -> bool:
        """Not without a hook, nor with one that has taken such a subject before."""
        self._hook = await self.ctx.in_thread(self._stamp_of_hook)
        return bool(self._hook) and self._hook != self.ctx.store.note(self._note, "")

    def _stamp_of_hook(self) -> str:
        repo = self.ctx.repo
        folder = hook_folder(repo, settings_in(repo.git))
        return f"{folder} {file_stamp(folder / 'commit-msg')}" if folder else ""

    def record(self, refusal: Obstacle | None) -> None:
        store = self.ctx.store
        text = f"Finished work will wait at the gate. {refusal.message} {refusal.hint}" if refusal else ""
        store.set_notice(SUBJECT_NOTICE, text, self.sprint.name)
        store.set_note(self._note, "" if refusal else self._hook)


def withdraw_if_past(ctx: Context) -> None:
    """Once `gate.message` is set, or the work has reached the gate, which then speaks for itself."""
    if SUBJECT_NOTICE in ctx.store.notices():
        coming = {task.sprint for task in ctx.store.tasks.in_memory() if task.at_work or task.state in NOT_BEGUN}
        if all(ctx.config(sprint).gate.message for sprint in coming):
            ctx.store.set_notice(SUBJECT_NOTICE, "")
