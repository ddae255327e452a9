"""What waits or has finished costs a round nothing, and is still seen to when its time comes."""

import random

import pytest

from devspace.supervisor.core import records, transitions
from devspace.supervisor.core.status import Ready, State, Unfunded
from devspace.supervisor.core.task import Spec
from devspace.supervisor.gate.reopening import Audit
from devspace.supervisor.ledger import plans
from devspace.supervisor.machines.shared_sprint import SharedSprint
from devspace.supervisor.sprints import scheduling
from devspace.supervisor.sprints.scheduling import Scheduling
from tests.supervisor.gate.rig import add_remote
from tests.support.in_process import InProcess


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def rest(supervisor):
    sprints = supervisor.store.sprints
    supervisor.until(lambda: not supervisor.ctx.jobs and all(one.settled for one in sprints.values()))


def random_ledger(chance):
    for n in range(60):
        depends = f" | depends: T-{chance.randrange(n)}" if n and chance.random() < 0.4 else ""
        fields = chance.choice(["", " | files: a", " | files: a", " | priority: high | files: a", " | external"])
        yield f"- [ ] [T-{n}] Task {n}{depends}{fields}\n"


def history_of_statuses(project, seed, from_scratch):
    """No agent runs. `from_scratch` has the store read again before each round, so that every task is looked at."""
    chance, history = random.Random(seed), []
    project.shell_agent("true")
    project.configure(workers=3)
    with InProcess(project, "".join(random_ledger(chance))) as supervisor:
        store, step = supervisor.store, supervisor.dispatch.scheduling
        for _ in range(60):
            sprint, tasks = store.sprints["s"], store.current()
            running = [task for task in tasks if task.at_work]
            if (roll := chance.random()) < 0.2 or not running:
                sprint.active, sprint.remote_usd = chance.random() < 0.8, chance.choice([0, 0, 0, 1e6])
                store.save_sprint(sprint)
            elif roll < 0.3 and (killed := [task for task in tasks if task.state is State.KILLED]):
                transitions.retry(store, killed[0])
            elif roll < 0.45:
                transitions.kill(store, chance.choice(running), "no")
            else:
                transitions.land(store, chance.choice(running), "c", "", [], "landed")
            if from_scratch:
                store.reload()
            step.reconcile()
            history.append([task.status for task in store.current()])
        for serial in [*step.slots]:
            step._release(serial)
            step.launcher.forget(serial)
    return history


@pytest.mark.parametrize("seed", [1, 2])
def test_looking_at_what_changed_comes_to_the_same_as_looking_at_everything(sandbox, monkeypatch, seed):
    monkeypatch.setattr(scheduling, "_AT_FIRST", 2)
    sparing = history_of_statuses(sandbox.project("one"), seed, from_scratch=False)
    monkeypatch.setattr(scheduling, "_AT_FIRST", 1000)
    assert sparing == history_of_statuses(sandbox.project("other"), seed, from_scratch=True)
    seen = {status for statuses in sparing for status in statuses}
    assert Ready(reason="waiting for a free worker") in seen
    assert any(isinstance(status, Unfunded) for status in seen)


def test_a_landing_looks_at_no_task_that_waits_or_has_finished(project, monkeypatch):
    project.shell_agent('touch "$DEVSPACE_TASK"')
    others = (f"- [ ] [B-{n}] Blocked | depends: H-1\n- [x] [F-{n}] Finished\n" for n in range(20))
    with InProcess(project, "- [ ] [T-1] One\n- [ ] [H-1] Held | external\n" + "".join(others)) as supervisor:
        store = supervisor.store
        supervisor.sprints.start("s")
        supervisor.until(lambda: store.find("T-1").at_work)
        supervisor._round()
        sorted_out, read = calls_of(monkeypatch, Scheduling, "_sort_out"), calls_of(monkeypatch, records, "decode")
        parsed, ticked = calls_of(monkeypatch, plans, "_parse"), project.root / "sprints/s.md"
        supervisor.until(lambda: store.find("T-1").spec.done)
        assert "[x] [T-1]" in ticked.read_text()
        assert {task.id for _, task in sorted_out} == {"T-1"}
        assert not [text for text, _ in read if '"F-' in text]
        assert not parsed
        rest(supervisor)


