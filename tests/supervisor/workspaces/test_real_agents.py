"""Each CLI has its own way of running commands, and every layer of the guard has to reach them."""

import pytest

from devspace.supervisor.workspaces.guard.rules import Advice
from tests.supervisor.workspaces.bench import REAL_GIT
from tests.support.claude import bash, finish, scripted_claude
from tests.support.codex import scripted_codex
from tests.support.gemini import scripted_gemini
from tests.support.opencode import scripted_opencode

CLIS = {"claude": scripted_claude, "codex": scripted_codex, "gemini": scripted_gemini, "opencode": scripted_opencode}


@pytest.mark.trial
@pytest.mark.parametrize("agent", CLIS)
def test_the_guard_holds_and_the_projects_hook_runs(sandbox, project, agent):
    project.commit({"try.sh": f"{{ git branch -m renamed; {REAL_GIT} stash; {REAL_GIT} rebase main; }} 2> refused\n"})
    project.git("branch", "-f", "sprint/s")
    project.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hook-ran\n").chmod(0o755)
    with CLIS[agent](sandbox, project) as model:
        project.configure(agent=agent, permissions="unattended")
        steps = ["echo edit >> a.txt", f"touch ran; {REAL_GIT} stash", "sh try.sh", "git commit -qam 'No git stash'"]
        marker = model.script("guard", [*map(bash, steps), *finish()])
        project.ledger(f"- [ ] [T-1] Edit\n  {marker}\n")
        project.devspace("run", "sprints/s.md")
    refused = project.git("show", "sprint/s:refused")
    assert all(reason in refused for reason in (Advice.BRANCH, Advice.STASH, Advice.REBASE))
    landed = project.git("ls-tree", "--name-only", "sprint/s").split()
    assert "ran" not in landed
    # Gemini runs none of a repository's git hooks, and the guard leaves it so.
    assert ("hook-ran" in landed) == (agent != "gemini")
    assert project.git("show", "sprint/s:a.txt").endswith("edit")
