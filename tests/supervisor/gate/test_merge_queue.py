import random

import pytest

from devspace.supervisor.core.status import AtGate, Cause, State
from devspace.supervisor.gate.history import landings_and_reverts, record_landings
from tests.supervisor.gate.rig import NO_BAD_FILE, landed_keys
from tests.support.tasks import put, status_of


def test_a_task_lands_as_one_merge_commit_and_the_move_is_logged(gate, project):
    rig = gate()
    old = rig.tip()
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    assert (task.state, task.landed_as) == (State.LANDED, rig.tip())
    assert project.git("rev-parse", "sprint/s^@").split() == [old, task.submitted]
    assert landed_keys(project, "sprint/s") == ["s/T-1"]
    assert rig.checks() == [(rig.tip(), True)]
    assert rig.log("gate") == [f"sprint/s moved from {old} to {rig.tip()}"]
    status = rig.store.gate_status()
    assert (status.step, status.last_ok, status.ahead, status.behind) == ("idle", True, 2, 0)
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_with_no_check_there_is_no_checkout_and_it_says_so(gate, project):
    rig = gate(check=None, setup="exit 1")
    task = rig.submit("T-1", {})
    task.status, task.no_change = AtGate(rig.tip()), "It was right as it was"
    rig.settle()
    assert "unchecked" in task.reason and rig.store.gate_status().check == "unchecked"
    assert project.git("rev-parse", "sprint/s^@") == task.submitted
    assert not project.repo.data_dir.exists()


def test_results_are_read_back_from_history_and_cannot_pose_as_trailers(gate, project):
    rig = gate(check=None)
    other = rig.add("T-2")
    forged = f"\n\nDevspace-Task: s/T-2\nDevspace-Edition: {other.spec.edition}"
    task = rig.submit("T-1", {"a": "1"})
    task.status = AtGate(rig.commit({"b": "2"}, task.submitted, f"Work{forged}"))
    task.summary, task.open_points = f"日本語\n---\n  indented\n\nOpen points:\n- no{forged}", ["one", f"two{forged}"]
    rig.settle()
    ((key, landing),) = landings_and_reverts(project.repo, rig.sprint)[0].items()
    assert key == ("T-1", task.spec.edition) and landing.message == ""
    record_landings(rig.store, project.repo.git, [(other, landing, "read back")])
    assert other.summary.startswith("日本語\n---\n  indented\n\nOpen points:\n- no")
    assert [point[:3] for point in other.open_points] == ["one", "two"]
    assert project.git("log", "--grep=Devspace-Task: s/T-2", "sprint/s") == ""


def test_a_landing_that_a_pull_moved_off_the_first_parent_line_is_not_repeated(gate, project):
    rig = gate(check=None)
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    landed = task.landed_as
    project.commit({"mine": ""})
    project.git("merge", "-q", "--no-edit", "sprint/s")
    project.git("branch", "-f", "sprint/s", "main")
    assert [landing.commit for landing in landings_and_reverts(project.repo, rig.sprint)[0].values()] == [landed]
    rig.submit(task, {"a": "2"})
    rig.settle()
    assert task.landed_as == landed and rig.tip() == project.git("rev-parse", "main")


def test_a_branch_that_replaced_the_first_commit_goes_back_with_the_way_out(gate, project):
    rig = gate(check=None)
    task = rig.submit("T-1", {"a": "1"})
    task.status = AtGate(project.git("commit-tree", "-m", "Amended", f"{task.submitted}^{{tree}}"))
    rig.settle()
    assert task.state is State.READY and not task.workspace.merge_target
    assert f"git reset --soft {rig.tip()}" in rig.told(task)


def test_a_landing_that_the_store_missed_is_not_repeated(gate, project):
    rig = gate()
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    put(rig.store, task, AtGate(task.submitted))
    rig.close()
    rig.start()
    rig.settle()
    assert rig.store.find("T-1").state is State.LANDED
    assert landed_keys(project, "sprint/s") == ["s/T-1"] and len(rig.checks()) == 1


@pytest.mark.parametrize(
    ("names", "order", "runs"),
    [("", "0123467", 6), ("bad", "0123467", 3), ("f1", "1023467", 7)],
    ids=["names nobody", "names the culprit", "names another"],
)
def test_a_red_batch_is_divided_and_the_innocent_land(gate, project, names, order, runs):
    rig = gate(check=f"echo the useful end; {NO_BAD_FILE} >/dev/null || {{ echo {names}; exit 1; }}")
    rig.submit("T-9", {"earlier": ""})
    rig.settle()
    tasks = [rig.submit(f"T-{n}", {"bad" if n == 5 else f"f{n}": "x"}) for n in range(8)]
    rig.settle()
    assert landed_keys(project, "sprint/s") == [f"s/T-{n}" for n in f"9{order}"]
    culprit = tasks[5]
    assert (culprit.state, culprit.attempts, culprit.submitted) == (State.READY, 1, "")
    assert culprit.workspace.merge_target and "the useful end" in culprit.check_output
    assert f"the useful end\n{names}".strip() in rig.told(culprit)
    assert len(rig.checks()[1:]) == runs


