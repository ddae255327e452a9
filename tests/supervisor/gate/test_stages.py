import json

import pytest

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Cause, State
from devspace.supervisor.core.task import SUBMISSION, Evidence, Flag
from devspace.supervisor.gate import hand_back
from devspace.supervisor.gate.history import history_of, landings_and_reverts, message_of, report_in
from devspace.supervisor.gate.outcomes import ForReview
from devspace.supervisor.gate.stages import order
from tests.supervisor.gate.rig import landed_keys
from tests.support.tasks import worker_at


def test_a_doubt_waits_for_a_person_and_the_rest_is_checked_again_without_it(gate, monkeypatch):
    def doubt(candidate):
        if "odd" in candidate.changed:
            candidate.note("odd", "adds an odd file", Flag.CHECK_EDITED, "+odd")
            return ForReview("is odd")
        return None

    rig = gate()
    monkeypatch.setattr("devspace.supervisor.gate.merge_queue.AFTER_CHECK", [*order.AFTER_CHECK, doubt])
    first, odd, last = (rig.submit(name, {name: ""}) for name in ("first", "odd", "last"))
    red = rig.submit("red", {"odd": "", "bad": ""})
    rig.settle()
    assert (first.state, last.state, red.state, odd.cause) == (State.LANDED, State.LANDED, State.READY, Cause.REVIEW)
    assert "odd" not in rig.files() and set(rig.stops()) <= {commit for commit, ok in rig.checks() if ok}
    assert odd.reason.startswith("is odd") and odd.evidence[-1].details == "+odd"
    transitions.pass_review(rig.store, odd, "")
    rig.settle()
    assert (odd.state, odd.flags) == (State.LANDED, [Flag.CHECK_EDITED])


@pytest.mark.parametrize("names", [("weak", "bad"), ("bad", "weak")])
def test_a_weakened_check_vouches_for_no_other_work(project, gate, names):
    project.write("check.sh", "test ! -e bad && test ! -e broken\n")
    project.git("add", "check.sh")
    project.git("commit", "-qm", "Add a check")
    rig = gate(check="sh check.sh", review=True)
    changes = {"weak": {"check.sh": "exit 0\n", "broken": ""}, "bad": {"bad": ""}}
    tasks = {name: rig.submit(name, changes[name]) for name in names}
    rig.settle()
    assert "check.sh" in tasks["weak"].doubt and tasks["bad"].state is State.READY
    assert "passes without it. It printed nothing." in rig.told(tasks["bad"])


def test_work_for_review_is_checked_first_and_together(gate):
    rig = gate(review=True)
    tasks = [rig.submit(f"T-{n}", {f"f{n}": ""}) for n in range(3)]
    rig.settle()
    assert {task.cause for task in tasks} == {Cause.REVIEW} and len(rig.checks()) == 1
    assert all("passed" in task.evidence[-1].text for task in tasks)


def test_evidence_is_renewed_except_what_came_with_the_commit(gate):
    rig = gate(check=None)
    task = rig.submit("T-1", {"a": ""})
    task.evidence = [Evidence(SUBMISSION, "left out data.csv", Flag.LEFT_OUT), Evidence("old", "", Flag.TESTS_EDITED)]
    rig.settle()
    assert (task.state, task.flags) == (State.LANDED, [Flag.UNCHECKED, Flag.LEFT_OUT])


def test_an_empty_task_goes_back_once_and_then_waits_for_a_person(gate):
    rig = gate(attempts=1)
    task = rig.submit("T-1", {})
    rig.settle()
    assert (task.state, task.attempts) == (State.READY, 0) and "--no-change" in rig.told(task)
    rig.submit(task, {})
    rig.settle()
    assert (task.cause, task.flags, rig.stops()) == (Cause.REVIEW, [Flag.NO_CHANGE], [])
    hand_back.return_with_comments(rig.store, task, "Look again")
    rig.submit(task, {})
    rig.settle()
    transitions.pass_review(rig.store, task, "")
    rig.settle()
    assert (task.state, task.flags) == (State.LANDED, [Flag.NO_CHANGE])


def test_a_change_that_was_undone_or_had_landed_already_is_none(gate):
    rig = gate()
    undone = rig.submit("T-1", {"a": None}, rig.commit({"a": ""}))
    first, twin = rig.submit("T-2", {"b": ""}), rig.submit("T-3", {"b": ""})
    rig.settle()
    assert (undone.state, first.state, twin.state) == (State.READY, State.LANDED, State.READY)
    assert "changed nothing" in undone.reason and "changed nothing" in twin.reason


