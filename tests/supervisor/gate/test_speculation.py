import pytest

from devspace.supervisor.core.status import AtGate, Cause, Paused, State
from devspace.supervisor.queue.view import read_queues
from tests.supervisor.gate.rig import NO_BAD_FILE, landed_keys, script
from tests.support.tasks import put, status_of


class HeldChecks:
    """Each is named by the tasks' files that it sees, and ends when the test lets it."""

    def __init__(self, sandbox):
        self.folder = sandbox.path / "checks"
        self.folder.mkdir()
        self.command = (
            f'name="{self.folder}/$(echo $(ls | grep -v -e README -e toml))"; '
            'echo $$ $PWD $DEVSPACE_PORT >> "$name.run"; '
            f'until test -e "$name.go" -o -e {self.folder}/$$.go -o -e {self.folder}/all.go; do sleep 0.02; done; '
            f"{NO_BAD_FILE} >/dev/null || {{ cat {self.folder}/output 2>/dev/null; exit 1; }}"
        )

    def begun(self):
        return {path.stem for path in self.folder.glob("*.run") if path.read_text()}

    def runs(self, name):
        return [line.split() for line in (self.folder / f"{name}.run").read_text().splitlines()]

    def let_go(self, *names):
        for name in names or ["all"]:
            (self.folder / f"{name}.go").touch()


@pytest.fixture
def held(sandbox):
    return HeldChecks(sandbox)


def test_arrivals_are_checked_on_top_of_those_in_flight_and_land_in_order(gate, project, held):
    rig = gate(check=held.command, parallel=3)
    tasks = []
    for name, begun in [("a", "a"), ("b", "a b"), ("c", "a b c")]:
        tasks.append(rig.submit(f"T-{name}", {name: ""}))
        rig.until(lambda begun=begun: begun in held.begun())
    tasks += [rig.submit("T-d", {"d": ""}), rig.submit("T-e", {"e": ""})]
    rig.until(lambda: rig.store.gate_status().line == ["s/T-d", "s/T-e"])
    assert rig.store.gate_status().batch == ["s/T-a", "s/T-b", "s/T-c"]
    places = [held.runs(name)[0] for name in held.begun()]
    assert len({folder for _, folder, _ in places}) == len({port for _, _, port in places}) == 3

    held.let_go("a b")
    rig.until(lambda: "a b c d e" in held.begun())
    assert rig.stops() == []
    held.let_go()
    rig.settle()
    assert landed_keys(project, "sprint/s") == [task.key for task in tasks]
    assert sorted(rig.checks()) == sorted((commit, True) for commit in rig.stops()) and len(rig.stops()) == 4
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_failure_ends_the_checks_on_top_of_it_and_the_others_go_on_without_it(gate, project, sandbox, held):
    rig = gate(check=held.command, parallel=4)
    tasks = [rig.submit(f"T-{name}", {name: ""}) for name in ("a", "bad", "c", "d")]
    rig.until(lambda: held.begun() == {"a", "a bad", "a bad c", "a bad c d"})
    held.let_go("a bad")
    rig.until(lambda: {"a c", "a c d"} <= held.begun())
    pointless = {int(held.runs(name)[0][0]) for name in ("a bad c", "a bad c d")}
    rig.until(lambda: not pointless & {process.pid for process in sandbox.processes()})
    assert tasks[1].state is State.LANDING, "nobody is blamed for what lies on work that has yet to pass"

    held.let_go("a")
    rig.until(lambda: tasks[1].state is State.READY)
    assert len(held.runs("a bad")) == 2 and len(held.runs("a")) == 1
    held.let_go()
    rig.settle()
    assert landed_keys(project, "sprint/s") == ["s/T-a", "s/T-c", "s/T-d"]
    assert [task.attempts for task in tasks] == [0, 1, 0, 0]


@pytest.mark.parametrize(("above_names", "serves"), [("bad", True), ("c", False), ("bad c", False)])
def test_a_check_above_a_failure_is_the_second_failure_if_both_name_that_task_alone(gate, held, above_names, serves):
    rig = gate(check=held.command, parallel=4)
    faulty, innocent = rig.submit("T-1", {"bad": ""}), rig.submit("T-2", {"c": ""})
    (held.folder / "output").write_text("bad")
    rig.until(lambda: held.begun() == {"bad", "bad c"})
    # Only its first run ends. The second waits, as does the check above.
    first = held.runs("bad")[0][0]
    held.let_go(first, "")
    rig.until(lambda: len(held.runs("bad")) == 2 and "c" in held.begun())
    (held.folder / "output").write_text(above_names)
    held.let_go("bad c", "c")
    rig.until(lambda: sorted(passed for _, passed in rig.checks()) == [False, False, True, True])
    if not serves:
        rig.turn(0.3)
        assert faulty.state is State.LANDING
        held.let_go()
    rig.settle()
    assert (faulty.state, innocent.state, len(rig.checks())) == (State.READY, State.LANDED, 4 if serves else 5)


def test_a_named_task_is_tried_first_and_later_arrivals_join_the_others(gate, held):
    rig = gate(check=held.command)
    (held.folder / "output").write_text("bad")
    tasks = [rig.submit(f"T-{name}", {name: ""}) for name in ("a", "bad", "c")]
    held.let_go("a bad c", "")
    rig.until(lambda: "bad" in held.begun())
    tasks.append(rig.submit("T-d", {"d": ""}))
    rig.until(lambda: "s/T-d" in rig.store.gate_status().line)
    held.let_go("bad")
    rig.until(lambda: tasks[1].state is State.READY and "a c d" in held.begun())
    held.let_go()
    rig.settle()
    assert [task.state for task in tasks] == [State.LANDED, State.READY, State.LANDED, State.LANDED]
    assert held.begun() - {".run"} == {"a bad c", "bad", "a c d"} and len(held.runs("bad")) == 1


