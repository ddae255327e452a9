"""`devspace status` and `devspace log`."""

import time
from operator import attrgetter

import click

from devspace.supervisor.api.basics import listing, one_line
from devspace.supervisor.api.overview import Overview, read_overview, reading
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.spend import Totals, spent_dollars
from devspace.supervisor.api.tasks import (
    AD_HOC,
    ENDED,
    Action,
    LogEntry,
    RunningJob,
    Sprint,
    State,
    Store,
    Task,
    available_actions,
    pull_request_line,
    read_log,
)
from devspace.tui.cli.arguments import COUNT, command, json_option, refuse_job, task_argument
from devspace.tui.cli.output import print_json, say, table
from devspace.tui.wording import after_state, short_commits, watch_text

_COMMANDS = {Action.GRANT: "resume"}
_MOST_STEPS = 10


@command()
@json_option
def status(as_json: bool) -> None:
    repo = Repo.find()
    overview = read_overview(repo, recent=0)
    if as_json:
        print_json(_as_json(repo, overview))
    elif overview.tasks or overview.jobs:
        _print_tasks(overview)
    else:
        advice = "No tasks yet. Start with `devspace run LEDGER`, `spawn TEXT` or `plan GOAL`."
        say("\n".join([*_github_lines(overview), *overview.notices, advice]))


def _print_tasks(overview: Overview) -> None:
    name = attrgetter("key" if len({sprint.group for sprint in overview.sprints.values()}) > 1 else "id")
    rows = [
        (
            name(task),
            task.state,
            one_line(task.spec.title, 40),
            _cost(overview.spend.get(task.serial)),
            _confined(_note(task, overview), task.is_live and task.confined),
        )
        for task in overview.tasks
    ]
    rows += [
        (
            job.name,
            State.RUNNING,
            one_line(job.title, 40),
            _cost(overview.job_spend[job.name]),
            _confined(f"a {job.role}", job.confined),
        )
        for job in overview.jobs
    ]
    say(table(("TASK", "STATE", "TITLE", "SPEND", "NOTE"), rows, right=["SPEND"]))
    gate = overview.gate
    doing = f"{gate.step} ({listing(gate.batch)})" if gate.batch else gate.step
    lines = [f"Gate: {doing if overview.supervisor else 'idle'}; check: {gate.check}. {gate.last}".strip()]
    if not overview.supervisor and any(task.state in (State.RUNNING, State.LANDING) for task in overview.tasks):
        lines.append(
            "The supervisor is not running, so agents are waiting. To carry on, run `devspace` or `devspace run`."
        )
    lines += _github_lines(overview) + overview.notices + next_steps(overview.tasks) + _ready_to_ship(overview)
    say("\n" + "\n".join(lines))


def _github_lines(overview: Overview) -> list[str]:
    pulls = [(sprint, sprint.pull_request) for sprint in overview.sprints.values() if sprint.pull_request]
    # Those that have ended would pile up. The report and the JSON keep them.
    ended = [sprint for sprint, pull in pulls if pull.tidied][-_MOST_STEPS:]
    lines = [f"Pull request of {pull_request_line(one)}" for one, pull in pulls if not pull.tidied or one in ended]
    if watch := overview.watch:
        lines.append(watch_text(overview))
        lines += [f"{name} is skipped: {why}" for name, why in list(watch.passed_over.items())[:_MOST_STEPS]]
    if not overview.supervisor and (watch or any(pull.is_followed for _, pull in pulls)):
        lines.append("The supervisor is not running, so GitHub is not being polled. To carry on, run: devspace")
    return lines


def _ready_to_ship(overview: Overview) -> list[str]:
    def waits(sprint: Sprint) -> bool:
        delivered = sprint.shipped_as or sprint.pull_request or sprint.issue or sprint.source in (None, sprint.target)
        return sprint.name != AD_HOC and sprint.is_spawned and sprint.settled and not delivered

    ids = [
        task.id
        for task in overview.tasks
        if task.landed_as and not task.follows and waits(overview.sprints[task.sprint])
    ]
    return [f"Not shipped yet: {listing(ids, _MOST_STEPS)}. To ship one, run: devspace ship {ids[0]}"] if ids else []


def _cost(totals: Totals | None) -> str:
    return "" if totals is None else spent_dollars(totals)


def _confined(note: str, confined: bool) -> str:
    return f"{note} (confined)".lstrip() if confined else note


def _note(task: Task, overview: Overview) -> str:
    sprint = overview.sprints[task.sprint]
    shipped = f"shipped to {sprint.source}" if task.landed_as and sprint.is_history else ""
    clashes = (
        f" (would conflict with {', '.join(task.conflicts)})" if task.conflicts and task.state not in ENDED else ""
    )
    flags = f"flagged: {', '.join(task.flags)}" if task.evidence and task.flags else ""
    return "; ".join(filter(None, (flags, shipped or after_state(task.state, task.reason) or task.activity))) + clashes


def next_steps(tasks: list[Task]) -> list[str]:
    steps = [f"{task.id} needs you: {_ways_on(task)}" for task in tasks if task.needs_person]
    return steps[:_MOST_STEPS] + ([f"...and {len(steps) - _MOST_STEPS} more"] if len(steps) > _MOST_STEPS else [])


