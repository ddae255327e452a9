"""A spawned task stands alone, and a message to a landed task starts a follow-up."""

import pytest

from devspace.supervisor.core.task import Spec
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workers import spawning
from tests.support.agents import let_go
from tests.support.in_process import InProcess

LISTS_WHAT_IT_SEES = """
seen=$(ls *.txt 2>/dev/null | xargs)
if grep -q 'Wait for me' "$DEVSPACE_PROMPT_FILE"; then until [ -e "$OUT/go" ]; do sleep 0.05; done; fi
echo "$seen" > "$DEVSPACE_TASK.txt"
"""


class Desk(InProcess):
    def __init__(self, project, ledger=None):
        super().__init__(project, ledger)

    def ask(self, group, name, *args):
        operation, answer = group.operations.perform(name, *args), []

        def is_answered():
            try:
                operation.send(None)
            except StopIteration as end:
                answer.append(end.value)
            return answer

        return self.until(is_answered)[0]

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
    with pytest.raises(DevspaceError, match="A-4 is running"):
        desk.ship("A-4")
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


def test_a_follow_up_sees_the_work_before_and_after_it_is_shipped(project, desk):
    desk.spawn("First")
    first = desk.wait("A-1")
    assert "adhoc/A-1-F1" in desk.tasks.send("A-1", "Wait for me")
    assert "A-1-F1" in desk.tasks.send("A-1", "And this too")
    let_go(project)
    assert desk.saw("A-1-F1") == ["A-1.txt"]
    assert "And this too" in first.worker.files.prompt.read_text()
    desk.ship("A-1")
    project.git("update-ref", "-d", f"refs/heads/{desk.store.find_sprint('A-1').target}")
    project.commit({"later.txt": ""})
    project.git("switch", "-qc", "elsewhere", "HEAD~3")

    desk.tasks.send("A-1-F1", "More")

    assert sorted(desk.saw("A-1-F2")) == ["A-1-F1.txt", "A-1.txt", "later.txt"]
    desk.ship("A-1")
    assert "A-1-F2.txt" in files(project, "main")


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