def test_some_tasks_may_change_nothing(gate):
    rig = gate()
    tasks = [rig.submit(name, {}, category=name) for name in ("research", "Review", "external", "explained")]
    tasks[2].external, tasks[3].no_change = True, "It was mended last week"
    rig.settle()
    assert {task.state for task in tasks} == {State.LANDED}
    assert [task.flags for task in tasks] == [[], [], [], [Flag.NO_CHANGE]]
    assert "mended last week" in tasks[3].evidence[0].text


def test_verify_must_pass_with_the_work_and_is_flagged_if_it_needs_none(gate):
    rig = gate(check=None, setup="touch built")
    proven = rig.submit("T-1", {"a": ""}, verify="test -e built && test -e a")
    idle = rig.submit("T-2", {"b": ""}, verify="test -e a")
    false = rig.submit("T-3", {"c": ""}, verify="echo no such feature; test -e d")
    rig.settle()
    assert (proven.state, proven.flags) == (State.LANDED, [Flag.UNCHECKED])
    assert (idle.state, idle.flags) == (State.LANDED, [Flag.UNCHECKED, Flag.VERIFY_PROVES_NOTHING])
    assert (false.state, false.attempts) == (State.READY, 1) and "no such feature" in rig.told(false)
    assert "no such feature" in false.evidence[-1].details and "c" not in rig.files()


def test_verify_binds_a_task_that_says_it_needed_no_change(gate):
    rig = gate()
    task = rig.submit("T-1", {}, verify="test -e a")
    task.no_change = "It is there already"
    rig.settle()
    assert task.state is State.READY and "fails its verify command" in task.reason


@pytest.mark.parametrize(("breaker", "state"), [("target", State.WAITING), ("task", State.READY)])
def test_a_set_up_that_fails_under_verify_is_blamed_on_whoever_broke_it(gate, project, breaker, state):
    project.commit({"broken" if breaker == "target" else "sound": ""})
    rig = gate(setup="test ! -e broken")
    task = rig.submit("T-1", {"a": "", "broken": ""}, verify="test -e a")
    rig.settle()
    assert (task.state, task.attempts) == (state, breaker == "task")


def failing(sandbox, *runs, when="true"):
    """A check that fails on these runs, counting from 1 those for which `when` holds."""
    count, cases = sandbox.path / "count", "|".join(map(str, runs))
    return f"{when} || exit 0; echo >> {count}; case $(grep -c '' {count}) in {cases}) echo hiccup; false; esac"


def results(rig):
    return "".join("P" if passed else "F" for _, passed in rig.checks())


@pytest.mark.parametrize(("size", "runs"), [(1, "FPP"), (4, "FPPPP")])
def test_a_flake_blames_nobody_and_takes_two_passes(gate, sandbox, size, runs):
    rig = gate(check=failing(sandbox, 1))
    tasks = [rig.submit(f"T-{n}", {f"f{n}": ""}) for n in range(size)]
    rig.settle()
    assert results(rig) == runs and rig.checks()[-2:] == [(rig.tip(), True)] * 2
    for task in tasks:
        assert (task.state, task.attempts, task.flags) == (State.LANDED, 0, [Flag.FLAKY])
        assert [found.details for found in task.evidence if found.flag] == ["hiccup"]


def test_one_lucky_pass_lands_nothing_even_when_the_same_work_comes_again(gate, sandbox):
    rig = gate(check=failing(sandbox, 1, 3, 5, 7, when="test -e a"))
    task = rig.add("T-1")
    for attempt in (1, 2):
        rig.submit(task, {"a": ""})
        rig.settle()
        assert (task.state, task.attempts, task.flags) == (State.READY, attempt, [Flag.FLAKY])
    assert "only some of the time" in rig.told(task) and rig.stops() == []


def test_a_flake_is_still_flagged_after_a_review_and_a_move_of_the_target(gate, project, sandbox):
    rig = gate(check=failing(sandbox, 1), review=True)
    task = rig.submit("T-1", {"a": ""})
    rig.settle()
    project.git("update-ref", "refs/heads/sprint/s", rig.commit({"by hand": ""}))
    transitions.pass_review(rig.store, task, "")
    rig.settle()
    assert (task.state, task.flags, results(rig)) == (State.LANDED, [Flag.FLAKY], "FPPP")


def test_flags_outlive_a_crash_just_after_the_target_moved(gate, monkeypatch):
    rig = gate()
    monkeypatch.setattr(rig.gate, "_record", lambda *_: rig.ctx.stopping.set())
    rig.submit("T-1", {"a": ""}, touches=("b",))
    rig.until(rig.ctx.stopping.is_set)
    rig.close()
    rig.start()
    task = rig.store.find("T-1")
    assert task.state is State.LANDING and "a" in rig.files()
    rig.settle()
    assert (task.state, task.flags) == (State.LANDED, [Flag.OUTSIDE_TOUCHES])