def _ways_on(task: Task) -> str:
    ways: list[str] = []
    for action, meaning in available_actions(task).suggested.items():
        command = _COMMANDS.get(action, action)
        words = command if ways else f"devspace {command} {task.key}" + " TEXT" * (action is Action.SEND)
        ways.append(words if meaning == command else f"{words} ({meaning})")
    return ", or ".join(ways) or task.reason


def _as_json(repo: Repo, overview: Overview) -> dict[str, object]:
    supervisor = overview.supervisor and {"pid": overview.supervisor, "tmux_socket": str(repo.tmux_socket)}
    return {
        "supervisor": supervisor,
        "tasks": [_task_json(task, overview) for task in overview.tasks],
        "gate": vars(overview.gate),
        "sprints": _sprints_json(overview),
        "jobs": [_job_json(job, overview.job_spend[job.name]) for job in overview.jobs],
        "notices": overview.notices,
        "pull_requests": [found for sprint in overview.sprints.values() if (found := _pull_request_json(sprint))],
        "watch": _watch_json(overview),
    }


def _pull_request_json(sprint: Sprint) -> dict[str, object] | None:
    if not (pull := sprint.pull_request):
        return None
    states = {"state": pull.state, "ci": pull.ci, "review": pull.review, "merge": pull.merge}
    known = {"number": pull.number, "url": pull.url, "closes": pull.closes, "trouble": pull.trouble}
    return {"sprint": sprint.name, **states} | {name: value or None for name, value in known.items()}


def _watch_json(overview: Overview) -> dict[str, object] | None:
    if not (watch := overview.watch):
        return None
    facts = {name: getattr(watch, name) for name in ("label", "daily_usd", "waiting", "passed_over")}
    return {"repository": watch.tracker.repository.full_name, "spent_usd": overview.watch_spend.counted_usd, **facts}


def _sprints_json(overview: Overview) -> list[dict[str, object]]:
    """Spawned tasks share one entry, with the newest one's target."""
    sprints = overview.sprints
    newest = {sprint.group: sprint for sprint in sprints.values() if not sprint.abandoned}
    newest |= {task.group: sprints[task.sprint] for task in overview.tasks}
    running = {sprint.group for sprint in sprints.values() if sprint.active}
    return [
        {"name": name, "ledger": sprint.ledger, "target": sprint.target, "running": name in running}
        for name, sprint in newest.items()
    ]


def _spend_json(totals: Totals) -> dict[str, object]:
    return {name: getattr(totals, name) for name in ("input", "output", "cache_read", "cache_write", "turns", "usd")}


def _job_json(job: RunningJob, totals: Totals) -> dict[str, object]:
    facts = {"name": job.name, "role": job.role, "agent": job.agent, "title": job.title, "sprint": job.sprint or None}
    return facts | {"started_at": job.started_at, "confined": job.confined, "spend": _spend_json(totals)}


def _task_json(task: Task, overview: Overview) -> dict[str, object]:
    worker, sprint, totals = task.worker, overview.sprints[task.sprint], overview.spend.get(task.serial)
    return {
        "sprint": task.group,
        "id": task.id,
        "title": task.spec.title,
        "state": task.state,
        "reason": task.reason,
        "branch": worker and worker.branch,
        "target": sprint.target,
        "source": sprint.source,
        "issue": sprint.issue and sprint.issue.number,
        "pull_request": _pull_request_json(sprint),
        "follows": task.follows or None,
        "worktree": str(worker.files.worktree) if worker and worker.workspace else None,
        "spend": totals and _spend_json(totals),
        "cause": task.cause or None,
        "activity": task.activity,
        "agent": (worker and worker.conversation.agent) or task.spec.agent,
        "flags": task.flags,
        "confined": task.confined,
        "evidence": [
            {"stage": found.stage, "text": found.text, "flag": found.flag, "details": found.details}
            for found in task.evidence
        ],
        "attempts": task.attempts,
        "summary": task.summary,
        "open_points": task.open_points,
        "conflicts": task.conflicts,
        "landed_as": task.landed_as or None,
        "saved_ref": task.saved_ref or None,
        "machine": task.machine or None,
    }


@command()
@task_argument(required=False)
@click.option("-n", "--last", metavar="N", type=COUNT, help="only the newest N entries")
@json_option
def log(task: str | None, last: int | None, as_json: bool) -> None:
    with reading(Repo.find()) as db:
        if task:
            refuse_job(db, task)
        entries = read_log(db, task=Store(db).find(task) if task else None, last=last or -1)
    if as_json:
        print_json(entries)
    else:
        say("\n".join(log_line(entry, in_full=True) for entry in entries) or "Nothing has happened yet.")


def log_line(entry: LogEntry, in_full: bool = False) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S" if in_full else "%H:%M:%S", time.localtime(entry.time))
    who = f"{entry.sprint}/{entry.task}" if in_full and entry.task else entry.task
    text = entry.text if in_full else short_commits(entry.text)
    return " ".join(filter(None, (when, who, f"{entry.kind}:" if text else entry.kind, after_state(entry.kind, text))))
