"""Has an agent split a goal into a ledger. The model proposes; code validates the answer and writes the text."""

import itertools
import os
import re
import textwrap
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.agents.registry import adapter_for, agent_names, require_installed
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import AD_HOC, Spec
from devspace.supervisor.ledger.line import format_task
from devspace.supervisor.ledger.markdown import parse_ledger
from devspace.supervisor.ledger.model import LedgerError
from devspace.supervisor.ledger.plans import require_known_agents
from devspace.supervisor.planning.answer import SCHEMA, SHAPE, Answer, Faults, read_answer
from devspace.supervisor.planning.rules import weaknesses, with_choices_kept, with_closing_review
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.preflight import require_commit
from devspace.supervisor.system.prompts import render
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import one_line, printable

ANSWERS = 3
LONGEST_GOAL = 200_000
_GOAL_IN_CONTEXT = 2000
_FAULTS_SENT = 20
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Draft:
    """A valid ledger that has not been saved."""

    name: str
    goal: str
    text: str
    tasks: list[Spec]
    warnings: tuple[str, ...] = ()


def plan(
    repo: Repo,
    config: Config,
    goal: str,
    name: str | None = None,
    on_progress: Progress = lambda _: None,
    cancel: threading.Event | None = None,
    images: tuple[Path, ...] = (),
) -> Draft:
    """`on_progress` gets one plain line at a time. Without a name, a free one is made from the goal."""
    goal = printable(goal).strip()
    if not goal:
        raise DevspaceError("The goal is empty.", 'Say what you want, as in: devspace plan "Add a cart"')
    if len(goal) > LONGEST_GOAL:
        hint = "Keep the long text in the repository, and name that file in a shorter goal."
        raise DevspaceError(f"The goal has more than {LONGEST_GOAL:,} characters.", hint)
    blank = Draft(_checked_name(repo, name) if name is not None else _name_for(repo, goal), goal, "", [])
    return _negotiate(repo, config, blank, _prompt(repo, config, goal), on_progress, cancel, images)


def revise(
    repo: Repo,
    config: Config,
    draft: Draft,
    comments: str,
    on_progress: Progress = lambda _: None,
    cancel: threading.Event | None = None,
    images: tuple[Path, ...] = (),
) -> Draft:
    request = f"## The plan so far\n{draft.text}\n## Change it as follows, and keep the rest and its ids\n{comments}"
    prompt = f"{_prompt(repo, config, draft.goal)}\n{request}\n"
    return _negotiate(repo, config, draft, prompt, on_progress, cancel, images)


def edited(config: Config, draft: Draft, text: str) -> Draft:
    """The draft with a person's own text. Raises DevspaceError if that is not a valid ledger."""
    path = Path(f"{draft.name}.md")
    ledger = parse_ledger(text, path)
    require_known_agents(path, ledger, agent_names(config))
    return replace(draft, text=text, tasks=ledger.tasks, warnings=())


def save(repo: Repo, draft: Draft) -> Path:
    """Never overwrites. If the name was taken meanwhile, the next free one is used: the plan has been paid for."""
    paths = _paths(repo, draft.name)
    while True:
        path = next(paths)
        path.parent.mkdir(exist_ok=True)
        try:
            with path.open("x", encoding="utf-8", newline="") as file:
                file.write(draft.text)
        except FileExistsError:
            continue
        return path


def _prompt(repo: Repo, config: Config, goal: str) -> str:
    return render("planner.md", repo.project, goal=goal, workers=config.workers, check=config.gate.check or "not set")


