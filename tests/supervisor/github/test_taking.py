import json
import os
import shutil
import signal
import time

import pytest

from devspace.supervisor.core.issue import Watch
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.status import Capped, Unfunded
from devspace.supervisor.daemon.operations.base import Caller
from devspace.supervisor.daemon.operations.issues import IssueOperations
from devspace.supervisor.github import taking
from devspace.supervisor.spend import caps
from devspace.supervisor.spend.meter import Usage
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.workspaces.sandbox import confinement
from tests.support.in_process import Asked, InProcess
from tests.support.waiting import until

WORKS = """
    ls > seen-$DEVSPACE_TASK
    echo "host $GH_HOST, token $GH_TOKEN, checkout $(ls $OUT/project)" > env-$DEVSPACE_TASK
    git add -A
    git commit -qm 'Work for @ann' -m 'Fixes #1, fixes #2'
    devspace done 'Closes #3 for @acme/all'
"""


@pytest.fixture
def shop(github, project, monkeypatch):
    monkeypatch.setattr(taking, "LOOK_EVERY", 0)
    project.shell_agent(WORKS)
    return github.host(project)


def operations_of(supervisor):
    dispatch, caller = supervisor.dispatch, Caller(supervisor.project.repo, {**os.environ})
    return Asked(IssueOperations(supervisor.ctx, dispatch.ledgers, dispatch.workers, supervisor.gate, caller))


class Taking(InProcess):
    """It starts no agent, so a task stays as it was taken."""

    def __init__(self, project):
        super().__init__(project)
        self.ask = operations_of(self)
        self.dispatch.scheduling._begin = lambda task: False
        self.issues = self.github.issues
        self.steps = [self.issues, self.dispatch.scheduling, self.steps[-1]]

    def look(self):
        """One whole look at GitHub, and its effects."""
        self.until(lambda: not self.ctx.jobs, rounds=False)
        self.issues.reconcile()
        self.until(lambda: not self.ctx.jobs, rounds=False)
        self.dispatch.scheduling.reconcile()
        return {self.store.sprints[task.sprint].issue.number: task for task in self.store.current()}

    @property
    def watch(self):
        return read_record(self.store.db, Watch)

    def spend(self, task, usd, hours_ago=0):
        usage = Usage(f"{task.id} {usd} {hours_ago}", "any", time.time() - hours_ago * 3600, usd=usd)
        caps.task_allowance(self.store, task, self.ctx.config(task.sprint)).spend(usage)


def test_watch_takes_each_trusted_issue_once_and_in_order(shop, project):
    project.configure(workers=1)
    cart, pay, later = (shop.open_issue(title) for title in ("Cart", "Pay", "Later"))
    shop.open_issue("Spam", by="outsider").label("devspace", by="outsider")
    cart.blocked_by.append(pay)
    for issue in (cart, pay, later):
        issue.label("devspace")
    with Taking(project) as supervisor:
        assert "$50.00 in any 24 hours" in supervisor.ask.watch(None, None)
        tasks = supervisor.look()
        assert {number: task.state for number, task in tasks.items()} == {1: "blocked", 2: "ready"}
        assert tasks[1].reason == "waits for #2 to be closed"
        assert all(task.from_github for task in tasks.values())

    tip = shop.commit({"pay.py": ""})
    pay.close()
    with Taking(project) as supervisor:
        tasks = supervisor.look()
        assert {number: task.state for number, task in tasks.items()} == {1: "ready", 2: "killed"}
        supervisor.look()
        assert project.git("rev-parse", "sprint/issue-1") == tip

        cart.unlabel("devspace")
        pay.reopen(by="outsider")
        assert supervisor.look()[1].reason == "the issue #1 lost the label devspace"
        assert supervisor.look()[3].state == "ready"
        later.close()
        supervisor.look(), supervisor.look()
        assert len(supervisor.store.tasks) == 3
        assert list(supervisor.watch.passed_over) == ["#4"]

        cart.label("devspace")
        assert supervisor.look()[1].id == "A-4"


