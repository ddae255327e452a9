"""Carries out one request, through the same operations as the screen and `exec`."""

import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slack_sdk import WebClient

from devspace.supervisor.api.agents import Event
from devspace.supervisor.api.basics import mask, plural
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.config import load_config, require_ready
from devspace.supervisor.api.jobs import Job, Outcome, new_worker, planner, run_job, store_image, threads
from devspace.supervisor.api.overview import read_overview, reading
from devspace.supervisor.api.repository import Repo, private_dir
from devspace.supervisor.api.spend import sprint_totals
from devspace.supervisor.api.tasks import ENDED, Action, Cause, State, Task, available_actions
from devspace.tui.slack import api, wording
from devspace.tui.slack.markup import escape
from devspace.tui.slack.outbox import Button, Outbox
from devspace.tui.slack.state import Thread, UserRequest

_PLAN = re.compile(r"plan\b:?\s+(.+)", re.IGNORECASE | re.DOTALL)
_RECAP = 4000
_OPERATIONS = ("approve", "reject", "resume", "retry_failed", "start")


@dataclass
class Reply:
    """A request's last message. With no sections there is none."""

    sections: list[str] = field(default_factory=list)
    buttons: Sequence[Button] = ()
    ending: str = "Done"
    changes: dict[str, Any] = field(default_factory=dict)
    """To the thread's record, stored together with the message."""


def again(request: UserRequest, label: str) -> Button:
    return Button(label, request.action, request.arguments | {"again": True})


def reply_name(request: UserRequest) -> str:
    return f"{request.id}/reply"


