import contextlib
import os
import random
import signal
import time

import pytest

from devspace.supervisor.core.status import Cause
from tests.supervisor.machines.clones import Clones
from tests.support.waiting import until


def ledger(count):
    return "".join(f"- [ ] [T-{number}] Task {number}\n" for number in range(count))


def test_each_task_lands_once_though_one_clone_dies_and_another_freezes(sandbox):
    agent = "echo $CLONE >> $DEVSPACE_TASK; git add .; git commit -qm Begin; "
    agent += "until test -e $OUT/go-$CLONE; do sleep 0.1; done"
    clones = Clones(sandbox, 3, ledger(5) + "- [ ] [T-9] Last | depends: T-0, T-1\n", agent, workers=1, lease=3)
    dead, frozen, survivor = clones.projects
    taken = {}
    for project in clones.projects:
        clones.start(project)
        (taken[project],) = clones.working(project)
    claim = f"refs/devspace/shared/s/claims/{taken[dead].id}"
    until(lambda: taken[dead].id in dead.git("ls-tree", claim, cwd=clones.bare))
    survivor.wait(taken[dead].id, "running", "clone-0")
    assert "clone-0" in survivor.devspace("status").stdout

    clones.kill(dead)
    clones.freeze(frozen)
    (sandbox.path / "go-clone-2").touch()
    assert clones.finish(survivor) == 0
    clones.wake(frozen)
    assert clones.finish(frozen) == 0

    assert clones.landings() == {f"s/T-{number}": 1 for number in (0, 1, 2, 3, 4, 9)} and clones.left_over() == []
    assert survivor.git("show", f"sprint/s:{taken[dead].id}") == "clone-0\nclone-2"
    lost = frozen.task(taken[frozen].id)
    assert not lost.worker.run.live and frozen.git("show", f"{lost.saved_ref}:{lost.id}") == "clone-1"
    assert (frozen.root / "sprints/s.md").read_text().count("[x]") == 6


def test_a_failure_is_shared_and_can_be_retried_anywhere(sandbox):
    agent = "echo $CLONE >> $OUT/runs; test $CLONE = clone-1; touch work"
    clones = Clones(sandbox, 2, ledger(1), agent, workers=1, lease=60)
    first, second = clones.projects
    first.devspace("run", "sprints/s.md", expect=1)
    assert "failed on" in second.devspace("run", "sprints/s.md", expect=1).stdout
    assert second.task("T-0").cause is Cause.REMOTE
    second.devspace("retry", "T-0")
    second.wait("T-0", "landed")
    first.devspace("run", "sprints/s.md")
    assert (sandbox.path / "runs").read_text().split() == ["clone-0", "clone-1"]


def test_with_no_remote_in_reach_run_says_so_and_the_sprint_goes_on_when_it_is_back(sandbox):
    clones = Clones(sandbox, 1, ledger(2), "touch $DEVSPACE_TASK", workers=1, lease=6)
    (project,) = clones.projects
    away = clones.bare.rename(clones.bare.with_name("away"))
    assert "origin is unreachable" in project.devspace("run", "sprints/s.md", expect=4, timeout=60).stdout
    assert {task.state for task in project.overview().tasks} == {"ready"}
    away.rename(clones.bare)
    project.wait("T-1", "landed")


@pytest.mark.trial
@pytest.mark.parametrize("seed", [1, 2])
def test_supervisors_killed_at_random_land_each_shared_task_once(sandbox, seed):
    chance = random.Random(seed)
    clones = Clones(sandbox, 2, ledger(40), "sleep 0.5; echo $CLONE > $DEVSPACE_TASK", workers=2, lease=20)
    for project in clones.projects:
        clones.start(project)
    kills = 0
    while kills < 30 and all(run.poll() is None for run in clones.runs.values()):
        time.sleep(chance.uniform(0.2, 1))
        if pid := chance.choice(clones.projects).overview().supervisor:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                kills += 1
    assert [clones.finish(project) for project in clones.projects] == [0, 0] and kills > 5
    assert clones.landings() == {f"s/T-{number}": 1 for number in range(40)} and clones.left_over() == []