@pytest.mark.trial
def test_the_daily_cap_holds_across_restarts_and_frees_up_with_time(shop, project):
    project.configure(workers=2, github={"daily_usd": 5})
    for title in "abc":
        shop.open_issue(title).label("devspace")
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        first, second = supervisor.look().values()
        supervisor.spend(first, 4, hours_ago=25)
        supervisor.spend(first, 3)
        assert not caps.over_cap(supervisor.store, second, supervisor.ctx.config())
        supervisor.spend(second, 2)

    shop.issues[0].close()
    with Taking(project) as supervisor:
        supervisor.look()
        tasks, store = supervisor.look(), supervisor.store
        assert list(tasks) == [1, 2]
        assert isinstance(tasks[2].status, Unfunded)
        assert "its cap of $5.00" in caps.over_cap(store, tasks[2], supervisor.ctx.config())
        assert "$5.00 of $5.00 in 24 hours; 1 waiting for the cap" in project.devspace("status").stdout

        taking.transitions.reach_cap(store, tasks[2], "as at a hook")
        store.db.execute("UPDATE usage SET time = time - 86400 WHERE task = 'A-2'")
        supervisor.spend(tasks[2], 1.5)
        assert isinstance(supervisor.look()[2].status, Capped)
        assert len(store.tasks) == 2
        store.db.execute("UPDATE usage SET time = time - 86400")
        assert [task.state for task in supervisor.look().values()] == ["killed", "ready", "ready"]

        supervisor.spend(tasks[2], 5.5)
        assert "daily cap" in caps.grant(store, tasks[2], supervisor.ctx.config())
        assert not caps.over_cap(store, tasks[2], supervisor.ctx.config())
        assert caps.over_cap(store, store.find("A-3"), supervisor.ctx.config())


def test_the_daily_cap_outlives_the_store(shop, project):
    project.configure(github={"daily_usd": 5})
    shop.open_issue("Cart").label("devspace")
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        supervisor.spend(supervisor.look()[1], 5)
    shutil.rmtree(project.repo.state_dir)
    with Taking(project) as supervisor:
        assert "have spent $5.00" in supervisor.ask.watch(None, None)
        assert not supervisor.look() and supervisor.watch.waiting == 1
        supervisor.ask.spawn_issue(1, "", None, None)
        supervisor.spend(supervisor.look()[1], 1)
        assert "have spent $5.00" in supervisor.ask.watch(None, None)


@pytest.mark.trial
def test_no_issue_is_taken_where_nothing_can_be_confined(shop, project, monkeypatch):
    monkeypatch.setattr(confinement, "is_available", lambda: False)
    shop.open_issue("Cart")
    with Taking(project) as supervisor:
        for ask in (lambda: supervisor.ask.watch(None, None), lambda: supervisor.ask.spawn_issue(1, "", None, None)):
            with pytest.raises(DevspaceError, match="only Linux") as refusal:
                ask()
            assert refusal.value.status is Exit.BAD_INPUT
        project.configure(sandbox={"mode": "off"})
        supervisor.ask.spawn_issue(1, "", None, None)
        assert list(supervisor.look()) == [1]


@pytest.mark.trial
def test_one_outage_is_one_notice(github, shop, project):
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        github.token = "another"
        supervisor.look(), supervisor.look()
        reason = supervisor.store.notices()["issues"].removeprefix("Issues are waiting: ")
        supervisor.store.set_notice("pull requests", f"Pull requests are waiting: {reason}")
        supervisor.look()
        assert list(supervisor.store.notices()) == ["pull requests"]


