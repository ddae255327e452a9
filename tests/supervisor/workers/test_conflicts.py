import os
import sys
import weakref
from pathlib import Path
from unittest import mock

import pytest

from devspace.supervisor.core import messages
from devspace.supervisor.core.status import Killed, Running
from devspace.supervisor.core.store import Store, connect, read_log
from devspace.supervisor.core.task import Spec, Sprint
from devspace.supervisor.system.git import Git
from devspace.supervisor.workers import conflicts as early_warning
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces import inotify
from devspace.supervisor.workspaces.preview import Watch
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target
from tests.supervisor.workspaces.conftest import project as project
from tests.support.tasks import put, worker_at

LONG = "".join(f"line {number}\n" for number in range(20))


class Pair:
    """Two live workers, and the step that watches them."""

    def __init__(self, project):
        base = advance_target(project, {"long.txt": LONG})
        self.store = Store(connect(project.repo))
        self.store.save_sprint(Sprint("s", str(project.root), None, "sprint/s", "main", base))
        self.ctx = Context(project.repo, self.store)
        self.workers = [Bench(project, name).open() for name in ("T-1", "T-2")]
        self.tasks = [self.store.add("s", Spec(f"T-{n}", "Edit"), n) for n in (1, 2)]
        for task, worker in zip(self.tasks, self.workers, strict=True):
            task.worker = worker_at(worker.folder.path, worker.branch, base=base)
            put(self.store, task, Running())
        self.restart()

    def restart(self):
        self.step = early_warning.EarlyWarning(self.ctx)

    def after(self, *scripts):
        for worker, script in zip(self.workers, scripts, strict=False):
            worker.sh(script)
        self.step.reconcile()
        while self.ctx.jobs:
            self.ctx.calls.get(timeout=60).run()
        return [task.conflicts for task in self.tasks]


@pytest.fixture
def large(monkeypatch):
    """Too large to look at every file again within the test."""
    if sys.platform != "linux":
        pytest.skip("Only Linux has inotify.")
    monkeypatch.setattr("devspace.supervisor.workspaces.preview.MANY_FILES", 0)


@pytest.fixture
def pair(project, monkeypatch, request):
    scan_share = 1e-9 if "large" in request.fixturenames else float("inf")
    pace = {"SHORTEST_PAUSE": 0, "QUIET_PAUSE": 0, "SCAN_SHARE": scan_share, "BUSY_SHARE": float("inf")}
    for name, value in pace.items():
        monkeypatch.setattr(early_warning, name, value)
    pair = Pair(project)
    yield pair
    pair.store.db.close()


def test_both_are_told_once_even_across_a_restart(pair):
    clash = [{"T-2": ["a.txt"]}, {"T-1": ["a.txt"]}]
    assert pair.after("echo 1 > a.txt; git commit -qam One", "echo 2 > a.txt") == clash
    assert pair.after(":", "git checkout a.txt") == [{}, {}]
    pair.restart()
    assert pair.after(":", "echo 3 > a.txt") == clash
    for task, other in zip(pair.tasks, ("T-2", "T-1"), strict=True):
        assert not messages.has_waking(pair.store, task)
        assert messages.take(pair.store, task, "hook").count(f"{other} (Edit) in a.txt") == 1
    assert [entry.task for entry in read_log(pair.store.db) if entry.kind == "conflict"] == ["T-1", "T-2"]
    put(pair.store, pair.tasks[1], Killed())
    assert pair.after() == [{}, {}]


@pytest.mark.parametrize(
    ("one", "other", "files"),
    [
        ("echo 1 > new", "echo 2 > new", ["new"]),
        ("rm b.txt", "echo 2 > b.txt", ["b.txt"]),
        ("echo 1 > x", "mkdir x; echo 2 > x/y", ["x"]),
        ("echo 1 > ':*'; echo 1 > a.txt", "echo 2 > ':*'; git mv b.txt c.txt", [":*"]),
        ("echo 1 > a.txt; git commit -qam One; git checkout -q HEAD^ a.txt; git reset -q", "echo 2 > a.txt", []),
        ("echo same > a.txt", "echo same > a.txt", []),
        ("echo last >> long.txt", "(echo first; git show :long.txt) > long.txt", []),
        ("echo 1 > NEWS.md; echo 1 > x.log", "echo 2 > NEWS.md; echo 2 > x.log", []),
    ],
)
def test_only_what_git_could_not_merge_is_a_conflict(project, pair, one, other, files):
    project.configure(gate={"union": ["NEWS.md"]})
    assert pair.after(one, other)[0].get("T-2", []) == files


