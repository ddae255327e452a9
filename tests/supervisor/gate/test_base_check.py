from devspace.supervisor.core.status import State
from tests.supervisor.workspaces.places import Checks
from tests.support.waiting import until

WAITS = 'until test -e "$OUT/go"; do sleep 0.05; done; touch mended'


def test_a_red_base_is_told_while_the_workers_work(project, sandbox):
    project.shell_agent(WAITS)
    project.configure(gate={"check": "test -e mended || { echo Not built; exit 3; }", "attempts": 1})
    with project.start("run", project.ledger("- [ ] T-1 Mend it\n")) as run:
        said = next(line for line in run.stdout if "already red" in line)
        assert "status 3" in said and "Not built" in said and project.task("T-1").state is State.RUNNING
        (sandbox.path / "go").touch()
        assert run.wait() == 0
    assert project.landed() == ["s/T-1"] and project.overview().notices == []


def test_a_check_that_the_shell_cannot_read_says_why(project):
    assert "syntax error" in Checks(project, "echo )").verdict().output.lower()


def test_the_notice_goes_once_the_check_is_mended(project):
    project.shell_agent(WAITS)
    project.configure(gate={"check": "false"})
    project.devspace("run", project.ledger("- [ ] T-1 Work\n"), "--detach")
    until(lambda: project.overview().notices)
    project.configure(gate={"check": "true"})
    until(lambda: not project.overview().notices)


def test_a_landing_does_not_wait_for_the_base(project, sandbox):
    project.shell_agent(WAITS)
    project.configure(gate={"check": f"test -e mended || {{ touch {sandbox.path}/go; sleep 600; }}"})
    project.devspace("run", project.ledger("- [ ] T-1 Work\n"), timeout=100)
    assert project.landed() == ["s/T-1"] and sandbox.processes("sleep") == []


def test_ship_checks_from_clean_and_clean_frees_what_was_kept(project, sandbox):
    project.commit({".gitignore": "built\npackages\n"})
    project.shell_agent("touch $DEVSPACE_TASK")
    check = "mkdir -p built; if test -e T-2; then test -e built/earlier; else touch built/earlier; fi"
    project.configure(install=f"echo >> {sandbox.path}/installs; echo 1 > packages", cache=["built"], workers=1)
    project.configure(gate={"check": check})
    project.devspace("run", ledger := project.ledger("- [ ] T-1 One\n- [ ] T-2 Two | depends: T-1\n"))
    assert (sandbox.path / "installs").read_text() == "\n"
    assert "would fail the check" in project.devspace("ship", ledger, expect=1).stderr
    assert "speed up new workspaces" in project.devspace("clean", "--yes").stdout
    assert "speed up new workspaces" not in project.devspace("clean", "--dry-run").stdout
