import contextlib
import itertools
import random
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces import kept, snapshots
from devspace.supervisor.workspaces.folders import clear_away
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target

WORK = """
echo c > c.txt; git add c.txt; git commit -qm 'Add c'
echo staged > a.txt; git add a.txt; echo unstaged >> a.txt; rm b.txt
echo new > new.txt; chmod +x new.txt; ln -s new.txt link
mkdir -p node_modules/x deep; echo 12345 > node_modules/x/i.js; echo log > deep/run.log
"""
STATES = {
    "plain": WORK,
    "odd names": """for n in 'a b' -rf ':(glob)*' 日本語 '"q"' git~1 "$(printf 'x\\ny')"; do echo 1 > "./$n"; done""",
    "detached": f"echo d > d.txt; git add .; git commit -qm D; git checkout -q HEAD~; {WORK}",
    "hidden edit": "git update-index --assume-unchanged a.txt --skip-worktree b.txt; echo 1 | tee *.txt",
    "file to folder": "rm a.txt; mkdir a.txt; echo 1 > a.txt/inner",
    "file to ignored folder": "rm a.txt; mkdir a.txt; echo 1 > a.txt/inner; echo a.txt >> .gitignore",
    "no longer tracked": "git rm -q --cached b.txt; echo b.txt >> .gitignore; echo forced > x.log; git add -f x.log",
}


@pytest.mark.parametrize("name", STATES)
def test_a_removed_worker_is_restored_exactly(project, worker, name):
    worker.sh(STATES[name])
    before, tip = worker.state(), project.git("rev-parse", worker.branch)
    ref = worker.retire()
    assert not worker.tree.exists()
    assert "devspace/" not in project.git("branch") + project.git("worktree", "list")
    project.git("gc", "-q", "--prune=now")
    worker.restore(ref)
    assert worker.state() == before
    assert project.git("rev-parse", worker.branch) == tip
    assert kept.kept_files(worker.folder) == []


ACTIONS = [
    "rm -rf {a}; echo {n} > {a}",
    "mkdir -p {a} && echo {n} > {a}/{b}",
    "rm -rf {a}",
    "rm -rf {a}; ln -s {b} {a}",
    "chmod +x {a}",
    "echo {a} >> .gitignore",
    "git add -f {a}",
    "git add -A",
    "git mv {a} {b}",
    "git rm -r --cached {a}",
    "git commit -m {n}",
    "git checkout --detach",
    "git merge sprint/s",
    "git commit -am {n}; git cherry-pick sprint/s",
]


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(n, marks=pytest.mark.trial) for n in range(4, 150))])
def test_random_work_is_restored_exactly(project, worker, seed):
    advance_target(project, {"a.txt": "theirs\n", "c": "theirs\n"})
    chance, names = random.Random(seed), ["a.txt", "b.txt", "c", "d.log"]
    for _ in range(2):
        picks = ((chance.choice(ACTIONS), *chance.sample(names, 2)) for _ in range(12))
        worker.sh("\n".join(f"({action.format(a=a, b=b, n=chance.random())}) || :" for action, a, b in picks))
        before = worker.state()
        worker.restore(worker.retire())
        assert worker.state() == before


@pytest.mark.usefixtures("either_kind")
def test_a_merge_is_restored_half_resolved(project, worker):
    advance_target(project, {"a.txt": "theirs\n", "b.txt": "theirs\n", "t.txt": "t\n"})
    worker.sh("echo ours | tee a.txt b.txt")
    merge_target(worker.tree, "sprint/s", [])
    worker.sh("echo both > b.txt; git add b.txt")
    before = worker.state()
    worker.restore(worker.retire())
    assert worker.state() == before
    assert worker.sh("git status -s") == "UU a.txt\nM  b.txt\nA  t.txt"


@pytest.mark.parametrize("landed", [False, True])
def test_nested_repositories_keep_their_history(project, worker, landed):
    worker.sh("git init -q empty; echo e > empty/e; git init -q lib; cd lib; echo l > l; git add l; git commit -qm Lib")
    ref = worker.retire(landed)
    assert project.git("show", f"{ref}:empty/e", f"{ref}:lib/l") == "e\nl"
    worker.restore(ref)
    assert worker.sh("git -C lib log --format=%s; cat empty/e") == "Lib\ne"


@pytest.mark.parametrize("landed", [False, True])
def test_a_repository_in_the_place_of_a_tracked_file_is_kept(worker, landed):
    worker.sh("rm a.txt; git init -q a.txt; cd a.txt; echo l > l; git add l; git commit -qm Lib")
    worker.retire(landed)
    assert (kept.place(worker.folder, "1") / "a.txt/.git/HEAD").is_file()


def test_work_in_a_submodule_is_restored(sandbox, project, worker):
    library = sandbox.project("library")
    worker.sh(f"git -c protocol.file.allow=always submodule -q add {library.root} lib; git commit -qm Lib")
    worker.sh("cd lib; git commit -q --allow-empty -m Inner; echo edit > README.md")
    worker.restore(worker.retire())
    assert worker.sh("cd lib; git log -1 --format=%s; git status -s") == "Inner\n M README.md"


