"""A spawned task stands alone, and a message to a landed task starts a follow-up."""

import json

import pytest

from devspace.supervisor.core.task import Spec
from devspace.supervisor.spend import caps
from devspace.supervisor.spend.meter import Usage
from devspace.supervisor.spend.totals import sprint_totals
from devspace.supervisor.workers import spawning
from tests.support.agents import let_go
from tests.support.claude import bash, finish, scripted_claude
from tests.support.in_process import InProcess
from tests.support.trials import first_then_trials

LISTS_WHAT_IT_SEES = """
seen=$(ls *.txt 2>/dev/null | xargs)
if grep -q 'Wait for me' "$DEVSPACE_PROMPT_FILE"; then until [ -e "$OUT/go" ]; do sleep 0.05; done; fi
echo "$seen" > "$DEVSPACE_TASK.txt"
"""


class Desk(InProcess):
    def spawn(self, text):
        return self.ask(self.tasks, "spawn", text, None, None)

    def ship(self, name):
        return self.ask(self.sprints, "ship", name, False)

    def wait(self, name, state="landed"):
        self.until(lambda: self.store.find(name).state == state)
        return self.store.find(name)

    def saw(self, name):
        """The files that were in a landed task's worktree."""
        return self.project.git("show", f"{self.wait(name).landed_as}:{name}.txt").split()


@pytest.fixture
def desk(project):
    project.shell_agent(LISTS_WHAT_IT_SEES)
    with Desk(project) as desk:
        yield desk


def files(project, branch):
    return [name for name in project.git("ls-tree", "--name-only", branch).split() if name.endswith(".txt")]


def test_each_is_cut_from_its_branch_and_shipped_alone(project, desk):
    assert desk.spawn("An old experiment") == "adhoc/A-1"
    desk.wait("A-1")
    project.git("switch", "-qc", "feature")
    project.commit({"feature.txt": ""})
    for text in ("One", "Two", "Wait for me"):
        desk.spawn(text)

    assert desk.saw("A-2") == desk.saw("A-3") == ["feature.txt"]
    assert "A-4 is running" in desk.ship("A-4").message
    assert "no task 'A-9'" in desk.ship("A-9").message
    desk.ship("a-3")
    assert files(project, "feature") == ["A-3.txt", "feature.txt"]

    said = desk.ship("adhoc")

    assert files(project, "feature") == ["A-2.txt", "A-3.txt", "feature.txt"]
    assert files(project, "main") == []
    assert "Left out: adhoc/A-1 (for main), A-4 (unfinished)" in said
    assert "nothing to ship" in desk.ship("adhoc")
    desk.ship("adhoc/A-1")
    assert files(project, "main") == ["A-1.txt"]
    assert project.landed("main") == ["adhoc/A-1"]


@pytest.mark.trial
def test_a_follow_up_sees_the_work_before_and_after_it_is_shipped(project, desk):
    desk.spawn("First")
    first = desk.wait("A-1")
    assert "adhoc/A-1-F1" in desk.tasks.send("A-1", "Wait for me")
    assert "A-1-F1" in desk.tasks.send("A-1", "And this too")
    let_go(project)
    assert desk.saw("A-1-F1") == ["A-1.txt"]
    assert "And this too" in first.worker.files.prompt.read_text()
    desk.ship("A-1")
    project.commit({"later.txt": ""})
    project.git("switch", "-qc", "elsewhere", "HEAD~3")

    desk.tasks.send("A-1-F1", "More")

    assert sorted(desk.saw("A-1-F2")) == ["A-1-F1.txt", "A-1.txt", "later.txt"]
    desk.ship("A-1")
    assert "A-1-F2.txt" in files(project, "main")


@pytest.mark.trial
def test_one_that_depends_on_another_is_cut_once_that_is_shipped(project, desk):
    spawning.spawn(desk.ctx, Spec("", "First"), project.repo, "main")
    spawning.spawn(desk.ctx, Spec("", "Second", depends=("A-1",)), project.repo, "main")
    desk.until(lambda: desk.store.find("A-2").reason == "waits for A-1 to be shipped")

    desk.ship("A-1")

    assert desk.saw("A-2") == ["A-1.txt"]


def test_a_follow_up_may_begin_with_a_merge_to_resolve(project, desk):
    desk.spawn("First")
    first = desk.wait("A-1")
    project.shell_agent('grep -q "<<<<" A-1.txt; echo both > A-1.txt')
    # No worker may change the rules, and another task's landing may not be among a worker's commits.
    project.git("add", "devspace.toml")
    theirs = project.commit({"A-1.txt": "theirs\n"}, "Theirs\n\nDevspace-Task: s/T-1")

    follower = spawning.follow_up(desk.ctx, first, "Resolve the conflict", merge=theirs)

    desk.wait(follower.id)
    desk.ship("A-1")
    assert project.git("show", "main:A-1.txt") == "both"


def test_a_cap_covers_one_spawned_task_with_its_follow_ups(project):
    project.shell_agent("true")
    project.configure(budget={"task_usd": 5, "sprint_usd": 6}, prices={"m": {"input": 1, "output": 1}})
    with Desk(project) as desk:
        store = desk.store

        def spend_four_dollars(task):
            allowance = caps.task_allowance(store, task, desk.ctx.config(task.sprint))
            allowance.spend(Usage(f"{task.id}-1", "m", 0, input=4_000_000))
            return allowance.why_not()

        tasks = [spawning.spawn(desk.ctx, Spec("", "Work"), project.repo, "main") for _ in range(12)]
        assert [spend_four_dollars(task) for task in tasks] == [""] * 12
        assert "cap of $6" in spend_four_dollars(spawning.follow_up(desk.ctx, tasks[0], "More"))
        assert [sprint_totals(store.db, name).usd for name in ("adhoc/A-1", "adhoc/A-10", "adhoc")] == [8, 4, 52]


