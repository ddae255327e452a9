"""Issues and pull requests, by key in a real terminal."""

import pytest

from tests.support.waiting import until


@pytest.mark.trial
def test_an_issue_is_spawned_and_its_pull_request_shown(github, project, screen):
    shop = github.host(project)
    shop.open_issue("Add a [bold]cart")
    project.configure(agents={"sh": {"command": ["sh", "-c", "echo cart > cart.txt"]}})
    terminal = screen()
    terminal.press(":", "worker on a GitHub")
    terminal.see("Spawn a worker on a GitHub issue")
    terminal.press("Enter")
    terminal.see("Work on which GitHub issue?")
    terminal.press("#1", "Enter")
    (pull,) = until(lambda: shop.pulls, project.daemon_log, timeout=45)
    shop.check(pull.sha, "test", None)
    pull.review("APPROVED")
    terminal.see("Pull request #2 open, CI pending, approved, mergeable")
    terminal.row("Add a [bold]cart", "#2 open")

    terminal.press(":", "watch for")
    terminal.see("Watch for labelled")
    terminal.press("Enter")
    terminal.see("Work on issues labelled devspace?", "$50.00")
    terminal.press("y")
    terminal.see("Watching acme/shop for the label devspace: $0.00 of $50.00")
    github.token = "expired"
    terminal.see("gh is not logged in")
