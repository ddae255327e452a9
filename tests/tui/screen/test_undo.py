"""Shipping, reverting and abandoning from the screen."""

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.status import State
from devspace.tui.screen.sources.board import read_board
from tests.supervisor.gate.undoing import looks
from tests.support.waiting import until


@pytest.mark.trial
def test_a_shipment_is_shown_and_resolved_and_then_taken_back(project, screen):
    project.shell_agent("case $DEVSPACE_TASK in T-1) echo ours > a;; T-2) echo more > b;; *) echo both > a;; esac")
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n")
    project.git("add", "-A")
    project.commit({})
    project.devspace("run", ledger)
    project.commit({"a": "theirs\n"})
    terminal = screen()
    terminal.see("2/2 landed")
    terminal.press("U")
    terminal.see("Revert T-1: One?", "left on the target: T-2", "+ ours")
    terminal.press("n", "S")
    terminal.see("Ship s to main?", "T-1, T-2 unchecked", "conflicts with main in a", "+ ours")
    terminal.press("y")
    terminal.see("Have a worker resolve s?")
    terminal.press("y")
    project.wait("T-2-F1", State.LANDED)
    terminal.see("3/3 landed")
    terminal.press("S")
    terminal.see("- theirs", "+ both")
    terminal.press("y")
    until(lambda: looks(project) == ("main", ""), terminal.text)

    terminal.press("/", "Two", "Enter", "U")
    terminal.see("Revert T-2: Two?", "+ more")
    terminal.press("y")
    project.wait("T-2", State.HELD)
    terminal.see("do it again")
    terminal.press(":", "abandon", "Enter")
    terminal.see("Abandon s?", "The branch sprint/s is deleted")
    terminal.press("y")
    terminal.see("Abandoned s.", "@branch/1")
    assert looks(project) == ("main", "") and (project.root / "b").exists()


@pytest.mark.trial
def test_a_task_whose_revert_was_shipped_is_listed_once_and_old_refs_go_on_request(project, screen):
    project.shell_agent("echo x > a")
    project.ledger("- [ ] [T-1] Later\n")
    project.devspace("spawn", "One")
    project.wait("A-1", State.LANDED)
    for command in ("ship", "revert", "ship"):
        project.devspace(command, "A-1")
    assert len(read_board(project.repo, load_config(project.root)).items) == 2
    ref = "refs/devspace/saved/s/T-9/1"
    old = project.repo.git.commit_tree("HEAD^{tree}", [], "Old", {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"})
    project.git("update-ref", ref, old)
    terminal = screen()
    terminal.see("A-1")
    for key, said in (("y", "Deleted."), ("s", "Deleted 1 saved ref")):
        assert project.git("for-each-ref", ref)
        terminal.press(":", "clean", "Enter")
        terminal.see("These saved refs are old", "s/T-9/1")
        terminal.press(key)
        terminal.see(said)
    assert not project.git("for-each-ref", ref)


@pytest.mark.trial
def test_a_task_spawned_on_a_detached_head_shows_its_branch_and_its_diff(project, screen):
    project.shell_agent("echo ours > a")
    project.git("switch", "-q", "--detach")
    project.devspace("spawn", "Work")
    project.wait("A-1", State.LANDED)
    terminal = screen()
    terminal.see("1/1 landed")
    terminal.press("S")
    terminal.see("Ship adhoc/A-1?", "switch to a branch")
    project.git("switch", "-q", "main")
    terminal.press("n", "S")
    terminal.see("your current branch, main", "+ ours")
