"""Two clones in one process. A machine that is not being turned is frozen."""

import time
from pathlib import Path

import pytest

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Cause, Running, State
from devspace.supervisor.spend.explain import spent_dollars
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.spend.totals import Totals, on_all_machines
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces import worktree
from tests.supervisor.gate.rig import add_remote, clone, landed_keys, script, shared_refs
from tests.supervisor.gate.strict import add_strict_remote, sign_with_ssh
from tests.support.made_up import token
from tests.support.tasks import put, status_of, worker_at

CLAIM = "refs/devspace/shared/s/claims/T-1"


@pytest.fixture
def bare(project):
    return add_remote(project)


@pytest.fixture
def machines(gate, sandbox, bare):
    def make(lease=1.5, **spec):
        rigs = [gate(clone(sandbox, bare, name), check=None, remote="origin", lease=lease) for name in ("ann", "bob")]
        for rig in rigs:
            rig.steps.insert(0, rig.sharing)
            rig.task = rig.add("T-1", **spec)
        return rigs

    return make


def start(rig):
    """As the scheduler and the launcher would. Returns the worktree."""
    task = rig.task
    rig.until(lambda: task.state is State.READY and rig.sharing.claim(task))
    folder = WorkerFolder(rig.project.repo.data_dir / task.id)
    task.worker = worker_at(folder.path, f"devspace/s/{task.id}", base=rig.tip())
    worktree.ensure(
        rig.project.repo, folder, task.worker.branch, rig.sharing.starting_point(task) or rig.tip(), [".env"]
    )
    put(rig.store, task, Running())
    return folder.worktree


def both(rigs, condition):
    rigs[0].until(lambda: rigs[1].turn() or condition())


def freeze(rig):
    rig.until(lambda: not rig.ctx.jobs)


def commit(rig, folder, name, text):
    (folder / name).write_text(text)
    rig.git("add", "-f", name, cwd=folder)
    rig.git("commit", "-qm", "Work", cwd=folder)


def renew(rig, project, bare):
    """Twice, since one renewal may have been under way."""
    for _ in range(2):
        before = project.git("rev-parse", CLAIM, cwd=bare)
        rig.until(lambda before=before: project.git("rev-parse", CLAIM, cwd=bare) != before)


@pytest.mark.parametrize("kind", ["loose", "token", "secret file", "review", "purged"])
def test_what_does_not_travel_with_a_claim(gate, project, sandbox, bare, kind):
    rig = gate(clone(sandbox, bare, "ann"), check=None, remote="origin", lease=0.6, review=kind == "review")
    rig.steps.insert(0, rig.sharing)
    rig.task = rig.add("T-1")
    folder = start(rig)
    freeze(rig)
    name = ".env.local" if kind == "secret file" else "scratch"
    if kind == "purged":
        other = project.git("commit-tree", "-m", "Anew", "main^{tree}", cwd=bare)
        project.git("update-ref", "refs/heads/main", other, cwd=bare)
    if kind == "loose":
        (folder / name).write_text("x")
    else:
        commit(rig, folder, name, token() if kind == "token" else "x")
    renew(rig, project, bare)
    assert name not in project.git("log", "--name-only", "--all", cwd=bare)
    assert ("force-pushed" in "".join(rig.store.notices().values())) == (kind == "purged")


def test_one_machine_wins_and_the_other_sees_who_runs_it_and_that_it_landed(machines, project, bare):
    rigs = machines(lease=60)
    both(rigs, lambda: not any(rig.sharing.pending("s") for rig in rigs))
    assert [rig.sharing.claim(rig.task) for rig in rigs] == [False, False]
    both(rigs, lambda: not any(rig.sharing.claiming(rig.task) for rig in rigs))
    winner, loser = sorted(rigs, key=lambda rig: rig.task.cause is Cause.REMOTE)
    assert winner.sharing.claim(winner.task) and not loser.sharing.claim(loser.task)
    assert (loser.task.state, loser.task.machine) == (State.RUNNING, winner.task.machine)
    assert winner.project.root.name in loser.task.reason

    winner.task.summary = "Made a."
    winner.submit(winner.task, {"a": ""})
    winner.settle()
    assert shared_refs(project, bare) == []
    loser.until(lambda: loser.task.state is State.LANDED)
    assert (loser.tip(), loser.task.summary) == (winner.tip(), "Made a.")