@dataclass
class RequestHandler:
    repo: Repo
    slack: WebClient
    outbox: Outbox
    thread: Thread
    request: UserRequest
    cancel: threading.Event
    progress: Callable[[str], None]

    def perform(self) -> Reply:
        """Raises DevspaceError with words for the person."""
        action, arguments = self.request.action, self.request.arguments
        if action in _OPERATIONS:
            operation = getattr(Client(self.repo), action)
            return Reply([escape(operation(*arguments["with"]))], changes={"following": True})
        own = {"message": self._message, "stop": self._stop, "run": self._run_plan, "discard": self._discard_plan}
        return own[action]()

    def _message(self) -> Reply:
        text, files = self.request.arguments["text"], self.request.arguments["files"]
        if not text and not files:
            return Reply([wording.HELP])
        text = text or "See the attached image."
        with tempfile.TemporaryDirectory(prefix="devspace-images-") as scratch:
            images = api.download(self.slack, files, Path(scratch))
            if open_tasks := self._open_tasks():
                return self._steer(text, images, open_tasks)
            if self.thread.draft:
                return self._plan(text, images)
            goal = _PLAN.fullmatch(text)
            return self._plan(goal[1], images) if goal else self._job(text, images)

    def _job(self, text: str, images: tuple[Path, ...]) -> Reply:
        prompt = f"Message: {text}" if text.startswith("/") else text  # A CLI would take it for its own command.
        if self.request.arguments.get("again"):
            prompt = f"You may have begun this before and been stopped. Carry on from where things stand.\n\n{text}"
        if sprint := read_overview(self.repo, recent=0, finished=False).sprints.get(self.thread.sprint):
            prompt = f"(This thread's sprint, {sprint.title}, landed on the branch {sprint.target}.)\n\n{prompt}"
        job = Job(prompt, thread=self.thread.job_thread, images=images, instructions=wording.INSTRUCTIONS)
        self.progress("starting")
        result = run_job(self.repo, load_config(self.repo.project), job, self._follower(), self.cancel)
        if result.ok and result.text.strip().endswith(wording.ASKS_FOR_PLAN) and not result.files:
            return self._plan(text, images)
        kept_in, result.text = None, mask(result.text)
        if len(result.text) > wording.LONGEST_ANSWER:
            kept_in = threads.folder_of(self.repo, result.thread).path / f"answer-{self.request.time:.0f}.txt"
            kept_in.write_text(result.text, errors="replace")
        capped = result.outcome in (Outcome.OUT_OF_BUDGET, Outcome.OUT_OF_TURNS)
        label = "Grant more and continue" if capped else "Try again" if result.outcome == Outcome.FAILED else "Continue"
        buttons = [] if result.ok else [again(self.request, label)]
        ending = "Done" if result.ok else result.outcome.capitalize()
        recap = f"Asked: {mask(text)[:_RECAP]}\nAnswered: {result.text[:_RECAP]}"
        return Reply(wording.job_report(result, kept_in), buttons, ending, {"recap": recap})

    def _follower(self) -> Callable[[Event], None]:
        shown = ""

        def follow(event: Event) -> None:
            nonlocal shown
            if (now := wording.activity(event)) and (shown, now) not in wording.KEPT_OVER:
                shown = now
                self.progress(now)

        return follow

    def _plan(self, text: str, images: tuple[Path, ...]) -> Reply:
        config = load_config(self.repo.project)
        self.progress("planning")
        if self.thread.draft:
            draft = planner.revise(self.repo, config, self._draft(), text, cancel=self.cancel, images=images)
        else:
            goal = f"{text}\n\nEarlier in the conversation:\n{self.thread.recap}" if self.thread.recap else text
            draft = planner.plan(self.repo, config, goal, cancel=self.cancel, images=images)
        with reading(self.repo) as db:
            spent = sprint_totals(db, draft.name)
        if self.thread.draft:
            self.outbox.withdraw(self.thread.draft["message"], "Replaced by the plan below.")
        shown = {"message": reply_name(self.request)}
        return Reply(
            wording.plan(draft, spent, config.budget.sprint_usd),
            [Button("Start", "run", shown), Button("Discard", "discard", shown)],
            "Planned",
            {"draft": {"name": draft.name, "goal": draft.goal, "text": draft.text, **shown}},
        )

    def _draft(self) -> planner.Draft:
        assert self.thread.draft
        name, goal, text = (self.thread.draft[key] for key in ("name", "goal", "text"))
        return planner.edited(load_config(self.repo.project), planner.Draft(name, goal, text, []), text)

    def _is_current_plan(self) -> bool:
        return bool(self.thread.draft and self.thread.draft["message"] == self.request.arguments["message"])

    def _run_plan(self) -> Reply:
        if not (self.thread.draft and self._is_current_plan()):
            return Reply(["That plan has been replaced or discarded, so it was not started."])
        require_ready(self.repo)
        if not (ledger := self.thread.draft.get("ledger")):
            # Noted first, so that a second try does not save and start a second sprint.
            ledger = str(planner.save(self.repo, self._draft()))
            self.outbox.state.change(self.thread.id, draft=self.thread.draft | {"ledger": ledger})
        said = Client(self.repo).run(Path(ledger))
        return Reply([escape(said)], changes={"draft": None, "sprint": Path(ledger).stem, "following": True})

    def _discard_plan(self) -> Reply:
        return Reply(changes={"draft": None} if self._is_current_plan() else {})

    def _open_tasks(self) -> list[Task]:
        tasks = read_overview(self.repo, recent=0).tasks if self.thread.sprint else []
        ours = [task for task in tasks if task.sprint == self.thread.sprint and task.state not in ENDED]
        return ours if any(task.state != State.BLOCKED for task in ours) else []

    def _steer(self, text: str, images: tuple[Path, ...], tasks: list[Task]) -> Reply:
        """To the task that it begins by naming, else to those that asked something, else to all that have work left."""
        first = re.split(r"[\s:,]", text, maxsplit=1)[0].casefold()
        chosen = (
            [task for task in tasks if task.id.casefold() == first]
            or [task for task in tasks if task.cause is Cause.QUESTION]
            or [task for task in tasks if not task.at_gate and Action.SEND in available_actions(task)]
        )
        if not chosen:
            return Reply(["All the work is at the gate. To send a task back, begin your reply with its id."])
        said = [Client(self.repo).send(task.key, text + self._hand_over(images, task)) for task in chosen]
        return Reply([escape(said[0] if len(said) == 1 else f"Passed on to {', '.join(task.id for task in chosen)}.")])

    def _hand_over(self, images: tuple[Path, ...], task: Task) -> str:
        """A message carries only text, so it names copies in the worker's folder, which go when that is cleaned."""
        if not images:
            return ""
        private_dir(self.repo.data_dir)
        folder = private_dir(Path((task.worker or new_worker(self.repo, task)).folder)) / "images"
        copies = [store_image(image.read_bytes(), image.name, private_dir(folder)) for image in images]
        return "\n".join(["\n", wording.SEE_IMAGES, *map(str, copies)])

    def _stop(self) -> Reply:
        """By now the job that ran has been cancelled, and what waited has been dropped."""
        said = []
        if self._open_tasks():
            said.append(Client(self.repo).pause(self.thread.sprint))
        if dropped := self.request.arguments.get("dropped"):
            said.append(f"Dropped {plural(dropped, 'request')} that had not begun.")
        if not said and not self.request.arguments.get("cancelled"):
            said.append("Nothing is running in this thread.")
        return Reply([escape(" ".join(said))] if said else [])
