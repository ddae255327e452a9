"""Asks `gate.reviewer` for its opinion of submitted work. Each review is a job, run beside the merge queue."""

import copy
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from msgspec import structs

from devspace.supervisor.config.schema import KNOWN_AGENTS, Config
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Asking, AtGate, HeldUp, InReview
from devspace.supervisor.core.task import Finding, Opinion, Spec, Sprint, Task
from devspace.supervisor.spend import caps
from devspace.supervisor.spend.meter import Payer
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.prompts import json_in, render
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import one_line, sentence, short
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.instructions import criteria
from devspace.supervisor.workspaces.sandbox.variables import blanked_tokens
from devspace.supervisor.workspaces.trees import private_index

ROLE = "reviewer"
ANSWERS = 2
LONGEST_DIFF = 200_000
_MOST_PROBLEMS = 20
_AGENT_SETTINGS = {
    name.lower()
    for cli in KNOWN_AGENTS.values()
    for name in (".agents", cli.folder, *cli.instructions, *cli.personal, *cli.settings)
}

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["approve", "reject"]},
        "summary": {"type": "string"},
        "problems": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["verdict", "summary", "problems"],
    "additionalProperties": False,
}
SHAPE = """End with one JSON object, as structured output if you have a tool for that:
{"verdict": "approve or reject", "summary": "why, in a sentence", "problems": ["each thing that must be fixed"]}
An approval lists no problems."""


def read_verdict(structured: object, text: str) -> Opinion:
    """Raises ValueError, with the fault as a sentence."""
    answers = [structured] if structured is not None else json_in(text)
    verdicts = [answer for answer in answers if isinstance(answer, dict) and "verdict" in answer]
    # A verdict that is only quoted, perhaps from the diff, must not count.
    if not verdicts or (structured is None and not text.rstrip("` \t\r\n").endswith("}")):
        raise ValueError("The answer does not end with a JSON object that has a verdict.")
    if any(other != verdicts[0] for other in verdicts):
        raise ValueError("The answer holds more than one verdict.")
    verdict, summary, problems = verdicts[0]["verdict"], verdicts[0].get("summary", ""), verdicts[0].get("problems", [])
    if verdict not in ("approve", "reject"):
        raise ValueError('The verdict must be "approve" or "reject".')
    if not (isinstance(problems, list) and all(isinstance(part, str) for part in (summary, *problems))):
        raise ValueError("The summary must be a string, and the problems a list of strings.")
    problems = [line for problem in problems if (line := one_line(problem, 1000))][:_MOST_PROBLEMS]
    if verdict == "approve" and problems:
        raise ValueError("An approval cannot list problems.")
    if verdict == "reject" and not problems:
        raise ValueError("A rejection must list its problems.")
    finding = Finding.REJECTED if problems else Finding.APPROVED
    return Opinion(finding, one_line(summary.strip() or " ".join(problems), 400), problems)


class _Cancel(threading.Event):
    """Also set once the supervisor is ending, when no round runs that could set it."""

    def __init__(self, stopping: threading.Event) -> None:
        super().__init__()
        self._stopping = stopping

    def is_set(self) -> bool:
        return super().is_set() or self._stopping.is_set()


@dataclass
class _Review:
    """All that one review needs, copied so that a thread can use it."""

    repo: Repo
    config: Config
    environment: dict[str, str]
    sprint: Sprint
    spec: Spec
    commit: str
    to_merge: str
    subject: str
    payer: Payer
    cap: caps.Cap
    cancel: _Cancel
    from_github: bool
    withdrawn: bool = False
    wants_room: bool = False

    def run(self, wake: Callable[[], None]) -> Opinion:
        from devspace.supervisor.agents.events import Event
        from devspace.supervisor.runs.job import FOR_ROOM, Job, Outcome, run_job

        def note(event: Event) -> None:
            if self.wants_room != (event.text == FOR_ROOM):
                self.wants_room = not self.wants_room
                wake()

        git = self.repo.git
        base = git.run("merge-base", self.to_merge or f"refs/heads/{self.sprint.target}", self.commit)
        diff = _diff(git, base, self.commit)
        if not diff and (self.spec.external or self.spec.only_reads):
            return Opinion(Finding.NOT_NEEDED, "there is no diff")
        request = self._request(diff)
        job = Job(
            f"{request}\n{SHAPE}",
            agent=self.payer.agent,
            # The same name after a crash, so that what the ended run had spent is still counted.
            thread=f"review-{self.payer.serial}-{short(self.commit)}-{self.payer.agent}",
            read_only=True,
            schema=SCHEMA,
            timeout=self.config.gate.timeout,
            role=ROLE,
            sprint=self.sprint.name,
            title=f"{self.spec.id} {self.spec.title}",
            commit=_as_reviewed(git, base, self.commit),
            environment=self.environment | (blanked_tokens(self.environment) if self.from_github else {}),
            account=(self.payer, self.cap),
            from_github=self.from_github,
        )
        for _ in range(ANSWERS):
            result = run_job(self.repo, structs.replace(self.config, copy=()), job, note, self.cancel)
            trouble = result.error
            if result.outcome in (Outcome.OUT_OF_BUDGET, Outcome.OUT_OF_TURNS):
                return Opinion(Finding.CAPPED, trouble)
            if result.outcome in (Outcome.CANCELLED, Outcome.TIMED_OUT):
                break
            if result.ok:
                try:
                    return read_verdict(result.answer, result.text)
                except ValueError as fault:
                    trouble = str(fault)
                    job = replace(job, prompt=f"{request}\nYour last answer was refused. {fault}\n{SHAPE}")
        return Opinion(Finding.NO_VERDICT, one_line(trouble, 400))

    def _request(self, diff: str) -> str:
        context = self.sprint.context and f"\n## The sprint\n{self.sprint.context}\n"
        diff = diff or "The work changes nothing. Approve it only if the project meets the criteria as it is."
        return render("task-review.md", self.sprint.project, context=context, criteria=criteria(self.spec), diff=diff)