@pytest.mark.trial
def test_a_broken_set_up_does_not_use_up_every_issue(shop, project, monkeypatch):
    monkeypatch.setattr(taking, "MOST_STUCK", 2)
    project.configure(workers=1)
    for title in "abc":
        shop.open_issue(title).label("devspace")
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        for number in (1, 2):
            taking.transitions.fail(supervisor.store, supervisor.look()[number], "could not start")
        assert list(supervisor.look()) == [1, 2]
        assert "1 waiting for a person" in project.devspace("status").stdout
        supervisor.tasks.kill("A-1")
        assert 3 in supervisor.look()


@pytest.mark.trial
def test_a_worker_is_paused_at_the_daily_cap_and_stop_ends_watching(shop, project):
    usage = json.dumps({"id": "1", "model": "dear", "input": 3_000_000})
    spender = f"echo '{usage}' >> $DEVSPACE_USAGE_FILE; echo work > work.txt; exec sleep 600"
    project.configure(agents={"sh": {"command": ["sh", "-c", spender]}}, prices={"dear": {"input": 1, "output": 1}})
    project.configure(github={"daily_usd": 2})
    shop.open_issue("Cart").label("devspace")
    assert "$2.00 in any 24 hours" in project.devspace("watch", "--detach").stdout
    project.wait("A-1", "paused", "github.daily_usd")
    assert "daily cap" in project.devspace("resume", "A-1").stdout
    project.wait("A-1", "running")

    project.kill_supervisor()
    project.devspace("stop")
    assert (project.task("A-1").state, project.json("status")["watch"]) == ("paused", None)
    shop.issues[0].close()
    shop.open_issue("Pay").blocked_by.append(shop.open_issue("Accounts"))
    assert "It waits for #3 to be closed." in project.devspace("spawn", "--issue", "#2").stdout
    project.wait("A-1", "killed", "the issue #1 is closed")
    assert project.git("show", f"{until(lambda: project.task('A-1').saved_ref)}:work.txt") == "work"
    assert not shop.pulls


@pytest.mark.trial
def test_unlabelling_leaves_the_pull_request_open_and_starts_no_more_work(github, shop, project):
    project.configure(agents={"sh": {"command": ["sh", "-c", "echo cart > cart.txt"]}})
    issue = shop.open_issue("Cart").label("devspace")
    with InProcess(project) as supervisor:
        operations_of(supervisor).spawn_issue(1, "", None, None)
        sprint = lambda: supervisor.store.sprints["adhoc/A-1"]  # noqa: E731
        supervisor.until(lambda: sprint().pull_request and sprint().pull_request.number)
        issue.unlabel("devspace")
        supervisor.until(lambda: sprint().issue.stopped)
        shop.check(shop.pulls[0].sha, "test", "failure", log="1 failed")
        supervisor.until(lambda: sprint().pull_request.ci == "failing")
        assert (len(supervisor.store.tasks), shop.pulls[0].state) == (1, "open")


@pytest.mark.trial
def test_outages_are_shown_and_take_nothing(github, shop, project):
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        shop.open_issue("Cart").label("devspace")
        github.offline = True
        assert not any(supervisor.look() for _ in range(3))
        assert "cannot be reached" in project.devspace("status").stdout
        github.offline, token, github.token = False, github.token, "expired"
        assert not supervisor.look() and not supervisor.look()
        assert "gh auth login" in project.json("status")["notices"][0]
        github.token = token
        assert supervisor.look() and supervisor.look()
        assert not supervisor.store.notices()

        used = github.used
        supervisor.look(), supervisor.look()
        assert github.used == used


@pytest.mark.trial
def test_an_issue_that_a_writers_pull_request_closes_is_passed_over(shop, project):
    for number, author in enumerate(("maintainer", "outsider"), 1):
        shop.open_issue(f"Issue {number}").label("devspace")
        shop.commit({author: ""}, branch=author)
    shop.open_pull("One", "maintainer", body="Closes #1", by="maintainer").label("devspace")
    shop.open_pull("Two", "outsider", body="Closes #2", by="outsider")
    with Taking(project) as supervisor:
        supervisor.ask.watch(None, None)
        assert list(supervisor.look()) == [2]
        assert supervisor.watch.passed_over == {"#1": "The pull request #3 closes it already."}