def test_a_conflict_with_landed_work_is_not_blamed_on_another_worker(project, pair):
    advance_target(project, {"long.txt": f"landed\n{LONG}"})
    merge_target(pair.workers[1].tree, "sprint/s", [])
    assert pair.after("(echo mine; git show :long.txt) > long.txt", "echo last >> long.txt") == [{}, {}]


def test_files_that_are_still_being_checked_out_do_not_count_as_deleted(pair):
    assert pair.after("echo 1 > a.txt", "touch ../checking-out; rm a.txt") == [{}, {}]


def test_idle_workers_cost_no_process(pair):
    clash = pair.after("echo 1 > a.txt", "echo 2 > a.txt")
    with mock.patch.object(Git, "attempt") as attempt:
        assert pair.after() == clash
    attempt.assert_not_called()


def test_workers_in_different_files_are_never_turned_into_commits(pair):
    with mock.patch.object(early_warning, "preview") as preview:
        assert pair.after("echo 1 > a.txt; git commit -qam One", "mkdir d; echo 2 > 'd/a b'") == [{}, {}]
    preview.assert_not_called()
    assert pair.after("mkdir d; echo 1 > 'd/a b'")[0] == {"T-2": ["d/a b"]}


def test_in_a_large_repository_edits_are_heard_without_a_look_at_every_file(large, pair):
    assert pair.after("echo 1 > x.log") == [{}, {}]
    with mock.patch.object(Watch, "changed") as look:
        with mock.patch.object(Git, "attempt") as attempt:
            assert pair.after("echo 1 > a.txt; echo 2 > x.log", "echo 1 > x.log") == [{}, {}]
        attempt.assert_not_called()
        assert pair.after(":", "echo 2 > draft; mv draft a.txt")[0] == {"T-2": ["a.txt"]}
        with mock.patch.object(Git, "attempt") as attempt:
            assert pair.after("echo 1 > b.txt")[0] == {"T-2": ["a.txt"]}
        attempt.assert_not_called()
        assert pair.after(":", "rm b.txt")[0] == {"T-2": ["a.txt", "b.txt"]}
        assert pair.after("git checkout -q a.txt b.txt") == [{}, {}]
        assert pair.after("mkdir -p d/e; echo 1 > d/e/f", "mkdir -p d/e") == [{}, {}]
        assert pair.after(":", "echo 2 > d/e/f")[0] == {"T-2": ["d/e/f"]}
        assert pair.after("rm -r d") == [{}, {}]
        assert pair.after("mkdir -p d/e; echo 3 > d/e/f")[0] == {"T-2": ["d/e/f"]}
    look.assert_not_called()


def test_moved_folders_and_what_is_no_longer_ignored_are_heard_too(large, pair):
    assert pair.after("echo 1 > x.log", "echo 2 > x.log") == [{}, {}]
    assert pair.after("mkdir -p d/e", "mkdir -p c/e") == [{}, {}]
    assert pair.after(":", "mv c d") == [{}, {}]
    assert pair.after("echo 1 > d/e/f", "echo 2 > d/e/f")[0] == {"T-2": ["d/e/f"]}
    assert pair.after(": > .gitignore", ": > .gitignore")[0] == {"T-2": ["d/e/f", "x.log"]}


@pytest.mark.parametrize("removal", ["rm -r worktree", "mv worktree old"])
def test_a_worktree_that_is_made_anew_is_heard_again(large, pair, removal):
    assert pair.after(":", "echo 2 > a.txt") == [{}, {}]
    assert pair.after(f"cd ..; cp -a worktree new; {removal}; mv new worktree") == [{}, {}]
    assert pair.after("echo 1 > a.txt")[0] == {"T-2": ["a.txt"]}


def test_an_edit_is_not_lost_among_more_than_the_kernel_keeps(large, pair):
    assert pair.after("touch 0.log 1.log", "echo 2 > a.txt") == [{}, {}]
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(pair.workers[0].tree / f"{number % 2}.log")
    assert pair.after("echo 1 > a.txt")[0] == {"T-2": ["a.txt"]}


def test_a_worktree_with_too_many_folders_is_looked_at_instead(large, project, monkeypatch):
    worker = Bench(project, "T-1").open()
    monkeypatch.setattr(inotify, "_allowance", lambda _: 5)
    monkeypatch.setattr(inotify, "_open", weakref.WeakSet())
    watch = Watch(worker.tree, listens=True)
    assert watch.changed() and watch.is_listening
    worker.sh("mkdir -p ignored.log/2/3/4/5/6")
    assert watch.heard() == set()
    worker.sh("mkdir -p 1/2/3/4/5/6")

    assert watch.heard() is None
    assert watch.changed() and not watch.is_listening
    worker.sh("touch 1/2/3/4/5/6/file")
    assert watch.changed() and not watch.changed()