def test_nothing_is_checked_on_top_of_a_named_task(gate, held):
    rig = gate(check=held.command, parallel=2)
    (held.folder / "output").write_text("bad")
    tasks = [rig.submit(f"T-{name}", {name: ""}) for name in ("a", "bad", "c", "d")]
    held.let_go("a bad")
    rig.until(lambda: {"bad", "a"} <= held.begun())
    held.let_go()
    rig.settle()
    assert [task.attempts for task in tasks] == [0, 1, 0, 0] and len(held.runs("a")) == 1


def test_what_fails_only_on_top_of_faulty_work_is_not_blamed(gate, held):
    rig = gate(check=held.command, parallel=4)
    faulty, innocent = rig.submit("T-1", {"bad": "", "same": "1\n"}), rig.submit("T-2", {"c": ""})
    clashing = rig.submit("T-3", {"same": "3\n"})
    held.let_go("bad c same")
    rig.until(lambda: [passed for _, passed in rig.checks()] == [False, False])
    held.let_go()
    rig.settle()
    assert [(task.state, task.attempts) for task in (faulty, innocent, clashing)] == [
        (State.READY, 1),
        (State.LANDED, 0),
        (State.LANDED, 0),
    ]


def test_work_that_was_checked_on_top_of_withdrawn_work_is_checked_again_without_it(gate, sandbox, held):
    rig = gate(check=held.command, parallel=2)
    first, second = rig.submit("T-1", {"a": ""}), rig.submit("T-2", {"b": ""})
    held.let_go("a b")
    rig.until(lambda: rig.checks() and "a" in held.begun())
    put(rig.store, first, status_of(State.PAUSED, commit=first.submitted))
    pointless = int(held.runs("a")[0][0])
    rig.until(lambda: "b" in held.begun() and pointless not in {process.pid for process in sandbox.processes()})
    held.let_go()
    rig.settle()
    assert isinstance(first.status, Paused) and second.state is State.LANDED
    assert "a" not in rig.files() and rig.checks()[-1] == (rig.tip(), True)


def test_nothing_is_checked_on_top_of_work_that_will_wait_for_a_person(gate, held):
    rig = gate(check=held.command, parallel=2, review=True)
    waiting, approved = rig.submit("T-1", {"a": ""}), rig.submit("T-2", {"b": ""})
    approved.status = AtGate(approved.submitted, reviewed=True)
    rig.until(lambda: held.begun() == {"a", "b"})
    held.let_go()
    rig.settle()
    assert (waiting.cause, approved.state, len(rig.checks())) == (Cause.REVIEW, State.LANDED, 2)


def test_a_shipment_does_not_wait_for_work_that_arrives_after_it(gate, held):
    rig = gate(check=held.command, parallel=2)
    rig.submit("T-1", {"a": ""})
    rig.until(held.begun)
    order = []
    turn = rig.gate.take_turn(rig.sprint, lambda _: order.append(late.state))
    turn.send(None)
    late = rig.submit("T-2", {"b": ""})
    rig.turn()
    held.let_go()
    rig.settle()
    turn.close()
    assert (order, late.state) == ([State.LANDING], State.LANDED)


def test_checks_that_run_e2e_tests_take_turns(gate, project, sandbox):
    go = sandbox.path / "go"
    script(sandbox.path / "bin/playwright", f"until test -e {go}; do sleep 0.02; done")
    project.commit({"Makefile": "check:\n\tplaywright test\n"})
    rig = gate(parallel=2)
    project.configure(gate={"check": "make check", "parallel": 2})
    rig.ctx.environments["s"] = project.env | {"PATH": f"{sandbox.path}/bin:{project.env['PATH']}"}
    tasks = [rig.submit(f"T-{n}", {f"f{n}": ""}) for n in range(2)]
    rig.until(lambda: [(len(queue.holders), len(queue.waiting)) for queue in read_queues()] == [(1, 1)])
    go.touch()
    rig.settle()
    assert {task.state for task in tasks} == {State.LANDED}


def test_work_that_began_on_a_newer_target_does_not_answer_for_its_commits(gate, project, held):
    rig = gate(check=held.command, parallel=2, review=True)
    rig.submit("T-1", {"a": ""})
    rig.until(held.begun)
    project.git("update-ref", "refs/heads/sprint/s", rig.commit({"mine": ""}))
    late = rig.submit("T-2", {"b": ""}, files=("b",))
    rig.until(lambda: late.state is not State.LANDING or "b mine" in held.begun())
    held.let_go()
    rig.settle()
    assert (late.cause, late.attempts) == (Cause.REVIEW, 0), late.reason


@pytest.mark.parametrize("parallel", [1, 3])
def test_work_that_cannot_be_checked_out_holds_up_no_other(gate, parallel):
    rig = gate(parallel=parallel)
    first, faulty, last = (rig.submit(f"T-{n}", {name: ""}) for n, name in enumerate(["a", "x" * 300, "c"]))
    rig.settle()
    assert (first.state, faulty.state, last.state) == (State.LANDED, State.WAITING, State.LANDED)
    assert "too long" in faulty.reason and faulty.attempts == 0
    assert all((commit, True) in rig.checks() for commit in rig.stops())