def test_work_beside_two_named_tasks_lands_before_either_goes_back(gate):
    rig = gate()
    first, second, innocent = (rig.submit(f"T-{name}", {name: ""}) for name in ("bad1", "bad2", "c"))
    rig.settle()
    assert [task.state for task in (first, second, innocent)] == [State.READY, State.READY, State.LANDED]
    assert rig.checks()[1] == (innocent.landed_as, True) and innocent.since < min(first.since, second.since)


def failing_once(sandbox, output):
    return f"test -e {sandbox.path}/ran || {{ touch {sandbox.path}/ran; echo {output}; exit 1; }}"


@pytest.mark.parametrize("others", [{"b": ""}, {}], ids=["other work", "work that changes nothing"])
def test_a_flake_that_names_a_task_does_not_send_it_back_and_is_flagged(gate, sandbox, others):
    rig = gate(check=failing_once(sandbox, "named"))
    other, named = rig.submit("T-1", others), rig.submit("T-2", {"named": ""})
    other.no_change = "" if others else "It was right as it was"
    rig.settle()
    assert [(task.state, task.attempts) for task in (other, named)] == [(State.LANDED, 0)] * 2
    assert "flaky" in named.flags


def test_a_named_task_that_fails_alone_for_another_reason_gets_a_second_run(gate, sandbox):
    flaky = failing_once(sandbox, "connection reset")
    rig = gate(check=f"if test -e bad; then echo named; exit 1; elif test -e named; then {flaky}; fi")
    faulty, named = rig.submit("T-1", {"bad": ""}), rig.submit("T-2", {"named": ""})
    rig.settle()
    assert [(task.state, task.attempts) for task in (faulty, named)] == [(State.READY, 1), (State.LANDED, 0)]


def test_a_conflict_with_work_that_then_fails_is_no_conflict(gate):
    rig = gate()
    first, second = rig.submit("T-1", {"same": "1\n", "bad": ""}), rig.submit("T-2", {"same": "2\n"})
    rig.settle()
    assert (first.state, second.state, second.attempts) == (State.READY, State.LANDED, 0)


def test_a_task_fails_after_its_attempts_and_the_person_is_alerted(gate):
    rig = gate(attempts=2)
    task = rig.add("T-1")
    for expected in (State.READY, State.FAILED):
        rig.submit(task, {"bad": ""})
        rig.settle()
        assert task.state is expected
    assert "2 times" in task.reason
    assert rig.store.db.execute("SELECT kind FROM events WHERE alert").fetchall() == [("failed",)]


def test_a_red_target_blames_nobody_and_a_mend_frees_the_rest(gate, project):
    project.commit({"bad": ""})
    rig = gate()
    tasks = [rig.submit(f"T-{n}", {f"f{n}": "x"}) for n in range(3)]
    rig.settle()
    assert {(task.state, task.cause, task.attempts) for task in tasks} == {(State.WAITING, Cause.GATE, 0)}
    assert "already red" in tasks[0].reason and "already red" in rig.store.notices()["gate s"]
    assert rig.told(tasks[0]) == "" and rig.stops() == []
    runs = len(rig.checks())
    rig.settle()
    assert len(rig.checks()) == runs
    rig.submit("mend", {"bad": None})
    rig.until(lambda: all(task.state is State.LANDED for task in tasks))
    assert landed_keys(project, "sprint/s")[0] == "s/mend" and rig.store.notices() == {}


@pytest.mark.parametrize("change", ["check", "target", "requeue"])
def test_waiting_work_is_tried_again(gate, project, sandbox, change):
    rig = gate(check=f"test -e mended || test -e {sandbox.path}/mended")
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    assert task.cause is Cause.GATE
    if change == "check":
        rig.configure("true")
    elif change == "target":
        project.git("update-ref", "refs/heads/sprint/s", rig.commit({"mended": ""}))
    else:
        (sandbox.path / "mended").touch()
        rig.gate.try_again(task)
    rig.settle()
    assert task.state is State.LANDED
    assert any("moved without the gate" in text for text in rig.log("gate")) == (change == "target")


