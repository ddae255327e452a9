import shutil

import pytest

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces import kept
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench
from tests.support.trials import first_then_trials

LOCAL = ("-c", "protocol.file.allow=always")
EDIT = "cd 'my lib'; echo two > lib.txt; git commit -qam Two; cd .."


@pytest.fixture
def project(sandbox):
    """With a submodule inside a submodule and one that is not checked out. Their remotes are out of reach."""
    project = sandbox.project()
    inner, lib = sandbox.project("inner", {"inner.txt": "inner\n"}), sandbox.project("lib", {"lib.txt": "one\n"})
    lib.git(*LOCAL, "submodule", "add", "-q", str(inner.root), "deep/inner")
    lib.commit({})
    lib.git("tag", "v1")
    project.git(*LOCAL, "submodule", "add", "-q", str(lib.root), "my lib")
    project.git(*LOCAL, "submodule", "add", "-q", str(inner.root), "unused")
    project.git(*LOCAL, "submodule", "update", "-q", "--init", "--recursive")
    project.commit({})
    project.git("submodule", "deinit", "-q", "unused")
    project.git("branch", "sprint/s")
    shutil.rmtree(inner.root)
    shutil.rmtree(lib.root)
    return project


def users_side(project):
    configs = [
        path.read_text() for path in sorted(project.repo.common.rglob("config")) if "worktrees" not in path.parts
    ]
    return configs, project.git("submodule", "status", "--recursive"), project.git("status", "-s")


@pytest.mark.usefixtures("either_kind")
def test_a_worker_has_the_submodules_that_the_checkout_has(project):
    before = users_side(project)
    worker = Bench(project).open().guard()
    assert worker.sh("cat my*/lib.txt my*/deep/inner/inner.txt; ls unused; git status -s") == "one\ninner"
    listing = "git submodule foreach --recursive git rev-parse HEAD"
    assert worker.sh(listing) == project.git(*listing.split()[1:])
    assert worker.sh("git -C 'my lib' describe --tags") == "v1"
    worker.sh("git submodule update --recursive; cd 'my lib'; git checkout -qb mine; echo x > lib.txt; git stash")
    assert project.git("-C", "my lib", "for-each-ref", "refs/heads/mine", "refs/stash") == ""
    assert users_side(project) == before


def test_untouched_submodules_are_not_kept_and_come_back(project):
    worker = Bench(project).open()
    before = worker.state()
    ref = worker.retire()
    assert kept.kept_files(worker.folder) == []
    worker.restore(ref)
    assert worker.state() == before


@pytest.mark.parametrize("work", first_then_trials(EDIT, "rm my*/deep/inner/inner.txt; echo new > 'my lib/new.txt'"))
def test_work_in_a_submodule_survives_a_relaunch_and_a_restore(project, work):
    worker = Bench(project).open()
    worker.sh(work)
    before = worker.state(), worker.sh("git submodule status --recursive; git status -s")
    worker.restore(worker.open().retire())
    assert (worker.open().state(), worker.sh("git submodule status --recursive; git status -s")) == before


@pytest.mark.usefixtures("either_kind")
def test_commits_in_a_submodule_survive_a_deleted_worktree(project):
    worker = Bench(project).open()
    worker.sh(EDIT)
    shutil.rmtree(worker.tree)
    assert worker.open().sh("cat my*/lib.txt my*/deep/inner/inner.txt") == "two\ninner"


@pytest.mark.parametrize("how", first_then_trials("sync", "git merge -q sprint/s", "git reset -q --hard sprint/s"))
def test_a_merge_that_moves_a_submodule_is_not_undone_by_the_next_commit(project, how):
    mover, other = Bench(project).open(), Bench(project, "T-2").open().guard()
    mover.sh(EDIT)
    project.git("branch", "-f", "sprint/s", mover.commit_all())
    other.sh("git commit -q --allow-empty -m Mine")
    if how == "sync":
        assert merge_target(other.tree, "sprint/s", []) == []
    else:
        other.sh(how)
    assert other.sh("cat my*/lib.txt; echo new > new.txt; git add -A") == "two"
    assert project.git("diff", "--name-only", "sprint/s", other.commit_all()) == "new.txt"


def test_loose_edits_in_a_submodule_are_carried_along_when_it_moves(project):
    mover, other = Bench(project).open(), Bench(project, "T-2").open()
    mover.sh(EDIT)
    project.git("branch", "-f", "sprint/s", mover.commit_all())
    other.sh("echo loose >> 'my lib/lib.txt'")
    merge_target(other.tree, "sprint/s", [])
    assert {"two", "loose"} <= set(other.sh("cat my*/lib.txt").split())
    assert other.commit_all() == project.git("rev-parse", "sprint/s")


def test_a_job_reads_the_submodules_and_leaves_nothing(project):
    project.shell_agent("cat my*/deep/inner/inner.txt")
    assert project.devspace("exec", "Read it").stdout == "inner\n"
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_commit_that_nobody_has_is_named(project):
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},my lib")
    project.git("branch", "-f", "sprint/s", project.commit({}))
    with pytest.raises(DevspaceError, match="my lib lacks the commit 111111111111"):
        Bench(project).open()


@pytest.mark.usefixtures("either_kind")
def test_a_task_moves_a_submodule_and_the_gate_later_tasks_and_the_user_all_have_it(project):
    project.shell_agent(f"""
        case $DEVSPACE_TASK in T-1) {EDIT} ;; *) cp my*/lib.txt seen.txt ;; esac
        devspace done
    """)
    project.configure(gate={"check": "grep -q two my*/lib.txt && test -f my*/deep/inner/inner.txt"})
    project.devspace("run", project.ledger("- [ ] T-1 Move it\n- [ ] T-2 Use it | depends: T-1\n"))
    assert project.git("show", "sprint/s:seen.txt") == "two"
    project.devspace("clean", "-y")
    project.git("checkout", "-q", "--detach", "sprint/s")
    project.git("submodule", "update", "-q")
    assert (project.root / "my lib/lib.txt").read_text() == "two\n"