def _negotiate(
    repo: Repo,
    config: Config,
    start: Draft,
    request: str,
    on_progress: Progress,
    cancel: threading.Event | None,
    images: tuple[Path, ...],
) -> Draft:
    """Ask until the answer is valid. One that is valid but weak is sent back once, and kept if nothing better comes."""
    from devspace.supervisor.runs.job import Job, Outcome, run_job

    def report(event: Event) -> None:
        if event.kind in (Kind.WORKING, Kind.COMMAND_RUNNING) and event.text:
            on_progress(one_line(event.text))

    adapter = adapter_for(config.agent, config)
    require_commit(repo)
    require_installed(adapter, os.environ, repo.project)
    job = Job(f"{request}\n{SHAPE}", read_only=True, schema=SCHEMA, images=images, role="planner")
    job = replace(job, sprint=start.name, title=start.goal)
    usable, trouble = None, ""
    on_progress(f"{config.agent} is reading the repository")
    for number in range(1, ANSWERS + 1):
        result = run_job(repo, config, job, report, cancel)
        if result.outcome == Outcome.CANCELLED:
            raise DevspaceError("Planning was cancelled.", status=Exit.FAILED)
        if not result.ok:
            trouble = f"The planner stopped: {result.error}"
            break
        try:
            draft = _draft(start, read_answer(result.answer, result.text))
        except Faults as found:
            faults = list(found.args)
        else:
            if usable or not draft.warnings:
                return draft
            usable, faults = draft, list(draft.warnings)
        listed = "".join(f"\n- {fault}" for fault in faults[:_FAULTS_SENT])
        said = f"\nIts last message: {one_line(result.text, 500)}" if result.text and result.answer is None else ""
        trouble = f"The planner gave no valid plan in {ANSWERS} answers. In the last:{listed}{said}"
        if number < ANSWERS:
            on_progress(one_line(f"answer {number} of {ANSWERS} sent back: {' '.join(faults)}"))
        again = f"That answer was refused:{listed}\nGive the whole plan again, corrected.\n{SHAPE}"
        # A command agent has no conversation, so it is told everything again.
        prompt = again if adapter.has_hooks else f"{request}\n## Your earlier answer\n{result.text}\n\n{again}"
        job = replace(job, prompt=prompt, thread=result.thread, images=())
    if usable:
        return usable
    hint = "No ledger was written. Check the agent with `devspace doctor`, or try a more specific goal."
    raise DevspaceError(trouble, hint, Exit.FAILED)


def _draft(start: Draft, answer: Answer) -> Draft:
    tasks = with_closing_review(with_choices_kept(answer.tasks, start.tasks))
    # Every worker is given this text, so a long goal is left to the planner's summary. In a quote, nothing is a task.
    goal = start.goal if len(start.goal) <= _GOAL_IN_CONTEXT else one_line(start.goal, _GOAL_IN_CONTEXT)
    quoted = textwrap.indent("\n\n".join(filter(None, [f"Goal: {goal}", answer.context])), "> ", lambda _: True)
    text = f"# {answer.title or one_line(start.goal, 80)}\n\n{quoted}\n\n{''.join(map(format_task, tasks))}"
    try:
        written = parse_ledger(text, Path(start.name)).tasks
    except LedgerError as error:
        lines = text.split("\n")
        raise Faults(*(f"In `{lines[line - 1][:200]}`: {fault}" for line, fault in error.faults)) from None
    if changed := [task.id for task, read in zip(tasks, written, strict=False) if task != read]:
        raise Faults(
            f"{', '.join(changed)}: a ledger cannot hold this title, these files or this verify. Use plainer ones."
        )
    return Draft(start.name, start.goal, text, written, tuple(weaknesses(written)))


def _paths(repo: Repo, name: str) -> Iterator[Path]:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return (repo.project / "sprints" / f"{name}.md" for name in names if name != AD_HOC)


def _name_for(repo: Repo, goal: str) -> str:
    words = re.findall(r"[^\W_]+", goal.partition("\n")[0].lower())
    name = "-".join(words[:5])[:40].strip("-") or "sprint"
    return next(path.stem for path in _paths(repo, name) if not os.path.lexists(path))


def _checked_name(repo: Repo, name: str) -> str:
    name = name.removesuffix(".md")
    if not re.fullmatch(r"\w[\w .-]{0,59}", name) or name == AD_HOC:
        hint = (
            f"Use up to 60 letters, digits, dots and dashes, as in cart-v2. The name {AD_HOC} is reserved for `spawn`."
        )
        raise DevspaceError(f"{name!r} cannot be a sprint's name.", hint)
    if os.path.lexists(path := next(_paths(repo, name))):
        raise DevspaceError(f"{path} exists, and a ledger is never overwritten.", "Choose another name.")
    return name
