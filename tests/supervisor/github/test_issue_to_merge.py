"""The whole way, with the installed command, the real gh and a supervisor that keeps being killed."""

import contextlib

import psutil
import pytest

import tests.support.github.threads  # noqa: F401
from devspace.supervisor.api.client import Client
from devspace.supervisor.core.pull_request import PullState
from devspace.supervisor.system.errors import DevspaceError
from tests.support.waiting import until

pytestmark = pytest.mark.trial

# Each run adds a line to a file of its own, so one that is done twice shows.
AGENT = """
    echo run >> runs-$DEVSPACE_TASK
    told() { grep -q "$1" "$DEVSPACE_PROMPT_FILE"; }
    case $DEVSPACE_TASK in
    A-1) echo broken > cart ;;
    *-F1) told "cart is broken"; echo mended > cart ;;
    *-F2) told "Say please"; echo "mended, please" > cart ;;
    *-F3) grep -q "<<<<<<<" cart; echo "theirs, mended, please" > cart ;;
    esac
    git add -A
    git commit -qm "Work on the cart"
    devspace done "Changed the cart."
"""


class Killer:
    """Kills the supervisor at each push and write, before it hears back, and at each stage that it is seen to reach."""

    def __init__(self, project, github, monkeypatch):
        self.project, self.stages, self.at = project, set(), []
        github.loses_reply = self._at_call
        serve_git = github.RequestHandlerClass.serve_git

        def at_push(handler, address, data):
            if address.path.endswith("/git-receive-pack"):
                self._kill("push")
            serve_git(handler, address, data)

        monkeypatch.setattr(github.RequestHandlerClass, "serve_git", at_push)

    def _kill(self, moment=""):
        self.at += [moment] * bool(moment)
        with contextlib.suppress(psutil.NoSuchProcess):
            if supervisor := self.project.supervisor():
                supervisor.kill()

    def _at_call(self, call):
        moment = "body" if call.method == "PATCH" else call.path.rpartition("/")[2]
        is_fatal = call in call.hub.writes() or (moment == "logs" and moment not in self.at)
        if is_fatal:
            self._kill(moment)
        return is_fatal

    @property
    def record(self):
        return self.project.overview().sprints["adhoc/A-1"].pull_request

    def until(self, condition):
        def step():
            pull, tasks = self.record, self.project.overview().tasks
            stage = repr([(task.id, task.state) for task in tasks] + [pull and (pull.state, pull.follow_up)])
            if stage not in self.stages:
                self.stages.add(stage)
                self._kill()
            if not self.project.supervisor():
                with contextlib.suppress(DevspaceError):
                    Client(self.project.repo).connect_pid()
            return condition()

        until(step, lambda: f"{self.record}\n{self.project.devspace('log').stdout}{self.project.daemon_log()}")

    def until_mended(self, count):
        self.until(lambda: self.record.follow_ups == count and not self.record.follow_up)


def test_an_issue_is_seen_through_to_its_merge_and_nothing_is_done_twice(project, github, monkeypatch):
    project.shell_agent(AGENT)
    project.configure(gate={"check": "test -s cart || ! ls runs-*"})
    shop = github.host(project)
    issue, killer = shop.open_issue("Add a cart"), Killer(project, github, monkeypatch)
    project.devspace("spawn", "--issue", issue.number)
    killer.until(lambda: killer.record and killer.record.number)
    [pull] = shop.pulls

    shop.check(pull.sha, "test", "failure", log="cart is broken")
    killer.until_mended(1)
    assert shop.git("show", f"{pull.sha}:cart") == "mended"

    shop.check(pull.sha, "test", "success")
    comment = pull.comment_on_line("cart", 1, "Say please")
    killer.until_mended(2)
    assert shop.git("show", f"{pull.sha}:cart") == "mended, please"
    answer = f"Addressed in {pull.sha[:12]}"

    shop.commit({"cart": "theirs\n"})
    killer.until_mended(3)
    shop.check(pull.sha, "test", "success")
    killer.until(lambda: killer.record.is_ready)

    assert "1 pull request will be followed again" in project.devspace("stop").stdout
    assert not project.supervisor()
    pull.merge("squash")
    killer.until(lambda: killer.record.tidied and not project.git("branch", "--list", pull.head))
    until(lambda: not project.supervisor(), "the supervisor to leave")

    tasks = ["A-1", "A-1-F1", "A-1-F2", "A-1-F3"]
    assert [(task.id, task.state) for task in project.overview().tasks] == [(name, "landed") for name in tasks]
    assert [shop.git("show", f"main:runs-{name}") for name in tasks] == ["run"] * 4
    assert shop.git("show", "main:cart") == "theirs, mended, please"
    assert (killer.record.state, issue.state, shop.pulls) == (PullState.MERGED, "closed", [pull])
    [reply] = pull.line_comments[1:]
    assert reply.reply_to == comment.id and reply.body.startswith(answer) and not pull.comments
    assert killer.at == ["push", "pulls", "logs", "push", "body", "push", "body", "replies", "push", "body"]
    pushed = shop.git("reflog", "--format=%H", pull.head).split()
    assert pushed == shop.git("rev-list", "--first-parent", "-4", pull.sha).split()


def test_a_sprint_s_pull_request_is_paused_closed_and_reopened(project, github):
    project.shell_agent('echo run >> runs-$DEVSPACE_TASK; git add -A; git commit -qm Work; devspace done "Done."')
    shop, ledger = github.host(project), project.ledger("- [ ] [T-1] Add a cart\n")
    project.devspace("run", ledger)
    project.devspace("ship", ledger, "--pr")
    [pull] = shop.pulls

    def record():
        return project.overview().sprints["s"].pull_request

    Client(project.repo).pause("s")
    edited = "- [x] [T-1] Add a cart\n\nEdited on GitHub.\n"
    shop.commit({"sprints/s.md": edited}, branch=pull.head)
    shop.check(pull.sha, "test", "failure")
    until(lambda: record().ci == "failing", project.daemon_log)
    assert not record().follow_ups
    project.devspace("run", ledger)
    until(lambda: record().follow_ups and not record().follow_up, lambda: f"{record()}{project.daemon_log()}")
    assert shop.git("show", f"{pull.sha}:runs-T-1-F1") == "run"
    assert shop.git("show", f"{pull.sha}:sprints/s.md") == edited.strip()

    pull.close()
    until(lambda: record().tidied and not project.supervisor(), lambda: f"{record()}{project.daemon_log()}")
    assert not project.git("branch", "--list", pull.head)
    assert project.git("for-each-ref", "--contains", pull.sha, "refs/devspace")

    pull.reopen()
    assert "its open pull request" in project.devspace("ship", ledger, "--pr").stdout
    assert record().is_followed and shop.pulls == [pull]