def test_a_task_that_landed_since_the_last_fetch_is_not_claimed(machines, project, bare):
    ann, bob = machines(lease=60)
    bob.until(lambda: not bob.sharing.pending("s"))
    start(ann)
    ann.submit(ann.task, {"a": ""})
    ann.settle()
    bob.until(lambda: bob.task.state is State.LANDED or bob.sharing.claim(bob.task))
    assert bob.task.state is State.LANDED
    bob.until(lambda: not bob.sharing.pending("s"))
    assert shared_refs(project, bare) == []


def test_a_renewed_claim_holds_whatever_the_clocks_say(machines, monkeypatch):
    ann, bob = rigs = machines()
    ann.ctx.environments["s"] = ann.project.env | {"GIT_COMMITTER_DATE": "2001-01-01T00:00:00"}
    start(ann)
    bob.until(lambda: bob.task.cause is Cause.REMOTE)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 86400)
    end = time.monotonic() + 3
    both(rigs, lambda: time.monotonic() > end or bob.task.state is State.READY)
    assert bob.task.cause is Cause.REMOTE


def test_a_frozen_machines_work_is_picked_up_and_it_cannot_land(machines, project, bare):
    ann, bob = machines()
    ann.project.write(".env", "SECRET=1")
    folder = start(ann)
    commit(ann, folder, "half-done", "1")
    ann.until(lambda: "half-done" in project.git("ls-tree", CLAIM, cwd=bare))
    commit(ann, folder, ".env", "SECRET=1")
    renew(ann, project, bare)
    freeze(ann)
    assert "SECRET" not in project.git("log", "-p", "--all", cwd=bare)

    assert (start(bob) / "half-done").read_text() == "1"
    assert "Another machine began" in bob.told(bob.task)
    # Woken in the middle of a landing, with nothing to tell it that time has passed.
    ann.steps.remove(ann.sharing)
    ann.submit(ann.task, {"from ann": ""})
    ann.settle()
    assert (ann.task.state, ann.task.cause) == (State.RUNNING, Cause.REMOTE) and (folder / "half-done").exists()
    bob.submit(bob.task, {"from bob": ""})
    bob.settle()
    assert landed_keys(project, "sprint/s", bare) == ["s/T-1"] and "from ann" not in bob.files()


def test_claims_are_renewed_while_a_pre_push_hook_runs(machines, project, sandbox, bare):
    ann, _ = machines(lease=0.5)
    runs, go = sandbox.path / "hook-runs", sandbox.path / "go"
    script(ann.project.repo.common / "hooks/pre-push", f"cat >> {runs}; until test -e {go}; do sleep 0.05; done")
    start(ann)
    ann.submit(ann.task, {"a": ""})
    ann.until(runs.exists)
    claim = project.git("rev-parse", CLAIM, cwd=bare)
    ann.until(lambda: project.git("rev-parse", CLAIM, cwd=bare) != claim)
    go.touch()
    ann.settle()
    assert landed_keys(project, "sprint/s", bare) == ["s/T-1"]
    assert runs.read_text().split()[1:3] == [ann.tip(), "refs/heads/sprint/s"] and runs.read_text().count("\n") == 1


def test_an_expired_claim_on_an_external_task_waits_for_a_person(machines):
    ann, bob = machines(lease=0.5, external=True)
    start(ann)
    freeze(ann)
    bob.task.approval = "given earlier"
    bob.until(lambda: bob.task.state is State.HELD)
    assert bob.task.approval == "" and "may have acted" in bob.task.reason
    bob.close()
    bob.start()
    bob.steps.insert(0, bob.sharing)
    bob.until(lambda: not bob.sharing.pending("s"))
    assert bob.store.find("T-1").state is State.HELD


