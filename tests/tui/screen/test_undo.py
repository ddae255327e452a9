"""Shipping, reverting and abandoning from the screen."""

import pytest

from devspace.supervisor.core.status import State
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
    terminal.see("Abandon s?", "The branch sprint/s goes")
    terminal.press("y")
    terminal.see("Abandoned s.", "@branch/1")
    assert looks(project) == ("main", "") and (project.root / "b").exists()
