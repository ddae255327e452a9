"""Our own commit of loose edits."""

import pytest

from devspace.supervisor.workspaces import commits, screening
from devspace.supervisor.workspaces.screening import CommitRefused
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import advance_target

TOKEN = "ghp_" + "a1B2c3D4e" * 4


def hook(project, name, script):
    project.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def require_refusal(worker, words):
    """By `done` and by `sync`, with nothing changed. A save still holds it all."""
    before = worker.state()
    for commit in (worker.commit_all, lambda: merge_target(worker.tree, "sprint/s", [])):
        with pytest.raises(CommitRefused, match=words) as refusal:
            commit()
        assert TOKEN not in str(refusal.value)
        assert worker.state() == before
    worker.restore(worker.retire())
    assert worker.state() == before


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo A=1 > .env", ".env is a file for secrets"),
        ("mkdir k; echo x > k/id_rsa; git add -A", "k/id_rsa is a file for secrets"),
        (f"echo {TOKEN} >> a.txt", "a.txt holds an access token"),
        ("head -c 2100000 /dev/zero > dump.sql", "dump.sql has 2 MB"),
    ],
)
def test_a_loose_secret_or_huge_file_is_refused(worker, monkeypatch, script, words):
    monkeypatch.setattr(screening, "LARGEST_MB", 1)
    worker.sh(script)
    require_refusal(worker, words)


def test_what_is_in_git_already_is_no_reason_to_refuse(project, worker):
    worker.sh("echo ours > a.txt; echo A= > .env.example")
    advance_target(project, {"a.txt": "theirs\n", ".env.test": "A=1\n", "fixture": TOKEN})
    assert merge_target(worker.tree, "sprint/s", []) == ["a.txt"]
    worker.sh("echo both > a.txt; mv fixture moved")
    assert project.git("show", f"{worker.commit_all()}:moved") == TOKEN


@pytest.mark.usefixtures("either_kind")
def test_a_hooks_refusal_comes_with_its_words(project, worker):
    hook(project, "pre-commit", f"echo No $(git diff --cached --name-only) {TOKEN}; exit 1")
    worker.sh("echo x > new.txt")
    require_refusal(worker, "pre-commit hook refused the commit:\nNo new.txt")


@pytest.mark.parametrize(
    ("strict", "kind"), [("commit-msg", "prepare-commit-msg"), ("prepare-commit-msg", "commit-msg")]
)
def test_a_hook_that_dislikes_our_message_traps_no_worker(project, worker, strict, kind):
    advance_target(project, {"theirs.txt": "theirs\n"})
    hook(project, strict, 'echo spoilt > "$1"; exit 1')
    hook(project, kind, 'echo Change-Id: 1 >> "$1"')
    worker.sh("echo x > new.txt")
    assert project.git("log", "-1", "--format=%B", worker.commit_all()) == "Submit\nChange-Id: 1"
    worker.sh("echo y > new.txt")
    assert merge_target(worker.tree, "sprint/s", []) == []
    assert worker.sh("git status -s; cat new.txt theirs.txt") == "y\ntheirs"


@pytest.mark.usefixtures("either_kind")
def test_a_hook_that_hangs_is_ended(project, worker, monkeypatch):
    monkeypatch.setattr(screening, "HOOK_SECONDS", 0.2)
    hook(project, "pre-commit", "exec sleep 300")
    worker.sh("echo x > new.txt")
    with pytest.raises(CommitRefused, match="gave no answer"):
        worker.commit_all()
    assert not project.sandbox.processes("sleep")


def test_hooks_run_under_the_guard_and_may_change_the_files_and_the_message(project, worker):
    hook(project, "pre-commit", "git stash create; echo $STYLE > new.txt; git add new.txt")
    hook(project, "commit-msg", 'echo Change-Id: 1 >> "$1"')
    worker.guard().sh("echo x > new.txt")
    commit = commits.commit_all(worker.folder, worker.branch, "Submit", lambda: worker.env | {"STYLE": "tidy"})
    assert project.git("show", f"{commit}:new.txt") == "tidy"
    assert project.git("log", "-1", "--format=%B", commit) == "Submit\nChange-Id: 1"
    assert worker.sh("git status -s") == ""