@pytest.mark.trial
def test_a_killed_one_leaves_no_branch_and_a_taken_name_is_left_alone(project, desk):
    project.git("branch", "sprint/A-1-wait-for-me")
    project.commit({"new.txt": ""})
    before = project.git("branch")
    desk.spawn("Wait for me")
    desk.until(lambda: desk.store.find("A-1").worker.run.launched_at)

    desk.ask(desk.tasks, "kill", "A-1")

    assert project.git("branch") == before
    let_go(project)
    desk.ask(desk.tasks, "restore", "A-1")
    desk.tasks.resume("A-1", None, None)
    assert desk.saw("A-1") == ["new.txt"]
    assert files(project, "sprint/A-1-wait-for-me") == []


@pytest.mark.trial
@pytest.mark.parametrize("shared", [False, True])
def test_a_sprint_takes_a_task_and_a_follow_up_after_it_was_shipped(project, sandbox, shared):
    project.shell_agent(LISTS_WHAT_IT_SEES)
    if shared:
        project.git("clone", "-q", "--bare", ".", str(sandbox.path / "origin"))
        project.git("remote", "add", "origin", str(sandbox.path / "origin"))
        project.configure(gate={"remote": "origin"})
    ledger = project.ledger("- [ ] [T-1] First\n")
    assert "Spawned s/T-2" in project.devspace("spawn", "--sprint", ledger, "Second | third").stdout
    project.wait("T-2", "landed")
    assert project.task("T-1").state == "ready"
    project.devspace("run", ledger)
    project.devspace("ship", "s")
    project.commit({"later.txt": ""})

    assert "s/T-1-F1" in project.devspace("send", "T-1", "More").stdout

    project.wait("T-1-F1", "landed")
    project.devspace("ship", "s")
    assert sorted(project.git("show", "main:T-1-F1.txt").split()) == ["T-1.txt", "T-2.txt", "later.txt"]
    assert ledger.read_text() == "- [x] [T-1] First\n- [x] [T-2] Second \\| third\n"
    assert "one task of the sprint s" in project.devspace("ship", "T-1", expect=2).stderr
    assert "has not run" in project.devspace("spawn", "--sprint", "nope", "Work", expect=2).stderr


@pytest.mark.trial
def test_another_tools_plan_is_not_written_to(project):
    project.shell_agent(LISTS_WHAT_IT_SEES)
    plan = project.write("openspec/changes/cart/tasks.md", "## 1. Cart\n\n- [ ] 1.1 Add it\n")
    project.devspace("run", plan)
    project.devspace("spawn", "--sprint", "cart", "One more")
    project.wait("cart/A-1", "landed")
    project.devspace("run", plan)
    project.devspace("ship", "cart")
    assert files(project, "main") == ["1.1.txt", "A-1.txt"]
    assert plan.read_text() == "## 1. Cart\n\n- [x] 1.1 Add it\n"


@pytest.mark.trial
def test_the_real_claude_code_follows_up_in_the_same_conversation(sandbox, project):
    with scripted_claude(sandbox, project) as claude:
        project.configure(permissions="unattended")
        steps = [bash("echo first-turn > a.txt"), *finish(), bash("cp a.txt b.txt"), *finish()]
        project.devspace("spawn", f"Write it {claude.script('a', steps)}")
        first = project.wait("A-1", "landed")
        project.devspace("ship", "A-1")

        project.devspace("send", "A-1", "Now copy it")

        second = project.wait("A-1-F1", "landed")
        asked = claude.asked("a")
    project.devspace("ship", "adhoc")
    assert project.git("show", "main:b.txt") == "first-turn"
    assert second.worker.conversation.id == first.worker.conversation.id
    assert "echo first-turn" in asked[-1].text and "Now copy it" in asked[-1].text
    status = json.loads(project.devspace("status", "--json").stdout)
    assert [(task["sprint"], task["follows"]) for task in status["tasks"]] == [("adhoc", None), ("adhoc", "A-1")]
    assert [sprint["name"] for sprint in status["sprints"]] == ["adhoc"]
    assert sum(task["spend"]["turns"] for task in status["tasks"]) == len(asked)
    assert all(task["spend"]["turns"] for task in status["tasks"])


@pytest.mark.parametrize("how", first_then_trials("replaced", "reset"))
def test_a_follow_up_gives_way_to_its_task_being_done_anew(project, desk, how):
    ledger = project.ledger("- [ ] [T-1] One\n")
    desk.sprints.run(str(ledger), None)
    desk.until(lambda: "[x]" in ledger.read_text() and desk.store.find("T-1").spec.done)
    project.shell_agent(f'[ "$DEVSPACE_TASK" = T-1 ] || echo mine > kept.txt\n{LISTS_WHAT_IT_SEES}')
    desk.tasks.send("T-1", "Wait for me")
    desk.until(lambda: (desk.wait("T-1-F1", "running").begun.files.worktree / "kept.txt").exists())
    desk.ask(desk.sprints, "pause", "s")
    project.git("branch", "-f", "sprint/s", "main")
    if how == "replaced":
        project.ledger("- [ ] [T-1] Something else\n")

    desk.sprints.run(str(ledger), None)

    follow_up = desk.wait("T-1-F1", "killed")
    assert desk.saw("T-1") == []
    assert project.git("show", f"{follow_up.saved_ref}:kept.txt") == "mine"