@pytest.mark.parametrize(
    ("state", "cause"), [(State.FAILED, Cause.NONE), (State.KILLED, Cause.NONE), (State.WAITING, Cause.QUESTION)]
)
def test_a_task_that_needs_a_person_is_run_again_only_when_one_asks(machines, state, cause):
    ann, bob = rigs = machines(lease=0.5)
    start(ann)
    put(ann.store, ann.task, status_of(state, cause, "its own reason"))
    ann.until(lambda: not ann.sharing.pending("s"))
    bob.until(lambda: bob.task.state is state)
    end = time.monotonic() + 1
    bob.until(lambda: time.monotonic() > end)
    assert bob.task.state is state and "ann" in bob.task.reason

    transitions.retry(bob.store, bob.task)
    start(bob)
    both(rigs, lambda: ann.task.cause is Cause.REMOTE or state is State.KILLED)


def test_a_claim_that_is_not_used_is_given_back(machines, project, bare):
    ann, bob = machines()
    ann.until(lambda: ann.sharing.claim(ann.task))
    bob.until(lambda: bob.task.cause is Cause.REMOTE)
    ann.until(lambda: not shared_refs(project, bare))
    bob.until(lambda: bob.task.state is State.READY)


def test_a_claim_that_cannot_be_read_expires(machines, project, bare):
    project.git("push", "-q", "origin", f"HEAD:{CLAIM}", "HEAD:refs/devspace/shared/s/spend/someone")
    ann, _ = machines(lease=0.5)
    ann.until(lambda: "unknown machine" in ann.task.reason)
    assert not (start(ann) / "anything").exists() and ann.sprint.remote_usd == 0


def test_each_machine_counts_what_the_others_spent(machines):
    rigs = machines()
    for rig, usd in zip(rigs, (1.5, 4.0), strict=True):
        payer = Payer("s", "T-1", rig.task.serial, "worker", "claude")
        record(rig.store.db, payer, [Usage("response", "model", time.time(), usd=usd)], {})
    both(rigs, lambda: [rig.sprint.remote_usd for rig in rigs] == [4.0, 1.5])
    assert not any(rig.sprint.remote_is_estimate for rig in rigs)
    record(rig.store.db, payer, [Usage("unpriced", "mystery", time.time(), input=1_000_000)], {})
    both(rigs, lambda: rigs[0].sprint.remote_usd == 19)
    assert [spent_dollars(on_all_machines(Totals(), rig.sprint)) for rig in rigs] == ["~$19.00", "$1.50"]


def test_without_the_remote_running_work_goes_on_and_nothing_is_claimed(machines, bare):
    ann, _ = machines()
    start(ann)
    other = ann.add("T-2")
    away = bare.rename(bare.with_name("away"))
    ann.until(lambda: not ann.sharing.claim(other) and ann.sharing.cut_off("s"))
    assert ann.task.at_work and not ann.sharing.pending("s") and not ann.sharing.claiming(other)
    assert "unreachable" in ann.store.notices()["remote s"]
    transitions.requeue(ann.store, ann.task, "handed back")
    assert ann.sharing.claim(ann.task)
    away.rename(bare)
    ann.until(lambda: ann.sharing.claim(other))
    assert ann.store.notices() == {}


def test_a_remote_that_takes_no_claims_says_so(machines, bare):
    script(Path(bare, "hooks/pre-receive"), "echo 'only branches here' >&2; exit 1")
    ann, _ = machines()
    ann.until(lambda: not ann.sharing.claim(ann.task) and ann.sharing.cut_off("s"))
    assert "only branches here" in ann.sharing.cut_off("s")


def test_a_strict_remote_takes_claims_and_the_work_with_them(gate, project):
    sign_with_ssh(project)
    bare = add_strict_remote(project)
    project.git("config", "gpg.ssh.program", "false")
    rig = gate(check=None, remote="origin", lease=1.5, squash=True, message="$type: $summary")
    rig.steps.insert(0, rig.sharing)
    rig.task = rig.add("T-1")
    rig.until(lambda: rig.sharing.claim(rig.task) or "could not sign" in str(rig.store.notices()))
    assert not shared_refs(project, bare)
    project.git("config", "--unset", "gpg.ssh.program")
    folder = start(rig)
    (folder / "a").write_text("x")
    rig.git("add", "a", cwd=folder)
    rig.git("commit", "-qm", "wip", "--no-gpg-sign", cwd=folder)
    renew(rig, project, bare)
    assert project.git("show", f"{CLAIM}^:a", cwd=bare) == "x" and not (bare / "refused").exists()