@pytest.mark.trial
def test_spawn_says_why_it_will_not_take_an_issue(shop, project):
    shop.open_issue("Theirs", by="outsider")
    shop.open_issue("Over").close()
    shop.commit({"a": ""}, branch="a")
    shop.open_pull("A", "a")
    shop.open_issue("Mine")
    with Taking(project) as supervisor:
        supervisor.ask.spawn_issue(4, "Keep it short", None, None)
        assert supervisor.store.find("A-1").spec.details.endswith("Keep it short")
        refusals = [
            "neither written nor labelled",
            "is closed",
            "is a pull request",
            "has a task already",
            "no issue #5",
        ]
        for number, why in enumerate(refusals, 1):
            with pytest.raises(DevspaceError, match=why) as refusal:
                supervisor.ask.spawn_issue(number, "", None, None)
            assert refusal.value.status == Exit(2)
        assert len(supervisor.store.tasks) == 1


@pytest.mark.trial
def test_without_github_the_commands_exit_2(github, project, sandbox):
    project.shell_agent(WORKS)
    project.git("remote", "add", "origin", str(sandbox.path))
    for command in (["watch"], ["spawn", "--issue", "1"]):
        assert "not a repository on GitHub" in project.devspace(*command, expect=2).stderr
    assert "not an issue's number" in project.devspace("spawn", "--issue", "0", expect=2).stderr
    assert project.devspace("watch", "--stop").stdout == "No issues are being watched.\n"


@pytest.mark.trial
def test_a_labelled_issue_becomes_a_pull_request_that_closes_only_it(github, shop, project):
    issue = shop.open_issue("Add a cart", "Please", by="outsider").label("devspace")
    others = [shop.open_issue("Another"), shop.open_issue("A third")]
    shop.commit({"only-on-github": ""})
    project.commit({"not-for-pushing": ""})
    project.configure(sandbox={"mode": "auto", "env": ["GH_*"], "read": project.config["agents"]["sh"]["command"][1:]})
    with project.start("watch") as watch:
        until(lambda: project.task("A-1"), project.daemon_log)
        project.kill_supervisor()
        (pull,) = until(lambda: shop.pulls, lambda: project.devspace("log").stdout, timeout=45)
        until(lambda: project.overview().sprints["adhoc/A-1"].pull_request.number)
        watch.send_signal(signal.SIGINT)
        said = watch.communicate(timeout=60)[0]
    assert (watch.returncode, said.count("took #1: Add a cart")) == (0, 1), said

    seen = shop.git("show", f"{pull.sha}:seen-A-1")
    assert "only-on-github" in seen and "not-for-pushing" not in seen
    assert shop.git("show", f"{pull.sha}:env-A-1") == "host github.localhost, token , checkout "
    pushed = shop.git("log", "--format=%B", f"main..{pull.sha}") + pull.body
    assert "Work for @" in pushed and "@ann" not in pushed and "@acme" not in pushed

    status = project.json("status")
    assert status["watch"] is None
    assert [(task["issue"], task["pull_request"]["number"]) for task in status["tasks"]] == [(1, 4)]
    shop.check(pull.sha, "test", "success")
    pull.review("APPROVED")
    until(lambda: "#4 open, CI passing, approved, mergeable" in project.devspace("status").stdout)
    assert "#4 open, CI passing, approved, mergeable" in project.devspace("report", "A-1").stdout

    pull.merge("squash")
    assert [it.state for it in (issue, *others)] == ["closed", "open", "open"]
    until(lambda: project.json("status")["pull_requests"][0]["state"] == "merged")
    assert len(shop.pulls) == len(project.overview().tasks) == 1
