"""Finds live workers whose changes would conflict, uncommitted edits included, and tells both once."""

import contextlib
import itertools
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from devspace.supervisor.core import messages
from devspace.supervisor.core.status import UNDER_WAY, State
from devspace.supervisor.core.task import Task
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workspaces.merging import merge
from devspace.supervisor.workspaces.preview import ScratchGit, Watch, preview
from devspace.supervisor.workspaces.worktree import has_files

SHORTEST_PAUSE = 1.0
QUIET_PAUSE = 5.0
SCAN_SHARE = 0.002
"""Of one core, for looking at all the files of workers when there is no sign that any has changed."""
BUSY_SHARE = 0.15
"""Of the time, at most, while files keep changing."""
BURST = 5.0
"""Seconds of work that may come at once, before BUSY_SHARE asks for a pause."""
MERGES_PER_ROUND = 50

SURVEY = "early warning"
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
Pair = tuple[int, int]


@dataclass(frozen=True)
class Subject:
    folder: WorkerFolder
    base: str
    target: str
    union: tuple[str, ...]
    progress_at: float


@dataclass(frozen=True)
class Work:
    git: ScratchGit
    commit: str
    base: str
    """The newest commit of the target that it holds."""
    changes: dict[str, str]
    """For each changed path, its old and new content."""


class EarlyWarning:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._survey = Survey(ctx.repo)
        self._due = 0.0

    def reconcile(self) -> None:
        if self.ctx.busy(SURVEY) or time.monotonic() < self._due or self.ctx.stopping.is_set():
            return
        live = self._live()
        if len(live) < 2:
            self._survey = Survey(self.ctx.repo)
            self._report({})
            return
        sprints = {task.sprint for task in live.values()}
        unions = {name: self.ctx.config(name).gate.union for name in sprints}
        subjects = {
            serial: Subject(
                task.begun.files,
                task.workspace.base,
                self.ctx.store.sprints[task.sprint].target,
                unions[task.sprint],
                task.begun.run.progress_at,
            )
            for serial, task in live.items()
            if task.workspace
        }
        self.ctx.background(SURVEY, lambda: self._survey.run(subjects), self._surveyed, self._failed, quiet=True)

    def _live(self) -> dict[int, Task]:
        return {
            task.serial: task
            for task in self.ctx.store.tasks.active()
            if task.workspace and task.workspace.base and (task.state in UNDER_WAY or task.state == State.READY)
        }

    def _surveyed(self, found: dict[Pair, list[str]]) -> None:
        self._due = time.monotonic() + self._survey.pause
        if not self._survey.pause:
            self.ctx.wake_in(0)
        self._report(found)

    def _failed(self, error: Exception) -> None:
        self._due = time.monotonic() + 60
        log.warning("Could not look for conflicts: %s", error)

    def _report(self, found: dict[Pair, list[str]]) -> None:
        store, live = self.ctx.store, self._live()
        found = {pair: files for pair, files in found.items() if all(serial in live for serial in pair)}
        conflicts: dict[int, dict[str, list[str]]] = defaultdict(dict)
        for pair, files in found.items():
            for one, other in (pair, pair[::-1]):
                conflicts[one][_name(live[other], live[one])] = files
        outdated = [task for task in store.tasks.active() if task.conflicts != conflicts.get(task.serial, {})]
        if not outdated:
            return
        with store.transaction():
            for task in outdated:
                assert task.workspace
                task.workspace.conflicts = conflicts.get(task.serial, {})
                store.save(task)
            told = {(one, other) for one, other in store.note(SURVEY, [])}
            for one, other in found.keys() - told:
                self._tell(live[one], live[other], found[one, other])
                self._tell(live[other], live[one], found[one, other])
            pending = (pair for pair in told | found.keys() if all(store.tasks[s].state != State.LANDED for s in pair))
            store.set_note(SURVEY, sorted(map(list, pending)))

    def _tell(self, task: Task, other: Task, files: list[str]) -> None:
        name = _name(other, task)
        listed = ", ".join(files[:10]) + (f" and {len(files) - 10} more" if len(files) > 10 else "")
        self.ctx.store.log("conflict", f"would conflict with {name} in {listed}", task)
        text = (
            f"Early warning: your changes would conflict with those of {name} ({other.spec.title}) in {listed}. "
            "Go on with your task, and keep your edits there small. Whichever lands second resolves the conflict; "
            "`devspace sync` merges in what has landed."
        )
        messages.tell(self.ctx.store, task, text, wakes=False)


