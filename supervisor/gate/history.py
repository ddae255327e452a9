"""What has landed, as the commits in the target's history record it.

A landing is made on the first-parent line, but a person's `git pull` or a shipment's merge can move it off that line.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from devspace.supervisor.config.schema import GateSettings
from devspace.supervisor.config.subjects import WIDTH, task_subject
from devspace.supervisor.core import transitions
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task, listed_as
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import printable, short

TRAILER = "Devspace-Task:"
_EDITION = "Devspace-Edition:"
_BATCHED = "Devspace-Batched: true"
_MERGED = "Devspace-Merged:"
# A hook may add trailers after ours. A squash quotes them among other messages, indented or with a browser's line ends.
_TRAILERS = re.compile(rf"(?m)^(?P<quoted> *){TRAILER} (?P<key>[^\r\n]+)\r?\n *{_EDITION} (?P<edition>\w+)\r?$")
REVERT_TRAILER = "Devspace-Revert:"
_REVERT = re.compile(rf"(?m)^ *{REVERT_TRAILER} (?P<key>[^\r\n]+) (?P<edition>\w+) (?P<landing>\w+)\r?$")
_GIT_REVERT = "This reverts commit "
_OPEN_POINTS = "\n\nOpen points:\n"
_INDENT = "  "
_MESSAGES = ("rev-list", "--no-commit-header", "--encoding=UTF-8", "--format=%x00%H%n%B")


@dataclass(frozen=True, slots=True)
class Landing:
    commit: str
    """Empty if it is known only from a squash, which holds other work too."""
    message: str = ""
    """Left in git by a `History`, which would otherwise grow by every worker's summary."""


Landings = dict[tuple[str, str], Landing]
"""By task id and edition."""


@dataclass(frozen=True)
class Revert:
    commit: str
    landing: str
    """The commit that it takes out."""


Reverts = dict[tuple[str, str], Revert]
_Fates = dict[tuple[str, str], Landing | Revert]


def landing_message(task: Task, gate: GateSettings) -> str:
    """Whatever an agent wrote is indented or bulleted, so that only devspace's own lines start at the margin."""
    spec, wrap = task.spec, _wrapped if gate.message else str
    message = task_subject(gate.message, task.group, task.id, spec.title, spec.category)
    if gate.message and "…" in message:
        message += "\n\n" + textwrap.fill(f"Task: {printable(spec.title)}", WIDTH)
    if summary := printable(task.summary).strip():
        message += "\n\n" + wrap(textwrap.indent(summary, _INDENT))
    if task.open_points:
        points = (f"- {' '.join(printable(point).split())}" for point in task.open_points)
        message += _OPEN_POINTS + wrap("\n".join(points))
    # People also find landings with `git log --grep`, which matches anywhere in a message.
    message = re.sub(r"(?i)(devspace)-(task|edition|batched|merged|revert)", r"\1 \2", mask(message))
    return f"{message}\n\n{TRAILER} {task.key}\n{_EDITION} {task.spec.edition}\n"


def _wrapped(text: str) -> str:
    """A project that has a rule for subjects usually has one for the length of lines."""
    lines = mask(text).split("\n")
    return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent=_INDENT, break_on_hyphens=False) for line in lines)


def in_batch(message: str) -> str:
    """Marks a landing that was checked only together with later ones, for `git bisect` to skip."""
    return message if _BATCHED in message else _TRAILERS.sub(rf"\g<0>\n{_BATCHED}", message, 1)


def with_merged(message: str, commit: str) -> str:
    """Records that a landing with one parent has merged this commit, so that its conflicts stay resolved."""
    return f"{message}{_MERGED} {commit}\n"


def merged_in(messages: str) -> list[str]:
    return re.findall(rf"(?m)^{_MERGED} ([0-9a-f]+)$", messages)


def landed_in(message: str) -> list[tuple[str, str]]:
    """SPRINT/ID and the edition of each task that a message lands, or quotes the landing of."""
    return [(found["key"], found["edition"]) for found in _TRAILERS.finditer(message)]


def record_landings(store: Store, git: Git, found: Sequence[tuple[Task, Landing, str]]) -> None:
    """Each with its reason. One call to git serves them all, as a new clone may find thousands."""
    unread = "".join(f"{landing.commit}\n" for _, landing, _ in found if landing.commit and not landing.message)
    log = unread and git.run(*_MESSAGES, "--no-walk", "--ignore-missing", "--stdin", stdin=unread)
    messages = _by_commit(log)
    for task, landing, reason in found:
        summary, open_points = report_in(landing.message or messages.get(landing.commit, ""))
        transitions.land(store, task, landing.commit, summary, open_points, reason)


def revert_trailer(key: str, edition: str, landing: str) -> str:
    return f"{REVERT_TRAILER} {key} {edition} {landing}"


def own_edition(message: str, key: str) -> str:
    """Empty unless the message is that of this task's landing, and of no other's."""
    named = list(_TRAILERS.finditer(message))
    is_own = len(named) == 1 and named[0]["key"] == key and not named[0]["quoted"] and not _REVERT.search(message)
    return named[0]["edition"] if is_own else ""


def reverted_in(message: str) -> list[tuple[str, str]]:
    return [(found["key"], found["edition"]) for found in _REVERT.finditer(message)]


def record_revert(store: Store, task: Task, revert: Revert, ticking: bool = False) -> None:
    """`ticking` says that its tick may be on its way into the ledger."""
    reason = f"reverted on {store.sprints[task.sprint].target} by {short(revert.commit)}"
    with store.transaction():
        store.set_note(f"revert of {task.serial}", revert.landing)
        transitions.revert(store, task, reason, ticked=task.spec.done or ticking)


