"""A worker's dependencies follow what it merges."""

import pytest

from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.places import Place

INSTALL = "! grep -q bad deps.lock && cp deps.lock installed && echo ran >> runs"


@pytest.fixture
def project(sandbox):
    return sandbox.project(files={"deps.lock": "one\n", "a.txt": "a\n", ".gitignore": "installed\nruns\nbuilt\n"})


@pytest.fixture
def worker(project):
    return Place(project, install=INSTALL, setup="echo once >> built").set_up()


def test_sync_installs_again_only_for_a_changed_lock(project, worker):
    project.commit({"a.txt": "b\n"})
    worker.sh("devspace sync")
    project.commit({"deps.lock": "two\n"})
    worker.sh("mkdir sub; cd sub; devspace sync; devspace sync")
    assert worker.sh("cat installed runs built").split() == ["two", "ran", "ran", "once"]


def test_a_hand_back_installs_again_despite_a_conflict_elsewhere(project, worker):
    worker.sh("echo mine > a.txt")
    project.commit({"deps.lock": "two\n", "a.txt": "theirs\n"})
    assert merge_target(worker.tree, "main", ()) == ["a.txt"]
    assert worker.set_up().sh("cat installed; echo both > a.txt") == "two"
    assert worker.workspace.set_up_command() is None
    assert project.git("diff", "--name-only", "main", worker.submit()) == "a.txt"


def test_a_lock_in_conflict_is_installed_once_it_is_resolved(project, worker):
    worker.sh("echo mine > deps.lock")
    project.commit({"deps.lock": "two\n"})
    assert worker.sh("! devspace sync >&2; cat installed") == "one"
    assert worker.sh("echo both > deps.lock; devspace sync >&2; cat installed") == "both"


def test_a_failed_update_is_told_and_does_not_keep_the_agent_from_starting(worker):
    assert "exited with status 1" in worker.sh("echo bad > deps.lock; devspace sync && exit 1; true")
    assert worker.set_up().sh("echo good > deps.lock; devspace sync >&2; cat installed") == "good"


def test_committed_work_in_a_file_that_install_rewrites_still_lands(project):
    worker = Place(project, install="echo tidied >> deps.lock").set_up()
    worker.sh("echo mine > deps.lock; devspace sync")
    assert project.git("show", f"{worker.submit()}:deps.lock") == "mine\ntidied"