@pytest.mark.usefixtures("either_kind")
def test_ignored_files_and_edited_copies_are_kept_until_discarded(project):
    project.write(".env", "KEY=1\n")
    project.write(".npmrc", "same\n")
    worker = Bench(project, copy=[".env", ".npmrc"]).open()
    worker.sh(f"{WORK}\necho A=2 >> .env; chmod a-w node_modules/x")
    ref = worker.retire()
    assert kept.kept_files(worker.folder) == [(".env", 10), ("deep", 4), ("node_modules", 6)]
    clear_away(worker.folder.path / "kept")
    assert kept.kept_files(worker.folder) == []
    worker.restore(ref)
    assert worker.sh("cat new.txt .env") == "new\nKEY=1"


@pytest.mark.usefixtures("either_kind")
def test_landed_work_keeps_its_ref_and_its_ignored_files_but_no_dependencies(project, worker):
    worker.sh(WORK)
    assert project.git("show", f"{worker.retire(landed=True)}:new.txt") == "new"
    assert kept.kept_files(worker.folder) == [("deep", 4)]


def test_each_save_has_its_own_ref_and_restore_saves_what_it_replaces(project, worker):
    worker.sh("echo first | tee f f.log")
    first = worker.retire()
    assert worker.retire() == first
    worker.open().sh("echo second | tee f f.log")
    worker.restore(first)
    assert worker.sh("cat f f.log") == "first\nfirst"
    worker.restore("refs/devspace/saved/s/T-1/2")
    assert worker.sh("cat f f.log") == "second\nsecond"


def test_an_attempt_that_did_nothing_does_not_hide_the_one_before(project):
    project.write("local/settings.json", "the user's")
    worker = Bench(project, copy=["local"]).open()
    worker.sh("echo work > f")
    first = worker.retire()
    assert worker.open().retire() == first
    worker.open().sh("echo ignored > f.log")
    assert worker.retire() == "refs/devspace/saved/s/T-1/3"


@pytest.mark.parametrize("gone", ["worktree", "folder", "link"])
def test_what_is_left_of_a_damaged_worktree_is_saved(project, worker, gone):
    worker.sh(WORK)
    if gone == "link":
        (worker.tree / ".git").unlink()
    else:
        shutil.rmtree(worker.tree if gone == "worktree" else worker.folder.path)
    worker.restore(worker.retire())
    assert worker.sh("git log -1 --format=%s; git show :a.txt") == "Add c\nstaged"
    assert (worker.tree / "new.txt").exists() == (gone == "link")


def test_there_is_nothing_to_save_of_a_worker_that_never_started(project):
    assert Bench(project).retire() == ""


def test_a_file_that_keeps_changing_fails_no_save(project, worker):
    worker.sh("echo new > quiet")
    rewrite = "print(flush=True)\nwhile True:\n for name in 'a.txt', 'new': open(name, 'w').write('x' * 20000)"
    with subprocess.Popen([sys.executable, "-c", rewrite], cwd=worker.tree, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            for _ in range(10):
                ref = snapshots.save(project.repo, worker.folder, worker.branch, worker.key)
                assert project.git("show", f"{ref}:quiet") == "new"
        finally:
            writer.kill()


def test_nothing_is_removed_when_saving_fails(project, worker):
    worker.sh(WORK)
    before = worker.state()
    (project.repo.common / "refs/devspace").write_text("in the way")
    with pytest.raises(DevspaceError):
        worker.retire()
    assert worker.state() == before


class Crash(BaseException):
    pass


@contextlib.contextmanager
def crash_at(step):
    """Stop at the step-th move, removal or change of a ref."""
    count = itertools.count()

    def counted(real, counts=lambda *args: True):
        def call(*args, **options):
            if counts(*args) and next(count) == step:
                raise Crash
            return real(*args, **options)

        return call

    changes = {"update-ref", "read-tree", "reset", "add"}
    with (
        mock.patch.object(Git, "run", counted(Git.run, lambda *args: changes.intersection(args))),
        mock.patch.object(Path, "rename", counted(Path.rename)),
        mock.patch.object(shutil, "move", counted(shutil.move)),
        mock.patch.object(shutil, "rmtree", counted(shutil.rmtree, lambda path: "/tmp/devspace-" not in str(path))),
    ):
        yield


@pytest.mark.trial
def test_retire_and_restore_may_crash_at_any_step(worker):
    worker.sh(WORK)
    before, crashes = worker.state(), 0
    for step in itertools.count():
        earlier = crashes
        try:
            with crash_at(step):
                ref = worker.retire()
        except Crash:
            ref, crashes = worker.retire(), crashes + 1
        try:
            with crash_at(step):
                worker.restore(ref)
        except Crash:
            worker.restore(ref)
            crashes += 1
        assert worker.state() == before, step
        if crashes == earlier:
            break
    assert crashes > 10