def _name(task: Task, seen_from: Task) -> str:
    return task.id if task.group == seen_from.group else task.key


@dataclass
class _Seen:
    """Of one worker."""

    watch: Watch
    due: float = 0
    looked_at: float = 0
    """The time of day of the last look at all its files."""
    touched: set[str] = field(default_factory=set)
    """The paths that it has changed, and perhaps a few more."""
    work: Work | None = None
    """Costly, so read only for workers that have touched the same path."""
    written_since: set[str] = field(default_factory=set)
    """The files written since `work` was read, and the folders that they are in."""

    @classmethod
    def nothing(cls, subject: Subject) -> "_Seen":
        return cls(Watch(subject.folder.worktree, listens=True))

    def start_afresh(self) -> None:
        """The worktree is being removed, or a file went while git read it."""
        self.watch = Watch(self.watch.worktree, listens=True)

    def knows(self, path: str) -> bool:
        """Whether `work` has it as it is now."""
        return bool(self.work) and path not in self.written_since


class Survey:
    """Remembers what it saw, so that a round in which no file changed starts no process. For one thread at a time."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.pause = 0.0
        """How long to rest after the last round."""
        self._scan_cost = 0.0
        self._paid_until = 0.0
        """When the time spent so far will have come down to BUSY_SHARE."""
        self._seen: dict[int, _Seen] = {}
        self._verdicts: dict[Pair, tuple[object, list[str]]] = {}
        self._settled = False

    def run(self, subjects: dict[int, Subject]) -> dict[Pair, list[str]]:
        began, once = time.monotonic(), 0.0
        self._settled &= self._seen.keys() <= subjects.keys()
        self._seen = {serial: self._seen.get(serial) or _Seen.nothing(one) for serial, one in subjects.items()}
        for serial, subject in subjects.items():
            seen = self._seen[serial]
            may_have_changed = (
                not self._hear(seen) if seen.watch.is_listening else subject.progress_at >= seen.looked_at
            )
            if may_have_changed or began >= seen.due:
                now, clock, begun = time.time(), time.monotonic(), bool(seen.touched)
                changed = self._look(seen, subject)
                first_edit = not begun and bool(seen.touched)
                # One edit does not show that a worker is busy, and looking twice at a hundred new ones is dear.
                is_busy = changed and not first_edit and not seen.watch.is_listening
                # Pausing after a worker's first look and first edit would only put off those of the next workers.
                if first_edit or not seen.looked_at:
                    once += time.monotonic() - clock
                rest = max(QUIET_PAUSE, self._scan_cost * len(subjects) / SCAN_SHARE)
                seen.due = clock + (SHORTEST_PAUSE if is_busy else rest)
                seen.looked_at = now
        if not self._settled:
            self._compare(subjects)
        ended = time.monotonic()
        self._paid_until = max(self._paid_until, began) + (ended - began - once) / BUSY_SHARE
        self.pause = max(self._paid_until - ended - BURST / BUSY_SHARE, 0 if once else SHORTEST_PAUSE)
        return {pair: files for pair, (_, files) in self._verdicts.items() if files}

    def _hear(self, seen: _Seen) -> bool:
        """Whether that has told all there is to know."""
        try:
            written = seen.watch.heard()
        except GitError:
            seen.start_afresh()
            return False
        if written:
            seen.touched |= written
            seen.written_since |= written.union(*map(_folders_of, written))
            self._settled = False
        return written is not None

    def _look(self, seen: _Seen, subject: Subject) -> bool:
        """Whether the worker's files have changed."""
        try:
            cpu = time.thread_time()
            changed = has_files(subject.folder) and seen.watch.changed()
            self._scan_cost = time.thread_time() - cpu
            if not changed:
                return False
            seen.touched = _touched_paths(subject)
        except (GitError, OSError):
            seen.start_afresh()
            return False
        seen.work, self._settled = None, False
        return True

    def _read_shared(self, subjects: dict[int, Subject]) -> dict[int, Work]:
        shared = _shared_paths({serial: seen.touched for serial, seen in self._seen.items()})
        outdated = {one for pair, paths in shared.items() for one in pair if not all(map(self._seen[one].knows, paths))}
        for serial in outdated:
            seen = self._seen[serial]
            seen.work, seen.written_since = None, set()
            try:
                if has_files(subjects[serial].folder):
                    seen.work = _read_work(self.repo, subjects[serial], seen.touched)
            except (GitError, OSError):
                seen.start_afresh()
        return {serial: seen.work for serial, seen in self._seen.items() if seen.work}

    def _compare(self, subjects: dict[int, Subject]) -> None:
        works = self._read_shared(subjects)
        earlier, self._verdicts, merges = self._verdicts, {}, 0
        for pair, paths in _shared_paths({serial: work.changes for serial, work in works.items()}).items():
            one, other = (works[serial] for serial in pair)
            union = subjects[pair[0]].union
            inputs = (union, [(path, one.changes.get(path), other.changes.get(path)) for path in paths])
            self._verdicts[pair] = earlier.get(pair, (None, []))
            if self._verdicts[pair][0] != inputs and (merges := merges + 1) <= MERGES_PER_ROUND:
                with contextlib.suppress(GitError):  # unrelated histories cannot be merged at all
                    self._verdicts[pair] = inputs, self._conflicts(one, other, paths, union)
        self._settled = merges <= MERGES_PER_ROUND

    def _conflicts(self, one: Work, other: Work, shared: list[str], union: tuple[str, ...]) -> list[str]:
        git = ScratchGit.over(self.repo.root, *one.git.stores, other.git.stores[0])
        excused: set[str] = set()
        if one.base != other.base:
            # A conflict with something that has landed meanwhile is not one between these two.
            for work, base in ((one, other.base), (other, one.base)):
                excused.update(merge(git, work.commit, base, union).conflicts)
        conflicts = merge(git, one.commit, other.commit, union).conflicts
        # git moves a file that is in a folder's way to PATH~COMMIT.
        named = {re.sub(r"~[0-9a-f]{40,}$", "", path) for path in conflicts} - excused
        # Two renames of one file conflict under its new names too.
        return sorted(named.intersection(shared) or named & (one.changes.keys() | other.changes.keys()))