def _diff(git: Git, base: str, commit: str) -> str:
    """The names of all files come first, so that a long diff hides none."""
    show = partial(git.run, "diff-tree", "-r", "--find-renames", "--ignore-submodules=none", base, commit)
    if not (names := show("--name-status")):
        return ""
    patch = show("--patch")
    cut = "\n\nThe diff is cut short here. Read the rest of its files yourself." * (len(patch) > LONGEST_DIFF)
    return f"{names[:LONGEST_DIFF]}\n\n{patch[:LONGEST_DIFF]}{cut}".encode(errors="replace").decode()


def _steers_an_agent(path: str) -> bool:
    # Also a variant of an instruction file, such as GEMINI.local.md.
    return not _AGENT_SETTINGS.isdisjoint(re.sub(r"\.\w+\.md$", ".md", path.lower()).split("/"))


def _as_reviewed(git: Git, base: str, commit: str) -> str:
    """The work without its commit messages, and with the files that steer an agent as they were before it."""
    changes = git.paths("diff-tree", "-r", "-z", "--no-renames", base, commit)
    before = [(change[1:].split(), path) for change, path in zip(changes[::2], changes[1::2], strict=True)]
    entries = "".join(f"{was[0]} {was[2]}\t{path}\0" for was, path in before if _steers_an_agent(path))
    with private_index(git) as index:
        index.run("read-tree", commit)
        index.run("update-index", "-z", "--index-info", stdin=entries)
        return git.commit_tree(index.tree(), [base], "The work under review\n")


class Reviews:
    """A task stays at the gate while it is reviewed, but out of the line. Only finished opinions are stored."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._running: dict[int, _Review] = {}

    def is_under_way(self, task: Task) -> bool:
        return task.serial in self._running

    def reconcile(self, submitted: list[Task]) -> None:
        for serial, review in self._running.items():
            if not self._is_wanted(self.ctx.store.tasks[serial], review):
                review.withdrawn = True
                review.cancel.set()
            elif review.wants_room:
                self._free_homes()
        for task in submitted:
            if isinstance(task.status, InReview) and task.opinion and task.opinion.finding is Finding.CAPPED:
                self._ask_again_if_funded(task)

    def start(self, task: Task) -> None:
        ctx, config = self.ctx, self.ctx.config(task.sprint)
        if isinstance(task.status, HeldUp):
            transitions.rejoin_line(ctx.store, task, "")
        ctx.store.save(task)
        if not config.gate.reviewer:
            return
        review = self._running[task.serial] = _Review(
            ctx.repo_of(task.sprint),
            config,
            ctx.environment(task.sprint),
            copy.copy(ctx.store.sprints[task.sprint]),
            task.spec,
            task.submitted,
            task.to_merge,
            task.under_review,
            Payer(task.group, task.id, task.serial, ROLE, config.gate.reviewer, task.begun.run.attempt),
            caps.task_cap(task, config),
            _Cancel(ctx.stopping),
            task.from_github,
        )
        finish = partial(self._finish, task.serial)
        ctx.background(
            (ROLE, task.serial),
            lambda: review.run(ctx.post),
            finish,
            lambda error: finish(Opinion(Finding.NO_VERDICT, sentence(error))),
        )

    def _is_wanted(self, task: Task, review: _Review) -> bool:
        same = (task.under_review, self.ctx.config(task.sprint).gate.reviewer) == (review.subject, review.payer.agent)
        return same and isinstance(task.status, AtGate)

    def _finish(self, serial: int, opinion: Opinion) -> None:
        store, review = self.ctx.store, self._running.pop(serial)
        task = store.tasks[serial]
        # A verdict has been paid for, and holds if the task comes back with the same commit.
        if opinion.is_final or not (review.withdrawn or self.ctx.stopping.is_set()):
            task.opinions[review.subject] = opinion
            with store.transaction():
                store.save(task)
                store.log(ROLE, opinion.sentence, task)
        caps.warn(store, task, self.ctx.config(task.sprint))

    def _ask_again_if_funded(self, task: Task) -> None:
        store = self.ctx.store
        moving = task.wanted or not store.sprints[task.sprint].paused
        if moving and not caps.over_cap(store, task, self.ctx.config(task.sprint)):
            del task.opinions[task.under_review]
            transitions.rejoin_line(store, task, "its cap was raised")

    def _free_homes(self) -> None:
        """Idle workers may hold every home, the one that awaits the verdict among them. They can be resumed."""
        for task in self.ctx.store.tasks.active():
            if not (task.is_live and task.keeps_agent and task.begun.conversation.home):
                continue
            if task.at_gate or (isinstance(task.status, Asking) and task.begun.run.idle):
                task.begun.run.end()
                self.ctx.store.save(task)
