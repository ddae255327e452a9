from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from devspace.supervisor.core.status import InReview, Killed, Landed, Running
from devspace.supervisor.core.task import Spec, Task
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.diffs import DiffSize, diff_size, file_diffs
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import advance_target
from tests.support.tasks import worker_at


@pytest.fixture
def task(project, worker):
    record = worker_at(worker.folder.path, worker.branch, base=project.git("rev-parse", "HEAD"))
    return Task(1, "s", Spec("T-1", "Edit"), status=Running(), worker=record)


def shown(project, task):
    return {diff.path: (diff.added, diff.removed) for diff in file_diffs(project.repo, task, "sprint/s")}


def test_each_file_has_its_own_patch(project, worker, task):
    worker.sh(
        r"git mv a.txt 'é moved'; git commit -qm Move; ln -sf x b.txt; printf '\0' > bin; echo 'diff --git a b' > n"
    )
    diffs = {diff.path: diff for diff in file_diffs(project.repo, task, "sprint/s")}
    assert list(diffs) == ["b.txt", "bin", "n", "é moved"]
    assert "rename from a.txt" in diffs["é moved"].patch
    assert "\n+diff --git a b" in diffs["n"].patch
    assert "\n-b\n" in diffs["b.txt"].patch and "\n+x\n" in diffs["b.txt"].patch


def test_the_diff_follows_a_task_through_review_landing_and_killing(project, worker, task):
    advance_target(project, {"a.txt": "theirs\n", "landed.txt": "not this task's\n"})
    worker.sh("echo ours > a.txt")
    merge_target(worker.tree, "sprint/s", [])
    worker.sh("echo ours > a.txt")
    assert shown(project, task) == {"a.txt": (1, 1)}
    task.status = InReview(worker.commit_all())
    worker.sh("echo later > later.txt")
    assert shown(project, task) == {"a.txt": (1, 1)}
    task.status, task.saved_ref = Killed(), worker.retire()
    assert shown(project, task) == {"a.txt": (1, 1), "later.txt": (1, 0)}
    task.status = Landed(advance_target(project, {"b.txt": ""}))
    assert diff_size(project.repo, task, "sprint/s") == DiffSize(1, 0, 1)


def test_polling_runs_no_git_until_a_file_changes_and_leaves_no_objects(project, worker, task):
    objects = project.git("count-objects")
    worker.sh("mkdir -p node_modules/x empty/folder; echo 1 > new.txt")
    assert diff_size(project.repo, task, "sprint/s") == DiffSize(1, 1, 0)
    worker.sh("echo ignored > node_modules/x/i.js")
    with mock.patch.object(Git, "attempt", side_effect=AssertionError):
        assert diff_size(project.repo, task, "sprint/s") == DiffSize(1, 1, 0)
    worker.sh("echo 2 > empty/folder/f")
    assert diff_size(project.repo, task, "sprint/s") == DiffSize(2, 2, 0)
    assert project.git("count-objects") == objects
    assert not list((project.sandbox.path / "tmp").iterdir())


def test_an_agent_never_meets_our_index_lock(project, worker, task):
    script = "for n in $(seq 40); do echo $n > a.txt; touch b.txt; git add -A; git commit -qm $n; done"
    with ThreadPoolExecutor(1) as pool:
        agent = pool.submit(worker.sh, script)
        while not agent.done():
            diff_size(project.repo, task, "sprint/s")
            shown(project, task)
        agent.result()
    # And the other way round: were we to want the lock, we would fail on the agent's.
    worker.sh('echo new > new.txt; touch "$(git rev-parse --git-path index).lock"')
    assert diff_size(project.repo, task, "sprint/s") == DiffSize(2, 2, 3)