def test_a_target_that_fails_once_is_not_called_red(gate, sandbox):
    rig = gate(check=f"test ! -e bad || exit 1; {failing(sandbox, 1)}")
    task = rig.submit("T-1", {"bad": ""})
    rig.settle()
    assert (results(rig), task.state, rig.store.notices()) == ("FFFPP", State.READY, {})


def test_a_flaky_verify_blames_nobody(gate, sandbox):
    rig = gate()
    task = rig.submit("T-1", {"a": ""}, verify=f"test -e a || exit 1; {failing(sandbox, 1)}")
    rig.settle()
    assert (task.state, task.attempts, task.flags) == (State.LANDED, 0, [Flag.FLAKY])


def test_a_flake_on_the_base_is_logged_and_raises_no_notice(gate, sandbox):
    rig = gate(check=failing(sandbox, 1))
    transitions.start(rig.store, with_worker(rig.add("T-1"), sandbox), False)
    rig.gate.check_base(rig.sprint)
    rig.until(lambda: rig.log("flaky"))
    assert (results(rig), rig.store.notices()) == ("FPP", {}) and "hiccup" in rig.log("flaky")[0]


def with_worker(task, sandbox):
    task.worker = worker_at(sandbox.path / task.id, "branch")
    return task


def test_a_flake_does_not_stop_a_shipment_and_is_told(gate, project, sandbox):
    rig = gate(check=failing(sandbox, 2))
    rig.submit("T-1", {"a": ""}, done=True)
    rig.settle()
    project.commit({"b": ""})
    said = rig.ship()
    assert said.startswith("Shipped") and "flaky" in said and "hiccup" in said and results(rig) == "PFPP"


def test_exactly_the_landings_that_were_not_checked_alone_are_marked(gate, project):
    rig = gate()
    tasks = [rig.submit(f"T-{n}", {"bad" if n == 2 else f"f{n}": ""}) for n in range(6)]
    tasks[0].summary, tasks[1].summary = "Did it", "Devspace-Batched: true"
    rig.settle()
    line = set(project.git("rev-list", "--first-parent", "main..sprint/s").split())
    marked = set(project.git("rev-list", "--first-parent", "--grep=^Devspace-Batched:", "sprint/s").split())
    assert len(line) == len(landed_keys(project, "sprint/s")) == 5
    assert line - marked == set(rig.stops()) == {commit for commit, ok in rig.checks() if ok} & line
    rig.close()
    history_of.cache_clear()
    rig.start()
    found = landings_and_reverts(project.repo, rig.sprint)[0]
    assert {landing.commit for landing in found.values()} == line
    assert report_in(message_of(project.repo.git, found["T-0", tasks[0].spec.edition].commit)) == ("Did it", [])


def test_work_beyond_its_touches_is_flagged_and_lands(gate):
    rig = gate()
    near = rig.submit("T-1", {"web/package.json": "{}", "yarn.lock": ""}, touches=("web",))
    far = rig.submit("T-2", {"src/a": "", "lib/b": ""}, touches=("src",))
    rig.settle()
    assert (near.state, near.flags, far.state, far.flags) == (State.LANDED, [], State.LANDED, [Flag.OUTSIDE_TOUCHES])
    assert far.evidence[0].details == "lib/b"


def test_a_lock_file_that_only_caught_up_is_no_change_unless_that_was_the_task(gate, project):
    def lock(version, revision):
        return json.dumps({"revision": revision, "packages": {"node_modules/a": {"version": version}}})

    project.commit({f"{folder}/package-lock.json": lock("1", 1) for folder in "abc"})
    rig = gate(check=None)
    idle = rig.submit("T-1", {"a/package-lock.json": lock("1", 2)})
    asked = rig.submit("T-2", {"b/package-lock.json": lock("1", 2)}, details="Bring the lock file up to date")
    upgrade = rig.submit("T-3", {"c/package-lock.json": lock("2", 1)})
    rig.settle()
    assert (idle.state, asked.state, upgrade.state) == (State.READY, State.LANDED, State.LANDED)
    assert "changed nothing but a/package-lock.json" in idle.reason


@pytest.mark.trial
def test_a_check_that_the_sandbox_failed_goes_on_once_allowed_and_is_no_flake(gate, project, sandbox):
    needed = sandbox.home / "needed"
    needed.touch()
    rig = gate(check=f"cat {needed}")
    allowed = project.config["sandbox"] | {"mode": "on"}
    project.configure(sandbox=allowed)
    task = rig.submit("T-1", {"a": "1"})
    rig.until(lambda: task.state is State.WAITING)
    project.configure(sandbox=allowed | {"read": [str(needed)]})
    rig.until(lambda: task.state is State.LANDED)
    assert not task.flags
