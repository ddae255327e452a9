import os
import subprocess
import sys
import time
from unittest import mock

from devspace.supervisor.core.status import Cause, Running, State
from devspace.supervisor.queue.view import read_queues
from tests.support.sandbox import DEVSPACE
from tests.support.tasks import put
from tests.support.waiting import until


def land_in_turn(rig, *changes):
    """One round each, in a checkout that is kept between them."""
    put(rig.store, rig.add("still-running"), Running())
    tasks = []
    for number, change in enumerate(changes):
        tasks.append(rig.submit(f"T-{number}", change))
        rig.settle()
    return [task.state for task in tasks]


def test_nothing_that_a_check_leaves_reaches_the_next(gate, project, sandbox):
    project.commit({".gitignore": "cache/\n", "hidden": "clean\n"})
    clean = "test ! -e cache && test ! -e stray && ! grep dirty README.md hidden"
    mess = "mkdir -p cache/x; git init -q cache/x; chmod 500 cache; touch stray; echo dirty >> README.md"
    worse = (
        "if test -e 1; then git update-index --skip-worktree hidden; echo dirty > hidden; fi; test ! -e 2 || rm .git"
    )
    daemon = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(300)' &"
    rig = gate(check=f"{clean} && {{ {mess}; {worse}; {daemon} }}")
    assert land_in_turn(rig, *({str(n): ""} for n in range(4))) == [State.LANDED] * 4
    assert sandbox.processes() == []


def test_each_candidate_gets_setup_copied_files_and_the_sprints_environment(gate, project):
    project.commit({".gitignore": ".env\ninstalled\n", "requirements": "a\n"})
    project.write(".env", "TOKEN=1\n")
    check = 'cmp requirements installed && grep -q TOKEN .env && test "$FLAVOUR" = mint && test "$DEVSPACE_PORT" -gt 0'
    rig = gate(check=check, setup="cp requirements installed", copy=[".env"])
    rig.ctx.environments["s"] = project.env | {"FLAVOUR": "mint"}
    assert land_in_turn(rig, {"a": ""}, {"requirements": "a\nb\n"}) == [State.LANDED] * 2


def test_a_check_of_two_lines_is_red_if_the_first_fails(gate, project):
    rig = gate()
    project.configure(gate={"check": "test ! -e bad\necho on"})
    assert land_in_turn(rig, {"sound": ""}) == [State.LANDED]
    task = rig.submit("T-1", {"bad": ""})
    rig.settle()
    assert task.attempts == 1 and "status 1" in rig.told(task) and "bad" not in rig.files()


def test_what_another_user_owns_is_named_and_work_still_lands(gate, project):
    def unlink(path, real=os.unlink, **options):
        if os.fspath(path).endswith("theirs"):
            raise PermissionError(1, "Operation not permitted")
        real(path, **options)

    # Without .git, the checkout is removed by this process, where the refusal is simulated, and not by git.
    rig = gate(check="mkdir foreign && touch foreign/theirs && rm .git")
    with mock.patch("os.unlink", unlink):
        assert land_in_turn(rig, {"a": ""}, {"b": ""}) == [State.LANDED] * 2
    assert f"moved to {project.repo.data_dir / 'set-aside'}" in "".join(rig.store.notices().values())


def test_output_is_bounded_plain_and_without_secrets(gate, project):
    noise = r"seq 500000; printf '10%%\r99%%\r\033[31mlast \377 %s\n' $API_TOKEN"
    rig = gate(check=f"test ! -e bad || {{ {noise}; exit 7; }}")
    rig.ctx.environments["s"] = project.env | {"API_TOKEN": "made-up-secret"}
    task = rig.submit("T-1", {"bad": ""})
    rig.settle()
    assert task.check_output.endswith("500000\nlast \ufffd [API_TOKEN]") and len(task.check_output) <= 8000
    assert "exited with status 7" in rig.told(task)


def test_a_hung_check_blames_nobody_and_the_rest_land(gate, sandbox):
    rig = gate(check="test ! -e hang || sleep 300", timeout=1)
    hanging, other = rig.submit("T-1", {"hang": ""}), rig.submit("T-2", {"b": ""})
    rig.settle()
    assert (hanging.state, hanging.cause, hanging.attempts) == (State.WAITING, Cause.GATE, 0)
    assert "timed out" in hanging.reason and rig.told(hanging) == ""
    assert other.state is State.LANDED and sandbox.processes() == []


def test_a_hang_that_names_its_task_costs_one_timeout(gate, sandbox):
    rig = gate(check=f"test ! -e hang || {{ echo hang | tee -a {sandbox.path}/hung; sleep 300; }}", timeout=1)
    hanging, other = rig.submit("T-1", {"hang": ""}), rig.submit("T-2", {"b": ""})
    rig.settle()
    assert (hanging.cause, other.state, (sandbox.path / "hung").read_text()) == (Cause.GATE, State.LANDED, "hang\n")


def test_a_check_that_always_hangs_is_not_halved(gate, sandbox):
    rig = gate(check=f"echo >> {sandbox.path}/begun; sleep 300", timeout=0.5)
    tasks = [rig.submit(f"T-{n}", {f"f{n}": ""}) for n in range(4)]
    rig.settle()
    assert {task.cause for task in tasks} == {Cause.GATE} and (sandbox.path / "begun").read_text() == "\n\n"


def test_waiting_in_the_lock_queue_is_not_a_hang(gate, project, sandbox):
    holder = subprocess.Popen([DEVSPACE, "e2e", "--", "cat"], stdin=subprocess.PIPE, cwd=project.root)
    until(lambda: any(queue.holders for queue in read_queues()))
    rig = gate(check="devspace e2e -- true", timeout=4)
    task = rig.submit("T-1", {"a": ""})
    rig.until(lambda: any(queue.waiting for queue in read_queues()))
    began = rig.store.gate_status().step_since
    rig.until(lambda: time.time() > began + 5.5)
    assert task.state is State.LANDING
    holder.communicate()
    rig.settle()
    assert task.state is State.LANDED


def test_stopping_ends_the_check_and_a_new_supervisor_ends_an_orphan(gate, project, sandbox):
    begun = sandbox.path / "begun"
    rig = gate(check=f"test -e {begun} || {{ touch {begun}; sleep 300; }}")
    task = rig.submit("T-1", {"a": ""})
    rig.until(begun.exists)
    rig.close()
    assert task.state is State.LANDING and sandbox.processes() == []
    folder = project.repo.data_dir / "gate"
    orphan = subprocess.Popen(["sleep", "300"], env=project.env | {"DEVSPACE_WORKER": str(folder)})
    (project.repo.common / "worktrees/worktree/index.lock").touch()
    rig.start()
    rig.settle()
    assert rig.store.find("T-1").state is State.LANDED and orphan.wait(5) < 0
