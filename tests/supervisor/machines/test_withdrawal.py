"""Abandoning a sprint that is on a remote."""

import time

import pytest

from devspace.supervisor.core.pull_request import PullRequest, PullState
from devspace.supervisor.core.status import State
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shared import Claim, Standing
from devspace.supervisor.machines.claims import RecordWriter
from devspace.supervisor.system.commits import Committer
from devspace.supervisor.system.errors import Exit
from tests.supervisor.gate.rig import script
from tests.supervisor.gate.undoing import Team
from tests.supervisor.machines.clones import Clones
from tests.support.waiting import until

pytestmark = pytest.mark.trial

SAVED = "refs/devspace/saved/s"
CLAIM = "refs/devspace/shared/s/claims/T-2"


@pytest.fixture
def team(project, bare, request):
    """Its sprint is cut from a commit that the remote's main lacks."""
    with Team(project, remote="origin", **getattr(request, "param", {})) as team:
        team.land("T-1", {"a": "1"})
        yield team


def abandon(team):
    return team.ask(team.undo, "abandon", "s")


def refs(team, bare):
    return team.project.git("for-each-ref", "--format=%(refname)", cwd=bare).split()


def claim_elsewhere(team, standing, lease=300):
    committer = Committer(team.project.repo.git, team.project.env, 60, lambda: None)
    claim = Claim("T-2", team.store.find("T-2").spec.edition, "other", "laptop", standing, lease)
    commit = RecordWriter(committer, team.ctx.config("s").gate, "s").claim(claim)
    team.project.git("push", "-qf", "origin", f"{commit}:{CLAIM}")
    return commit


def test_the_branch_and_claims_are_saved_and_deleted_and_a_new_run_starts_afresh(project, bare, team):
    ahead, claim = team.commit({"theirs": ""}), claim_elsewhere(team, Standing.FAILED)
    project.git("push", "-q", "origin", f"{ahead}:refs/heads/sprint/s")
    assert "Deleted sprint/s on origin" in abandon(team)
    assert refs(team, bare) == ["refs/heads/main"] and "sprint" not in project.git("branch", "-a")
    assert project.git("rev-parse", f"{SAVED}/@remote/1^", f"{SAVED}/@claim/1^").split() == [ahead, claim]
    assert abandon(team) == "Abandoned s."
    team.ask(team.sprints, "load", str(team.ledger))
    team.until(lambda: team.states() == ["Ready", "Blocked", "Blocked"])
    team.land("T-1", {"b": "2"})
    assert team.files("origin/sprint/s") == {"b"}


def test_a_live_claim_refuses_until_it_has_stayed_the_same_for_a_lease(bare, team):
    for _ in range(2):
        claim_elsewhere(team, Standing.RUNNING, lease=0.5)
        refusal, lapsed = abandon(team), time.time() + 0.5
        assert refusal.status is Exit.NEEDS_PERSON and "T-2 (running on laptop)" in refusal.message
        assert team.store.find("T-1").state is State.LANDED and len(refs(team, bare)) == 3
        team.until(lambda lapsed=lapsed: time.time() > lapsed)
    assert "Abandoned" in abandon(team) and refs(team, bare) == ["refs/heads/main"]


def test_a_remote_that_is_away_refuses_or_moves_keeps_everything_until_a_later_try(project, bare, team, monkeypatch):
    claim_elsewhere(team, Standing.KILLED)
    before, late = refs(team, bare), team.commit({"late": ""})
    away = bare.rename(bare.with_name("away"))
    answer = abandon(team)
    assert "unreachable" in answer.message and "devspace abandon s" in answer.hint and team.store.sprints["s"].abandoned
    away.rename(bare)
    hook = script(bare / "hooks/update", "test $1 != refs/heads/sprint/s")
    assert "refused" in abandon(team).message and refs(team, bare) == before
    hook.unlink()

    def land_meanwhile(*_):
        project.git("push", "-q", str(bare), f"{late}:refs/heads/sprint/s")

    with monkeypatch.context() as patch:
        patch.setattr(Remote, "has_pull_request", land_meanwhile)
        assert "stale info" in abandon(team).message and refs(team, bare) == before
    assert late in abandon(team) and refs(team, bare) == ["refs/heads/main"]


