import os
from unittest import mock

import pytest

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.preflight import require_free_name
from devspace.supervisor.system.repo import Repo


def test_variables_inherited_from_a_hook_do_not_lead_to_another_repository(sandbox, project):
    other = sandbox.project("other", {"other.txt": "x"})
    os.environ.update(GIT_DIR=str(other.repo.common), GIT_WORK_TREE=str(other.root), GIT_LITERAL_PATHSPECS="1")
    os.environ["GIT_INDEX_FILE"] = str(other.repo.common / "index")
    assert Repo.find(project.root) == project.repo
    assert project.repo.git.run("ls-files", ":(glob)*.md") == "README.md"
    assert project.repo.git.run("ls-files", env={"GIT_DIR": str(other.repo.common)}) == "README.md"
    assert project.repo.git.run("ls-files", env={"GIT_INDEX_FILE": os.environ["GIT_INDEX_FILE"]}) == "other.txt"


@pytest.mark.parametrize("branch", ["devspace", "devspace/s", "devspace/s/T-1/old"])
def test_a_branch_in_the_way_is_named_with_a_fix_that_works(project, branch):
    project.git("branch", branch)
    with pytest.raises(DevspaceError, match=f"Your branch {branch} is in the way") as raised:
        require_free_name(project.repo, "devspace/s/T-1")
    project.git(*raised.value.hint.partition("git ")[2].split())
    project.git("branch", "devspace/s/T-1")


def test_branches_that_only_look_alike_are_not_in_the_way(project):
    for branch in ("devspace-x", "devspace/s/T-1", "devspace/s/T-10", "devspace/other"):
        project.git("branch", branch)
    require_free_name(project.repo, "devspace/s/T-1")
    project.git("branch", "devspace-job")
    with pytest.raises(DevspaceError, match="devspace-job is in the way"):
        require_free_name(project.repo, "devspace-job/a")


@pytest.mark.parametrize(
    ("branch", "command"),
    [
        ("devspace", "run sprints/s.md"),
        ("devspace/s", "run sprints/s.md"),
        ("devspace", "spawn Work"),
        ("devspace-job", "exec Work"),
    ],
)
def test_a_command_names_the_branch_in_its_way_before_it_changes_or_starts_anything(project, branch, command):
    project.shell_agent('touch "$OUT/started"')
    ledger = project.ledger("- [ ] Work\n")
    project.git("branch", branch)
    refused = project.devspace(*command.split(), expect=2)
    assert f"git branch -m {branch} " in refused.stderr
    assert project.git("branch", "--format=%(refname:short)").split() == [branch, "main"]
    assert ledger.read_text() == "- [ ] Work\n"
    assert not (project.sandbox.path / "started").exists()


def test_a_sprint_started_from_a_git_hook_works_in_its_own_worktrees(project):
    project.shell_agent("touch made; git add made; git commit -qm Made")
    project.configure(gate={"check": "git ls-files --error-unmatch made", "attempts": 1})
    head, ledger = project.git("rev-parse", "main"), project.ledger("- [ ] T-1 Work\n")
    hook = {"GIT_DIR": str(project.repo.common), "GIT_INDEX_FILE": str(project.repo.common / "index")}
    with mock.patch.dict(project.env, hook):
        project.devspace("run", ledger)
    assert project.git("diff", "--name-only", "main", "sprint/s") == "made"
    assert (project.git("rev-parse", "main"), project.git("status", "-s", "-uno")) == (head, "")
