"""Kinds of repository in which a worker and the gate must see what the checkout sees."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from devspace.supervisor.gate.target import Branch
from devspace.supervisor.workspaces.guard.rules import Advice
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target
from tests.supervisor.workspaces.places import Checks
from tests.support.sandbox import ROOT, Project

_GITS = [os.environ.get("DEVSPACE_NEW_GIT"), shutil.which("git"), ROOT / ".tools/git/bin/git"]
_FILTERS = {name: shutil.which(name) for name in ("git-crypt", "git-lfs")}


@pytest.fixture
def new_git(sandbox):
    for git in (git for git in _GITS if git and Path(git).exists()):
        version = re.findall(r"\d+", subprocess.check_output([git, "--version"], text=True))
        if (int(version[0]), int(version[1])) >= (2, 54):
            os.environ["PATH"] = sandbox.env["PATH"] = f"{Path(git).parent}:{sandbox.env['PATH']}"
            return git
    pytest.skip("Needs git 2.54 or later: see scripts/git-tools.sh")


@pytest.fixture
def project(sandbox):
    return sandbox.project()


def run_a_sprint(project):
    """A worker reads and changes data.txt, and the check reads what it wrote."""
    project.shell_agent("grep -qx plain data.txt; echo changed >> data.txt; devspace done")
    project.configure(gate={"check": "grep -qx plain data.txt && grep -qx changed data.txt"})
    project.devspace("run", project.ledger("- [ ] T-1 Change it\n"))
    assert project.git("diff", "--name-only", "main", "sprint/s", "--", ":!sprints") == "data.txt"
    assert project.git("cat-file", "--filters", "sprint/s:data.txt") == "plain\nchanged"


def stored(project):
    return subprocess.check_output(["git", "cat-file", "blob", "sprint/s:data.txt"], cwd=project.root)


@pytest.mark.trial
@pytest.mark.parametrize(
    ("tool", "prepare", "sign"), [("git-crypt", ["init"], b"\0GITCRYPT"), ("git-lfs", ["install"], b"version https")]
)
@pytest.mark.usefixtures("either_kind")
def test_files_behind_a_filter_are_plain_for_workers_and_the_gate_and_land_filtered(project, tool, prepare, sign):
    assert _FILTERS[tool], f"{tool} is missing: run scripts/git-tools.sh"
    (project.sandbox.bin / tool).symlink_to(_FILTERS[tool])
    project.git(tool.removeprefix("git-"), *prepare)
    project.commit({".gitattributes": f"data.txt filter={tool.replace('git-lfs', 'lfs')}\n", "data.txt": "plain\n"})
    run_a_sprint(project)
    assert stored(project).startswith(sign)
    assert project.git("status", "-s", "--", ":!sprints", ":!devspace.toml") == ""


@pytest.mark.trial
@pytest.mark.parametrize(("tool", "prepare"), [("git-crypt", "init"), ("lfs", "install")])
@pytest.mark.usefixtures("either_kind")
def test_a_filter_works_inside_a_submodule(sandbox, project, tool, prepare):
    lib = sandbox.project("project/lib")
    lib.git(tool.removeprefix("git-"), prepare)
    lib.commit({".gitattributes": f"data.txt filter={tool}\n", "data.txt": "plain\n"})
    project.git("submodule", "add", "-q", "./lib")
    project.git("branch", "-f", "sprint/s", project.commit({}))
    assert Bench(project).open().sh("cat lib/data.txt; git status -s") == "plain"


@pytest.mark.trial
@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--sparse"])
def test_a_sprint_lands_in_a_clone_that_has_only_part_of_its_origin(sandbox, project, option):
    project.commit({"data.txt": "plain\n", "far/away.txt": "x\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", option, project.root.as_uri(), "../clone")
    run_a_sprint(Project(sandbox, sandbox.path / "clone"))


@pytest.mark.trial
@pytest.mark.usefixtures("either_kind")
def test_a_sprint_lands_with_sha256_and_a_filter_in_the_checkouts_own_configuration(sandbox):
    sandbox.env["GIT_DEFAULT_HASH"] = "sha256"
    project = sandbox.project()
    del sandbox.env["GIT_DEFAULT_HASH"]
    project.git("config", "extensions.worktreeConfig", "true")
    for step in ("clean", "smudge"):
        project.git("config", "--worktree", f"filter.rot.{step}", "tr a-z n-za-m")
    project.commit({".gitattributes": "data.txt filter=rot\n", "data.txt": "plain\n"})
    run_a_sprint(project)
    assert stored(project) == b"cynva\npunatrq\n"


@pytest.mark.trial
def test_a_confined_gate_gets_the_files_that_a_partial_clone_has_yet_to_fetch(confined, sandbox, project):
    project.commit({"far/away.txt": "far\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--sparse", "--depth=1", "--filter=blob:none", project.root.as_uri(), "../clone")
    Checks(Project(sandbox, sandbox.path / "clone"), "grep -x far far/away.txt", confined=True).require_green()


@pytest.mark.trial
def test_a_confined_gate_gets_the_lfs_files_that_the_checkout_has_yet_to_fetch(confined, sandbox, project):
    project.git("lfs", "install")
    project.commit({".gitattributes": "*.bin filter=lfs\n", "one.bin": "one\n"})
    project.git("clone", "-q", project.root.as_uri(), "../clone")
    clone = Project(sandbox, sandbox.path / "clone")
    project.commit({"two.bin": "two\n"})
    clone.git("fetch", "-q")
    Checks(clone, "grep -x one one.bin && grep -x two two.bin", confined=True).require_green("origin/main")


@pytest.fixture
def reftable(sandbox, new_git):
    sandbox.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    project = sandbox.project(files={"data.txt": "plain\n"})
    assert project.git("rev-parse", "--show-ref-format") == "reftable"
    return project


@pytest.mark.trial
@pytest.mark.usefixtures("either_kind")
def test_a_sprint_lands_in_a_reftable_and_runs_no_configured_hook(reftable):
    ran = reftable.sandbox.path / "ran"
    reftable.git("config", "hook.spy.v1.command", f"echo ran >> {ran}; false")
    for event in ("reference-transaction", "post-checkout", "post-index-change", "post-merge", "post-commit"):
        reftable.git("config", "--add", "hook.spy.v1.event", event)
    run_a_sprint(reftable)
    assert not ran.exists()


@pytest.mark.trial
def test_workers_in_a_reftable_start_together_recover_and_are_guarded(reftable):
    reftable.git("branch", "sprint/s")
    with ThreadPoolExecutor(8) as pool:
        worker, *_ = pool.map(lambda n: Bench(reftable, f"T-{n}").open(), range(8))
    worker.sh('touch "$(git rev-parse --git-dir)/reftable/tables.list.lock"')
    worker.open().guard().sh("echo mine > data.txt; git commit -qam Mine; git gc -q")
    worker.sh("git worktree add -q --detach ../try; git -C ../try reset -q --hard; git worktree remove ../try")
    assert Advice.CHECKOUT in worker.attempt("git -C ../../T-1/worktree reset --hard").stderr

    stamp = Branch(reftable.repo, "sprint/s").stamp()
    advance_target(reftable, {"data.txt": "theirs\n"})
    assert Branch(reftable.repo, "sprint/s").stamp() != stamp
    worker.sh("! git cherry-pick sprint/s; echo both > data.txt")
    worker.commit_all()
    assert worker.attempt("git rev-parse --verify CHERRY_PICK_HEAD").returncode
    worker.sh("echo theirs > data.txt")
    assert merge_target(worker.tree, "sprint/s", []) == []
    before = worker.state()
    worker.restore(worker.retire())
    assert worker.state() == before


@pytest.mark.trial
def test_a_workers_own_git_runs_configured_hooks_which_may_use_the_stash(new_git, project):
    project.git("branch", "sprint/s", project.commit({"a.txt": "a\n"}))
    backup = 'git stash store -m backup "$(git stash create)" && git stash drop -q && echo linted'
    project.git("config", "hook.lint.command", backup)
    project.git("config", "hook.lint.event", "pre-commit")
    worker = Bench(project).open().guard()
    done = worker.attempt("echo 1 > a.txt; git commit -qam Edit")
    assert (done.returncode, done.stderr) == (0, "linted\n")
    assert Advice.STASH in worker.attempt(f"echo 2 > a.txt; {new_git} stash").stderr
    assert Advice.BRANCH in worker.attempt(f"{new_git} branch stray").stderr