@pytest.mark.parametrize("team", [{"target": "develop"}], indirect=True)
def test_a_named_target_stays_without_its_claims(bare, team):
    claim_elsewhere(team, Standing.FAILED)
    abandon(team)
    assert refs(team, bare) == ["refs/heads/develop", "refs/heads/main"]


@pytest.mark.parametrize("opened_here", [True, False])
def test_a_branch_with_a_pull_request_stays(project, bare, team, opened_here):
    if opened_here:
        team.store.sprints["s"].pull_request = PullRequest(PullState.CLOSED, number=1, tidied=True)
    else:
        project.git("push", "-q", "origin", "sprint/s:refs/pull/1/head")
    for _ in range(2):
        assert "git push origin -d sprint/s" in abandon(team) and "refs/heads/sprint/s" in refs(team, bare)


def test_a_spawned_task_with_a_pull_request_keeps_its_branch(project, bare, team):
    team.ask(team.tasks, "spawn", "Work", None, None)
    team.until(lambda: team.store.find("A-1").state is State.LANDED)
    team.store.find_sprint("A-1").pull_request = PullRequest(PullState.CLOSED, number=1, tidied=True)
    assert "keeps its copy" in team.ask(team.undo, "abandon", "A-1")
    assert "refs/heads/sprint/A-1-work" in refs(team, bare)


def test_another_machine_does_not_push_the_work_back(sandbox):
    clones = Clones(sandbox, 2, "- [ ] [T-1] One\n", "echo $CLONE > $DEVSPACE_TASK", workers=1, lease=60)
    first, second = clones.projects
    for project in clones.projects:
        project.devspace("run", "sprints/s.md")
    first.devspace("abandon", "s", "--yes")
    with (second.root / "sprints/s.md").open("a") as ledger:
        ledger.write("- [ ] [T-2] Two\n")
    assert "force-pushed or deleted" in second.devspace("run", "sprints/s.md", expect=4).stdout
    assert first.git("branch", cwd=clones.bare) == "* main"
    second.devspace("abandon", "s", "--yes")
    second.devspace("run", "sprints/s.md")
    assert second.git("show", "sprint/s:T-1", "sprint/s:T-2", cwd=clones.bare) == "clone-1\nclone-1"


def test_a_machine_that_was_watching_does_not_take_up_the_abandoned_tasks(sandbox):
    began = sandbox.path / "began"
    agent = f'echo $CLONE | tee $DEVSPACE_TASK >> {began}; [ "$CLONE $DEVSPACE_TASK" != "clone-0 T-2" ] || sleep 60'
    clones = Clones(sandbox, 2, "- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n", agent, workers=1, lease=60)
    first, second = clones.projects
    clones.start(first)
    until(lambda: began.exists() and began.read_text() == "clone-0\n" * 2)
    clones.start(second)
    until(lambda: [task.state for task in second.overview().tasks] == [State.LANDED, State.RUNNING])
    # Otherwise it may see the task as killed, in the moment before the claim goes, and finish on that.
    clones.freeze(second)
    first.devspace("abandon", "s", "--yes")
    clones.wake(second)
    assert clones.finish(second, 60) == 4 and clones.finish(first, 60)
    assert "clone-1" not in began.read_text() and not clones.left_over()
    assert "git branch -f sprint/s origin/main" in (sandbox.path / "clone-1.out").read_text()
    second.git("branch", "-f", "sprint/s", "origin/main")
    second.devspace("run", "sprints/s.md")
    assert second.git("show", "sprint/s:T-2", cwd=clones.bare) == "clone-1"


def test_a_task_that_another_machine_killed_does_not_keep_the_branch_after_a_ship(project, bare, team):
    team.land("T-3", {"c": "3"})
    claim_elsewhere(team, Standing.KILLED)
    team.ask(team.sprints, "run", str(team.ledger), None)
    team.until(lambda: team.store.find("T-2").state is State.KILLED)
    assert team.states()[1] == "Remote" and "Deleted the branch" in team.ship()
    assert "sprint" not in project.git("branch", "-a") and CLAIM in refs(team, bare)