def has_heard_of(store: Store, task: Task, revert: Revert) -> bool:
    """If so, and it is open, a person has retried it since."""
    return bool(store.note(f"revert of {task.serial}") == revert.landing)


def landings_and_reverts(repo: Repo, sprint: Sprint) -> tuple[Landings, Reverts]:
    tip = repo.git.resolve(f"refs/heads/{sprint.target}") or (sprint.shipped_as and repo.git.resolve(sprint.shipped_as))
    history = history_of(repo.git, sprint.name)
    return (history.at(tip), history.reverts_at(tip)) if tip else ({}, {})


class History:
    """One sprint's landings, reading only the commits that are new since the last look. Safe in any thread."""

    def __init__(self, git: Git, sprint: str) -> None:
        self.git = git
        self.sprint = listed_as(sprint)[0]
        self._known: dict[str, tuple[Landings, Reverts]] = {}
        """By tip, newest last. The one before is for a thread that read the branch just before the gate moved it."""

    def at(self, tip: str) -> Landings:
        """Those that stand: one that has been reverted is left out."""
        return self._at(tip)[0]

    def reverts_at(self, tip: str) -> Reverts:
        """Of the tasks that have not landed again since."""
        return self._at(tip)[1]

    def _at(self, tip: str) -> tuple[Landings, Reverts]:
        known = self._known
        if tip in known:
            return known[tip]
        last = next(reversed(known), "")
        since = last if last and self.git.is_ancestor(last, tip) else ""
        earlier = known[since][0] | known[since][1] if since else {}
        landings, reverts = _by_kind(earlier | _read(self.git, self.sprint, tip, since, earlier))
        self._remember(tip, landings, reverts)
        return landings, reverts

    def _remember(self, tip: str, landings: Landings, reverts: Reverts) -> None:
        self._known = dict([*self._known.items()][-1:]) | {tip: (landings, reverts)}

    def forget(self) -> None:
        """To free the memory. The next look reads it all again."""
        self._known = {}

    def extend(self, old: str, new: str, landed: Landings) -> None:
        """Take note of the gate's own move, which saves reading it back."""
        if known := self._known.get(old):
            landings, reverts = known
            self._remember(new, landings | landed, {key: one for key, one in reverts.items() if key not in landed})


@lru_cache(32)
def history_of(git: Git, sprint: str) -> History:
    return History(git, sprint)


def _by_kind(last: _Fates) -> tuple[Landings, Reverts]:
    landed = {key: one for key, one in last.items() if isinstance(one, Landing)}
    return landed, {key: one for key, one in last.items() if isinstance(one, Revert)}


def _read(git: Git, sprint: str, tip: str, known: str, earlier: _Fates) -> _Fates:
    """What last became of each task since the commit `known`, as of which `earlier` holds."""
    options = ("--date-order", "--reverse", "--fixed-strings")
    words = (f"--grep={text}" for text in (f"{TRAILER} {sprint}/", f"{REVERT_TRAILER} {sprint}/", _GIT_REVERT))
    log = git.run(*_MESSAGES, *options, *words, tip, *[f"^{known}"] * bool(known), "--")
    found: _Fates = {}
    for commit, message in _by_commit(log).items():
        named = landed_in(message)
        reverts = {(one["key"], one["edition"]): one["landing"] for one in _REVERT.finditer(message)}
        if not (named or reverts):
            found |= _undone_by_hand(git, tip, commit, message, earlier | found)
        for key, edition in (one for one in {*named, *reverts} if one[0].startswith(f"{sprint}/")):
            task = key.removeprefix(f"{sprint}/"), edition
            if own_edition(message, key):
                found[task] = Landing(commit)
            # A squash quotes its commits in either order, so only their number tells which came last.
            elif named.count((key, edition)) <= reverted_in(message).count((key, edition)):
                found[task] = Revert(commit, reverts[key, edition])
            elif not isinstance(found.get(task), Landing):
                found[task] = Landing("")
    return found


def _by_commit(log: str) -> dict[str, str]:
    return {commit: message for commit, _, message in (record.partition("\n") for record in log.split("\0")[1:])}


def _undone_by_hand(git: Git, tip: str, commit: str, message: str, fates: _Fates) -> _Fates:
    """A person's `git revert` takes a landing out, or puts back one that a revert took out."""
    undone = tuple(re.findall(rf"(?m)^{_GIT_REVERT}([0-9a-f]{{7,}})", message))
    hit = {task: fate for task, fate in fates.items() if fate.commit.startswith(undone)}
    if not hit or _is_a_workers(git, tip, commit):
        return {}
    return {
        task: Revert(commit, fate.commit) if isinstance(fate, Landing) else Landing(fate.landing)
        for task, fate in hit.items()
    }


def _is_a_workers(git: Git, tip: str, commit: str) -> bool:
    """Whether it came in with a landing, whose later commits may well have done the same work again."""
    options = ("--ancestry-path", "--topo-order", "--fixed-strings", f"--grep={TRAILER} ")
    later = git.run("rev-list", *options, tip, f"^{commit}", "--").split()
    return bool(later) and not git.is_ancestor(commit, f"{later[-1]}^")


def message_of(git: Git, commit: str) -> str:
    """Empty if this clone lacks the commit."""
    return git.attempt("log", "-1", "--no-show-signature", "--format=%B", commit, "--").out


def report_in(message: str) -> tuple[str, list[str]]:
    """The worker's summary and its open points."""
    text, _, points = message.partition(f"\n{TRAILER}")[0].partition(_OPEN_POINTS)
    lines = text.split("\n")[1:]
    summary = "\n".join(line.removeprefix(_INDENT) for line in lines if line[:1] in " \t").strip("\n")
    return summary, re.findall(r"(?m)^- (.*)", points.replace(f"\n{_INDENT}", " "))
