"""What happens to a task whose agent exited, could not start, or got an error from its provider."""

import time
from pathlib import Path

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.events import Event, Why
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Asking
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.worker import Exited
from devspace.supervisor.spend.totals import task_totals
from devspace.supervisor.system.preflight import disk_is_full
from devspace.supervisor.system.text import one_line, printable
from devspace.supervisor.workers.agents import running_adapter
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.sandbox.hints import with_advice

RESTARTS = 5
_STEADY_AFTER = 600
_LONGEST_LIMIT_WAIT = 900
_PASSES_BY_ITSELF = {Why.LIMIT: "the provider's limit was reached", Why.OUTAGE: "the network or the provider is down"}
_NEEDS_A_PERSON = {Why.AUTH: ("not logged in", "log in"), Why.BILLING: ("out of credit", "add credit to its account")}


def after_exit(ctx: Context, task: Task, exited: Exited, screen: str) -> None:
    """A run of a task that is at work has ended by itself. `screen` is its pane as it left it."""
    store, worker, status = ctx.store, task.begun, exited.status
    has_hooks = running_adapter(ctx, task).has_hooks
    if not worker.files.worktree.is_dir():
        worker.report = None
        restart(ctx, task, "the worktree was deleted")
    elif worker.is_done and (has_hooks or not status):
        return
    elif worker.question or (isinstance(task.status, Asking) and not status):
        transitions.ask(store, task, worker.question or task.reason)
    elif status is None:
        restart(ctx, task, f"the {exited.step} was killed, or its pane vanished")
    elif status:
        worker.report = None
        last_words = one_line(" / ".join(worded_lines(screen)[-3:]), 300)
        what = f"the {exited.step} exited with status {status}{last_words and f': {last_words}'}"
        what = with_advice(
            what, worker.files, "\n".join(worded_lines(screen)[-20:]), running_adapter(ctx, task).variables
        )
        if (has_hooks and exited.step == "agent") or disk_is_full(ctx.repo):
            restart(ctx, task, what)
        else:
            transitions.fail(store, task, what)
    else:
        transitions.ask(store, task, "the agent was closed before it finished; resume it, or kill it")


def worded_lines(screen: str) -> list[str]:
    """For quoting a pane, to explain a status. No status is decided by the words on a screen."""
    worded = (line.strip(" │") for line in printable(screen).split("\n") if any(map(str.isalnum, line)))
    return [line for line in worded if not line.startswith("Pane is dead")]


def restart(ctx: Context, task: Task, what: str) -> None:
    """Go on in the same worktree and conversation, after a growing pause, a bounded number of times."""
    worker, setbacks = task.begun, task.begun.setbacks
    if disk_is_full(ctx.repo):
        transitions.requeue(ctx.store, task, f"{what}, on a full disk")
        return
    if worker.run.launched_at and time.time() - worker.run.launched_at > _STEADY_AFTER:
        setbacks.crashes = 0
    setbacks.crashes += 1
    if setbacks.crashes > RESTARTS:
        transitions.fail(ctx.store, task, f"{what}; gave up after {RESTARTS} restarts")
        return
    if not worker.run.heard_from and not worker.conversation.briefed:
        try_another_home(ctx, task)
        # The conversation that a follow-up took over may have been deleted, which some CLIs only tell by exiting.
        if task.follows and setbacks.crashes > 1:
            worker.conversation.forget()
    not_before = time.time() + 2 ** (setbacks.crashes - 2)
    transitions.requeue(ctx.store, task, f"{what}; restart {setbacks.crashes} of {RESTARTS}", not_before)


def try_another_home(ctx: Context, task: Task) -> bool:
    """Only for a conversation that has not got anywhere yet: one that has can never move."""
    conversation, bad_homes = task.begun.conversation, task.begun.setbacks.bad_homes
    if not conversation.home or not homes.untried(running_adapter(ctx, task), [*bad_homes, conversation.home]):
        return False
    bad_homes.append(conversation.home)
    conversation.forget()
    return True


def after_failure(ctx: Context, task: Task, event: Event) -> None:
    """A turn has ended in an error."""
    what = one_line(event.text, 200)
    if cause := _PASSES_BY_ITSELF.get(event.why):
        _wait_out(ctx, task, cause, what, event.resets_at)
    elif event.why not in _NEEDS_A_PERSON:
        restart(ctx, task, f"the agent failed: {what}")
    elif event.why is Why.AUTH and _login_was_renewed(ctx, task):
        restart(ctx, task, "its login was renewed outside its sandbox")
    else:
        cause, remedy = _NEEDS_A_PERSON[event.why]
        if not task_totals(ctx.store.db, task.serial).turns and try_another_home(ctx, task):
            transitions.requeue(ctx.store, task, f"{cause}; trying another home. {what}")
        else:
            transitions.ask(ctx.store, task, f"the agent is {cause}; {remedy}, then resume it. {what}")


def _login_was_renewed(ctx: Context, task: Task) -> bool:
    """A sandbox goes on showing the file that it began with, even once another has taken its place."""
    worker, home = task.begun, task.begun.conversation.home
    files = running_adapter(ctx, task).credential_files(Path(home) if home else None, ctx.environment(task.sprint))
    return worker.confined and any(file.exists() and file.stat().st_mtime > worker.run.launched_at for file in files)


def _wait_out(ctx: Context, task: Task, cause: str, what: str, resets_at: float | None) -> None:
    setbacks, now = task.begun.setbacks, time.time()
    back_off = min(10 * 2**setbacks.rate_limits, _LONGEST_LIMIT_WAIT)
    until = resets_at + 1 if resets_at and resets_at > now else now + back_off
    setbacks.rate_limits += 1
    shown = time.strftime("%a %H:%M:%S", time.localtime(until))
    transitions.meet_rate_limit(ctx.store, task, f"{cause}; resumes {shown}. {what}", until)
