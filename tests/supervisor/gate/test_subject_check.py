"""A hook that will refuse the default subject is known before the work is done."""

import pytest

from devspace.supervisor.core.status import State
from tests.supervisor.gate.rig import script
from tests.supervisor.gate.strict import COMMIT_MSG, subjects
from tests.support.waiting import until

LINE = 'message = "$type: $summary"'
WAITS = 'until [ -e "$OUT/go" ]; do sleep 0.05; done; echo x > $DEVSPACE_TASK'


def test_spawn_and_run_give_the_line_to_add_while_the_workers_go_on(project):
    script(project.repo.common / "hooks/commit-msg", COMMIT_MSG)
    project.shell_agent(WAITS)
    said = project.devspace("spawn", "Fix it").stdout
    assert "refused 'A-1: Add an example': not conventional" in said and LINE in said
    said = project.devspace("run", project.ledger("- [ ] [T-1] One\n"), "--detach").stdout
    assert "refused 'T-1: Add an example'" in said and LINE in said
    project.configure(gate={"message": "$type: $summary"})
    until(lambda: not project.overview().notices, project.overview)
    (project.sandbox.path / "go").touch()
    project.wait("T-1", State.LANDED)
    assert subjects(project, "main..sprint/s")[-1] == "feat: one"


@pytest.mark.trial
def test_a_hook_that_takes_the_subject_is_asked_once(project):
    script(project.repo.common / "hooks/commit-msg", f'head -1 "$1" >> "{project.sandbox.path}/asked"')
    project.shell_agent(WAITS)
    assert not any("hook" in project.devspace("spawn", "Work").stdout for _ in range(2))
    assert (project.sandbox.path / "asked").read_text() == "A-1: Add an example\n"


def test_a_job_takes_a_usual_subject_that_the_hook_takes(project):
    script(project.repo.common / "hooks/commit-msg", COMMIT_MSG)
    project.shell_agent("echo x > a")
    project.devspace("exec", "--thread", "t", "Fix the parser")
    assert project.git("log", "--format=%s", "--branches", "^main") == "fix: fix the parser"


@pytest.mark.trial
@pytest.mark.parametrize("gate", [{}, {"message": "$type: $summary"}])
def test_a_prompt_that_begins_with_a_name_passes_a_hook_that_takes_no_capital(project, gate):
    script(project.repo.common / "hooks/commit-msg", "grep -q '^feat: [[:lower:]]' \"$1\"")
    project.configure(gate=gate)
    project.shell_agent("echo x > a")
    project.devspace("exec", "API docs")
    assert project.git("log", "--format=%s", "--branches", "^main") == "feat: work on API docs"


@pytest.mark.trial
@pytest.mark.parametrize(("hook", "gate"), [("echo not conventional; exit 1", {}), (COMMIT_MSG, {"message": "$title"})])
def test_a_job_that_could_not_be_committed_does_not_start(project, hook, gate):
    script(project.repo.common / "hooks/commit-msg", hook)
    project.configure(gate=gate)
    project.shell_agent('touch "$OUT/spent"')
    failed = project.devspace("exec", "Add a", expect=1)
    assert all(words in failed.stdout + failed.stderr for words in ("not conventional", "gate.message", "--read-only"))
    assert not (project.sandbox.path / "spent").exists() and project.git("branch") == "* main"
    project.devspace("exec", "--read-only", "Explain a")
