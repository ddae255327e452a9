"""A tick means that the work is on the target."""

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.gate import history
from devspace.supervisor.gate.reopening import Audit
from devspace.supervisor.gate.watch import OwnMoves
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.report import build_report
from tests.support.in_process import without_rounds
from tests.support.waiting import until


@pytest.fixture
def rig(gate, project):
    """T-1 and T-2 have landed, and T-3 was ticked by hand."""
    rig = gate(check=None)
    rig.ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n- [x] [T-3] Three\n")
    rig.ledgers = Ledgers(rig.ctx)
    without_rounds(rig.ctx, rig.ledgers.open(rig.ledger, project.repo))
    rig.steps.insert(0, rig.ledgers)
    for name in ("T-1", "T-2"):
        rig.submit(rig.store.find(name), {"a": name})
        rig.settle()
    rig.until(lambda: "[ ]" not in rig.ledger.read_text() and not rig.ctx.jobs)
    return rig


def states(tasks):
    return [task.state for task in tasks]


def test_a_landing_that_is_reset_off_the_target_is_open_again_until_it_is_back(rig, project):
    landed, ready = State.LANDED, State.READY
    tip = rig.tip()
    project.git("branch", "-f", rig.target, f"{tip}^")
    assert states(project.overview().tasks) == states(build_report(project.repo, "s").tasks) == [landed, ready, landed]
    rig.until(lambda: "[ ] [T-2]" in rig.ledger.read_text() and not rig.ctx.jobs)
    assert states(rig.store.current()) == [landed, ready, landed] and rig.ledger.read_text().count("[x]") == 2
    assert tip[:12] in rig.store.find("T-2").reason
    assert "Not landed, and so left out: 1 task" in rig.ship()
    assert "[ ] [T-2]" in project.git("show", "main:sprints/s.md")
    project.git("branch", "-f", rig.target, tip)
    rig.until(lambda: "[ ]" not in rig.ledger.read_text())


@pytest.mark.parametrize("back", [1, 2])
def test_a_target_that_is_put_back_has_its_landings_again(rig, project, back):
    tip = rig.tip()
    project.git("branch", "-f", rig.target, f"{tip}~{back}")
    rig.until(lambda: rig.ledger.read_text().count("[ ]") == back and not rig.ctx.jobs)
    project.git("branch", "-f", rig.target, tip)
    rig.until(lambda: "[ ]" not in rig.ledger.read_text())
    assert set(states(rig.store.current())) == {State.LANDED}


def test_only_moves_that_end_where_the_gate_left_the_branch_are_its_own():
    moves = OwnMoves()
    for old, new in ("ab", "bc"):
        moves.add("main", old, new)
    assert [moves.account_for("main", known, "c") for known in "abcx"] == [True, True, False, False]
    # Reset before anyone saw its last landing, and then put back.
    assert [moves.account_for("main", known, tip) for known, tip in ("ab", "bc")] == [False, False]


def test_the_tip_that_the_gate_has_just_left_is_answered_without_git(rig, project, monkeypatch):
    left, landings = rig.tip(), history.history_of(project.repo.git, "s")
    rig.submit("T-4", {"b": ""})
    rig.settle()
    rig.until(lambda: not rig.ctx.jobs)
    tip = rig.tip()
    monkeypatch.delattr(history, "_read")
    assert [{task for task, _ in landings.at(one)} for one in (left, tip)] == [{"T-1", "T-2"}, {"T-1", "T-2", "T-4"}]


def test_a_target_that_moves_during_an_audit_is_audited_only_where_it_ends(rig, project, monkeypatch):
    first, last = (project.git("rev-parse", f"{rig.target}~{n}") for n in (1, 2))
    make, find, asked = Audit.__init__, Audit.find, []

    def make_and_move(*args):
        make(*args)
        project.git("branch", "-f", rig.target, last)

    monkeypatch.setattr(Audit, "__init__", make_and_move)
    monkeypatch.setattr(Audit, "find", lambda audit, tip: asked.append(tip) or find(audit, tip))
    project.git("branch", "-f", rig.target, first)
    rig.until(lambda: rig.ledger.read_text().count("[ ]") == 2 and not rig.ctx.jobs)
    assert set(asked) == {last}


def test_a_task_that_is_open_again_can_be_ticked_by_hand(rig, project):
    project.git("branch", "-f", rig.target, f"{rig.target}^")
    without_rounds(rig.ctx, rig.ledgers.open(rig.ledger, project.repo))
    assert rig.store.find("T-2").state is State.READY
    rig.until(lambda: not rig.store.find("T-2").spec.done)
    rig.ledger.write_text(rig.ledger.read_text().replace("[ ]", "[x]"))
    rig.until(lambda: rig.store.find("T-2").state is State.LANDED)


@pytest.mark.parametrize("message", [("-m", "My own words"), ("--no-edit",)])
def test_work_that_was_squashed_by_hand_stays_landed(rig, project, message):
    project.git("merge", "-q", "--squash", rig.target)
    if "--no-edit" in message:
        project.write("a", "resolved by hand")
    project.git("commit", "-qa", *message)
    project.commit({"a": "changed since"})
    project.git("branch", "-D", rig.target)
    without_rounds(rig.ctx, rig.ledgers.open(rig.ledger, project.repo))
    rig.settle()
    assert set(states(rig.store.current())) == {State.LANDED} and "[ ]" not in rig.ledger.read_text()


def test_a_revert_that_is_taken_off_and_put_back_counts_again(project):
    project.shell_agent('echo work > "$DEVSPACE_TASK"')
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [H-1] Held | external\n")
    project.devspace("run", ledger, "--detach")
    project.wait("T-1", "landed")
    project.devspace("revert", "T-1")
    tip = project.git("rev-parse", "sprint/s")
    for place, state, line in ((f"{tip}^", "landed", "[x] [T-1]"), (tip, "held", "[ ] [T-1]")):
        project.git("branch", "-f", "sprint/s", place)
        project.wait("T-1", state)
        until(lambda line=line: line in ledger.read_text())


def test_a_second_try_is_stopped_and_saved_when_the_landing_is_back(project):
    project.shell_agent("""
        test -e "$OUT/first" || { touch "$OUT/first"; echo one > work.txt; exit; }
        echo two > work.txt; touch "$OUT/second"; exec sleep 600
    """)
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [H-1] Held | external\n"), "--detach")
    project.wait("T-1", "landed")
    tip = project.git("rev-parse", "sprint/s")
    project.git("branch", "-f", "sprint/s", "main")
    until((project.sandbox.path / "second").exists)
    project.git("branch", "-f", "sprint/s", tip)
    project.wait("T-1", "landed")
    assert "its worker was stopped and the newer work saved" in project.devspace("log", "T-1").stdout
    until(lambda: not project.git("branch", "--list", "devspace/*"))
    saved = project.git("for-each-ref", "--format=%(refname)", "refs/devspace/saved/s/T-1").split()
    assert project.git("show", f"{saved[-1]}:work.txt") == "two" and project.git("rev-parse", "sprint/s") == tip


@pytest.mark.trial
def test_a_new_run_does_the_task_again(project):
    project.shell_agent('echo x >> "$OUT/runs"; echo work > work.txt')
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger)
    project.git("branch", "-f", "sprint/s", "main")
    project.devspace("run", ledger)
    assert project.landed() == ["s/T-1"] and ledger.read_text() == "- [x] [T-1] One\n"
    assert (project.sandbox.path / "runs").read_text() == "x\nx\n"