def test_a_shared_sprint_looks_at_no_waiting_task_that_the_remote_does_not_name(project, monkeypatch):
    add_remote(project)
    project.configure(gate={"remote": "origin"})
    project.shell_agent('touch "$DEVSPACE_TASK"')
    followed = calls_of(monkeypatch, SharedSprint, "_follow_claim")
    with InProcess(project, "- [ ] [T-1] One\n- [ ] [H-1] Held | external\n- [ ] [B-1] B | depends: H-1") as supervisor:
        supervisor.sprints.start("s")
        supervisor.until(lambda: supervisor.store.find("T-1").spec.done)
        rest(supervisor)
    assert {task.id for _, task, _ in followed} == {"T-1"}


def test_an_audit_and_a_tick_work_out_no_edition_of_a_waiting_task(project, monkeypatch):
    project.shell_agent('touch "$DEVSPACE_TASK"')
    with InProcess(project, "- [ ] [T-1] One\n- [ ] [H-1] Held | external\n") as supervisor:
        store, git = supervisor.store, project.repo.git
        supervisor.sprints.start("s")
        supervisor.until(lambda: store.find("T-1").spec.done)
        rest(supervisor)
        asked, edition = set(), Spec.edition.fget
        monkeypatch.setattr(Spec, "edition", property(lambda spec: asked.add(spec.id) or edition(spec)))
        audit = Audit(git, store, store.sprints["s"], None)
        audit.apply(audit.find(git.resolve("sprint/s")))
        assert plans.tick(project.root / "sprints/s.md", store.find("T-1").spec, done=False)
    assert asked == {"T-1"}


def test_a_new_supervisor_reads_a_finished_sprint_only_if_it_has_changed(project, monkeypatch):
    project.shell_agent('touch "$DEVSPACE_TASK"')
    with InProcess(project, "- [ ] [T-1] One\n") as supervisor:
        supervisor.sprints.start("s")
        rest(supervisor)
    with InProcess(project) as supervisor:
        read, parsed = calls_of(monkeypatch, records, "decode"), calls_of(monkeypatch, plans, "_parse")
        rest(supervisor)
        assert (read, parsed, supervisor.store.tasks.in_memory()) == ([], [], [])
    project.git("branch", "-f", "sprint/s", "HEAD")
    project.ledger("- [x] [T-1] One\n- [ ] [T-2] Two\n")
    with InProcess(project) as supervisor:
        supervisor.until(lambda: [task.id for task in supervisor.store.unfinished("s")] == ["T-1", "T-2"])


def test_nothing_stays_in_memory_of_a_spawned_task_that_was_shipped(project):
    project.shell_agent('echo x >> "$DEVSPACE_TASK"')
    with InProcess(project) as supervisor:
        store, ctx = supervisor.store, supervisor.ctx
        for name in ("A-1", "A-2"):
            supervisor.ask(supervisor.tasks, "spawn", "Work", None, None)
            rest(supervisor)
            supervisor.ask(supervisor.sprints, "ship", name, False)
            rest(supervisor)
        supervisor._round()
        assert [sprint.name for sprint in store.open_sprints()] == ["adhoc/A-2"]
        assert "adhoc/A-1" not in {*ctx.environments, *ctx.configs._followed, *store.moves, *store.sprints.held}
        assert not store.tasks.held
        task, sprint = store.find("A-1"), store.find_sprint("A-1")
        assert (task.state, bool(sprint.shipped_as)) == (State.LANDED, True)
        assert task is store.tasks[task.serial]
        assert sprint is store.sprints[sprint.name]
