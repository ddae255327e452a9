"""Offers a sprint's branch as a pull request, through the user's own `gh`."""

import shutil
import subprocess
from collections.abc import Callable

from devspace.supervisor.core.pull_request import PullRequest
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shipping import Shipment
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line, printable

GH_TIMEOUT = 120
LONGEST_BODY = 60_000
"""GitHub takes 65,536 characters."""


def request_pull_request(store: Store, sprint: Sprint, closes: int = 0) -> None:
    """Have what has landed on the target pushed, offered and followed. Asking again changes nothing."""
    if not (sprint.pull_request and sprint.pull_request.is_followed):
        sprint.pull_request = PullRequest(closes=closes)
        store.save_sprint(sprint)


def open_pull_request(shipment: Shipment, remote: Remote, body: Callable[[], str]) -> str:
    """Runs in the gate's thread, and returns what to tell the person."""
    sprint, environment = shipment.sprint, shipment.target.setting.environment
    gh = shutil.which("gh", path=environment.get("PATH"))
    if gh is None:
        raise DevspaceError("The GitHub CLI, gh, is not installed.", "Install it, or ship without --pr.")
    if remote.name not in remote.repo.git.run("remote").split("\n"):
        raise DevspaceError(f"There is no remote called {remote.name} to push to.", "Add it, or set gate.remote.")
    if remote.repo.git.is_ancestor(shipment.target.open(), f"refs/heads/{sprint.source}"):
        return f"There is nothing to ship: {sprint.source} already has all of {sprint.target}."
    shipment.deliver(shipment.target)
    branch = shipment.target.branch
    shipment.target.on_step(f"pushing to {remote.name}")
    remote.publish(branch.name)
    shipment.target.on_step("opening a pull request")
    text = printable(body())
    if len(text) > LONGEST_BODY:
        text = f"{text[:LONGEST_BODY]}\n\nThe rest is in `devspace report`."
    title = mask(one_line(sprint.title or sprint.name))
    options = ["--base", str(sprint.source), "--head", sprint.target, "--title", title]
    try:
        done = subprocess.run(
            [gh, "pr", "create", *options, "--body-file", "-"],
            input=text,
            cwd=sprint.checkout,
            env={**environment, "GH_PROMPT_DISABLED": "1", "GIT_TERMINAL_PROMPT": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GH_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise Obstacle(f"{sprint.target} is pushed, but gh gave no answer in {GH_TIMEOUT} s.") from None
    if done.returncode == 0:
        return f"Pushed {sprint.target} and opened {one_line(done.stdout)}"
    said = one_line(done.stderr or done.stdout, 500)
    if "already exists:" in said:
        return f"Pushed {sprint.target} to its open pull request {said.partition('already exists:')[2].strip()}"
    raise DevspaceError(f"{sprint.target} is pushed, but gh opened no pull request: {said}", status=Exit.FAILED)