def _shared_paths(changed: Mapping[int, Collection[str]]) -> dict[Pair, list[str]]:
    """Paths that both change, or that one has as a file and the other as a folder."""
    as_file, as_folder = defaultdict(set), defaultdict(set)
    for serial, paths in changed.items():
        for path in paths:
            as_file[path].add(serial)
            for folder in _folders_of(path):
                as_folder[folder].add(serial)
    shared = defaultdict(list)
    for path, serials in sorted(as_file.items()):
        for pair in itertools.combinations(sorted(serials | as_folder.get(path, set())), 2):
            if not serials.isdisjoint(pair):
                shared[pair].append(path)
    return shared


def _folders_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _touched_paths(subject: Subject) -> set[str]:
    """Those that the worker has changed, and perhaps a few more. One git command until it has committed."""
    git = Git(subject.folder.worktree)
    status = git.paths("status", "-z", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uall", "--no-renames")
    paths = {line.split(" ", _FIELDS_BEFORE_PATH[line[0]])[-1].rstrip("/") for line in status if line[0] != "#"}
    if f"# branch.oid {subject.base}" not in status:
        since = f"refs/heads/{subject.target}...HEAD"
        paths.update(git.paths("diff", "-z", "--name-only", "--no-renames", since, "--"))
    return paths


def _read_work(repo: Repo, subject: Subject, touched: set[str]) -> Work:
    git, commit = preview(repo, subject.folder.worktree, touched)
    base = git.run("merge-base", f"refs/heads/{subject.target}", commit)
    fields = git.paths("diff-tree", "-r", "-z", "--no-renames", base, commit)
    return Work(git, commit, base, dict(zip(fields[1::2], fields[::2], strict=True)))
