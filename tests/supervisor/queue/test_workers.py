"""The queue as a sprint uses it."""

import time

import pytest

from tests.support.claude import bash, finish, scripted_claude
from tests.support.waiting import until


def waiter(desk, who):
    return until(lambda: next((entry for entry in desk.queue("e2e").waiting if who in entry.command), None), who)


# Claude Code's own limit for a command is two minutes. The short form lowers it, to show the same in seconds.
@pytest.mark.parametrize(("limit", "wait"), [("1000", 3), pytest.param(None, 135, marks=pytest.mark.trial)])
def test_real_claude_code_is_put_in_the_queue_and_waits_without_a_request(desk, project, limit, wait):
    project.commit({"web/suite.sh": 'echo "suite ran in ${PWD##*/} under ${DEVSPACE_HOLDS%/*}" | tee result\n'})
    project.configure(permissions="unattended", e2e={"commands": ["sh suite.sh"]})
    with scripted_claude(desk.sandbox, project) as claude:
        step = bash("cd web && sh suite.sh | tail -1")
        if limit:
            step["input"]["timeout"] = int(limit)
        marker = claude.script("a", [step, *finish()])
        desk.hold("other", lock="e2e")
        run = project.start("run", project.ledger(f"- [ ] [T-1] Run the suite\n  {marker}\n"))
        assert "T-1" in waiter(desk, "suite.sh").task
        asked = len(claude.requests)
        time.sleep(wait)  # What is shown is that nothing happens in this time.
        assert len(claude.requests) == asked
        assert len(claude.asked("a")) == 1
        desk.finish("other")
        assert "suite ran in web under e2e" in claude.wait("a", 1).news
        assert run.wait() == 0, run.stdout.read()


@pytest.mark.trial
def test_a_runner_behind_a_make_target_and_a_package_script_waits_with_no_configuration(desk, project):
    package = '{"scripts": {"test:e2e": "sh ./playwright test"}}'
    runner = 'echo "ran under ${DEVSPACE_HOLDS%/*}" | tee result\n'
    project.commit(
        {"Makefile": "e2e:\n\tcd web && npm run test:e2e\n", "web/package.json": package, "web/playwright": runner}
    )
    project.configure(permissions="unattended")
    with scripted_claude(desk.sandbox, project) as claude:
        marker = claude.script("a", [bash("make e2e"), *finish()])
        desk.hold("other", lock="e2e")
        run = project.start("run", project.ledger(f"- [ ] [T-1] Run the suite\n  {marker}\n"))
        assert "T-1" in waiter(desk, "make e2e").task
        desk.finish("other")
        assert "ran under e2e" in claude.wait("a", 1).news
        assert run.wait() == 0, run.stdout.read()


def test_the_gates_check_takes_its_turn(desk, project):
    project.shell_agent("echo new > new.txt")
    project.configure(gate={"check": "devspace e2e -- test -e README.md"})
    desk.hold("other", lock="e2e")
    run = project.start("run", project.ledger("- [ ] [T-1] Add a file\n"))
    waiter(desk, "README.md")
    assert project.task("T-1").state != "landed"
    desk.finish("other")
    assert run.wait() == 0, run.stdout.read()


def test_a_command_agents_run_waits_too_and_its_other_commands_do_not(desk, project):
    runner = 'echo "ran under ${DEVSPACE_HOLDS%/*}" > result\n'
    package = '{"scripts": {"test:e2e": "sh ./playwright test"}}'
    project.commit({"Makefile": "other:\n\techo 'a b' > other\n", "package.json": package, "playwright": runner})
    project.shell_agent("make other; npm run test:e2e")
    desk.hold("other", lock="e2e")
    run = project.start("run", project.ledger("- [ ] [T-1] Run the suite\n"))
    assert "T-1" in waiter(desk, "npm run test:e2e").task
    assert (project.worktree("T-1") / "other").exists() and not (project.worktree("T-1") / "result").exists()
    desk.finish("other")
    assert run.wait() == 0, run.stdout.read()
    assert project.git("show", "sprint/s:result") == "ran under e2e"