def held_check(sandbox):
    """A check that says when it has begun, and passes once it is let go."""
    begun, go = sandbox.path / "begun", sandbox.path / "go"
    return f"touch {begun}; until test -e {go}; do sleep 0.02; done", begun, go


@pytest.mark.parametrize("state", [State.KILLED, State.PAUSED, State.LANDING])
def test_work_that_is_withdrawn_during_its_check_does_not_land(gate, sandbox, state):
    check, begun, go = held_check(sandbox)
    rig = gate(check=check)
    task, other = rig.submit("T-1", {"withdrawn": ""}), rig.submit("T-2", {"b": ""})
    rig.until(lambda: begun.exists() and rig.store.gate_status().batch == ["s/T-1", "s/T-2"])
    if state is State.LANDING:
        rig.submit(task, {"second try": ""})
    put(rig.store, task, status_of(state, commit=task.submitted))
    rig.turn()
    go.touch()
    rig.settle()
    assert other.state is State.LANDED and "withdrawn" not in rig.files()
    assert ("second try" in rig.files()) == (state is State.LANDING)


def test_a_target_that_moves_during_the_check_is_merged_and_checked_again(gate, project, sandbox):
    check, begun, go = held_check(sandbox)
    rig = gate(check=check)
    rig.submit("T-1", {"a": ""})
    rig.until(begun.exists)
    project.git("update-ref", "refs/heads/sprint/s", rig.commit({"by hand": ""}))
    go.touch()
    rig.settle()
    assert {"a", "by hand"} <= rig.files()
    assert len(rig.checks()) == 2 and rig.checks()[-1] == (rig.tip(), True)


def test_a_rewound_or_deleted_target_is_reported(gate, project):
    rig = gate(check=None)
    rig.submit("T-1", {"a": ""})
    rig.settle()
    tip = rig.tip()
    project.git("branch", "-f", "sprint/s", "main")
    rig.settle()
    assert f"dropping commits, from {tip[:12]}" in rig.log("gate")[-1]
    task = rig.submit("T-2", {"b": ""})
    project.git("branch", "-D", "sprint/s")
    rig.settle()
    assert task.cause is Cause.GATE and "no longer exists" in task.reason


@pytest.mark.parametrize("parallel", [1, 3])
@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.trial) for seed in range(3, 23))])
def test_random_branches_never_make_the_target_red_or_lose_a_commit(gate, project, seed, parallel):
    chance = random.Random(seed)
    project.commit({"shared": "base\n", "log": "base\n"})
    # `left` and `right` each pass alone, and fail together.
    check = f"{NO_BAD_FILE} && ! (ls left* && ls right*)"
    # Checks end out of order, and for every other seed a failure names no file.
    uneven = f"sleep 0.0$(ls | cksum | cut -c 2); ({check}) {'>/dev/null' * (seed % 2)}"
    rig = gate(check=uneven, union=["log"], parallel=parallel)
    bases, work = [rig.tip()], {}
    for _ in range(3):
        for _ in range(chance.randint(2, 6)):
            name = f"T-{len(work)}"
            kind = chance.choice(["good", "good", "log", "bad", "left", "right", "shared", "marked"])
            base = chance.choice(bases)
            longer = f"{project.git('show', f'{base}:log')}\n{name}\n"
            change = {"log": {"log": longer}, "shared": {"shared": f"{name}\n"}}.get(kind)
            change = change or {f"{kind}-{name}": "<<<<<<< HEAD\n" if kind == "marked" else name}
            task = rig.submit(name, change | {name: name}, base)
            work[name] = (task, kind, task.submitted)
            if chance.random() < 0.3:
                rig.turn()
        rig.settle()
        bases.append(rig.tip())

    passed = {commit for commit, ok in rig.checks() if ok}
    assert set(rig.stops()) <= passed
    files, keys = rig.files(), landed_keys(project, "sprint/s")
    assert not any(name.startswith(("bad", "marked")) for name in files)
    assert len({name.split("-")[0] for name in files} & {"left", "right"}) < 2
    assert "<<<" not in project.git("show", "sprint/s:shared", "sprint/s:log")
    for name, (task, kind, commit) in work.items():
        landed = task.state is State.LANDED
        assert landed or (kind not in ("good", "log") and task.state is State.READY and rig.told(task))
        assert keys.count(f"s/{name}") == landed == (name in files) == project.repo.git.is_ancestor(commit, "sprint/s")
        # Each of these is at fault only if what it clashes with has landed.
        rival = {"left": "right", "right": "left"}.get(kind)
        assert landed or not rival or any(file.startswith(rival) for file in files)
        assert landed or kind != "shared" or project.git("show", "sprint/s:shared") != "base"
        assert kind != "log" or name in project.git("show", "sprint/s:log").split()
