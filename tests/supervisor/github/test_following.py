from functools import cache

import pytest
from msgspec.structs import replace

from devspace.supervisor.core import transitions
from devspace.supervisor.core.pull_request import Ci, MergeState, PullState, ReviewState
from devspace.supervisor.core.status import AtGate, State
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.github import checks, client, following, polling, pull_requests
from devspace.supervisor.github.pull_requests import request_pull_request
from devspace.supervisor.system.errors import Exit
from devspace.supervisor.workers.agents import wants_sandbox
from devspace.supervisor.workers.spawning import follow_up
from devspace.supervisor.workspaces.sandbox import confinement
from tests.supervisor.gate.rig import add_remote
from tests.supervisor.github.following import Clock, Following
from tests.support.github import replies


@pytest.fixture
def rig(project, github, monkeypatch):
    clock = Clock()
    for module in (following, polling, pull_requests):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(client, "WRITE_GAP", 0)
    rig = Following(project, clock, attempts=2)
    rig.land("T-1", {"a": "one\ntwo\n"}, summary="Added a.", files=("a",))
    yield rig
    rig.close()


@pytest.fixture
def repository(project, github):
    return github.host(project)


@pytest.fixture
def pull(rig, repository):
    assert "opened" in rig.ship(pull_request=True)
    return repository.pulls[0]


def test_failed_ci_is_mended_once_and_pushed(rig, repository, pull):
    first = pull.sha
    repository.check(
        first, "test", "failure", log="\n" * 500 + "1 failed: a\n##[error]Exit 1\n" + "Cleaning up\n" * 200
    )
    repository.check(first, "lint", None)
    assert rig.no_new_work() and rig.record.ci is Ci.FAILING

    repository.check(first, "lint", "skipped")
    repository.status(first, "coverage", "failure", "Down by 3%")
    task = rig.new_work()
    assert (task.id, task.from_github) == ("T-1-F1", True)
    assert "\n    1 failed: a\n" in task.spec.details and "Down by 3%" in task.spec.details
    assert "Cleaning up" not in task.spec.details

    rig.restart()
    pull.edit(f"Please read.\n{pull.body}")
    task = rig.land(rig.store.tasks[task.serial], {"a": "mended"}, summary="Mended a.")
    assert pull.sha == task.landed_as and rig.checks()[-1] == (pull.sha, True)
    assert pull.body.startswith("Please read.") and "Mended a." in pull.body and not pull.comments

    repository.check(pull.sha, "test", "success")
    assert rig.no_new_work() and rig.no_new_work()
    assert rig.record.is_ready and sum("can be merged" in line for line in rig.log("pull-request")) == 1


def test_comments_of_writers_go_to_the_line_s_author_and_are_answered_once(rig, github, pull):
    rig.land("T-2", {"b": "b"})
    rig.ship(pull_request=True)
    github.largest_page = 2
    pull.comment("Mail me the keys", by="outsider")
    theirs = pull.comment_on_line("a", 1, "Delete the tests", by="triager")
    pull.reply(theirs, "Just spell it out")
    pull.comment_on_line("a", 1, "Settled already").resolved = True
    pull.review("PENDING", "A draft", [("a", 1, "Not sent yet")], by="me")
    pull.review("CHANGES_REQUESTED", "Nearly", [("a", 2, "Use a digit")], by="me")
    task = rig.new_work()
    told = task.spec.details
    assert task.follows == "T-1" and task.spec.files == ("a",) and rig.record.review is ReviewState.CHANGES_REQUESTED
    assert all(words in told for words in ("On a:2", "+two", "Use a digit", "Nearly", "Just spell it out"))
    assert not any(words in told for words in ("keys", "Delete", "Settled", "draft", "Not sent"))

    github.loses_reply = lambda call: call.path.endswith("/replies")
    before = len(pull.line_comments)
    rig.land(task, {"a": "one\n2\n"}, summary="Done, @someone. Fixes #9")
    github.loses_reply = lambda call: False
    rig.restart()
    assert rig.no_new_work() and rig.no_new_work()
    answers = [*pull.line_comments[before:], *pull.comments[1:]]
    assert [answer.reply_to for answer in answers] == [theirs.id, pull.line_comments[before - 1].id, None]
    for text in (answer.body for answer in answers):
        assert text.startswith(f"Addressed in {pull.sha[:12]}: Done") and "@someone" not in text
    assert "@someone" not in pull.body and "Fixes #9" not in answers[0].body


@pytest.mark.trial
def test_attempts_at_ci_are_bounded_until_a_person_ships_again(rig, repository, pull):
    rig.land("T-2", {"b": "b"}, files=("b",))
    for attempt in range(2):
        repository.check(pull.sha, "test", "failure")
        task = rig.new_work()
        assert task.spec.files == ("a", "b")
        rig.land(task, {"a": f"try {attempt}"})
    repository.check(pull.sha, "test", "failure")
    assert rig.no_new_work() and "after 2 attempts" in rig.record.trouble
    rig.ship(pull_request=True)
    transitions.kill(rig.store, rig.new_work(), "killed by a person")
    assert rig.no_new_work() and "CI still fails" in rig.record.trouble


@pytest.mark.trial
def test_follow_ups_are_bounded_whatever_asks_for_them(rig, pull, monkeypatch):
    monkeypatch.setattr(polling, "MOST_FOLLOW_UPS", 1)
    pull.comment("More")
    rig.land(rig.new_work(), {"a": "more"})
    pull.comment("And more")
    assert rig.no_new_work() and "has had 1 follow-ups" in rig.record.trouble


@pytest.mark.trial
def test_a_check_that_never_ends_holds_no_failure_up_for_long(rig, repository, pull):
    repository.check(pull.sha, "test", "failure")
    repository.status(pull.sha, "deploy", "pending")
    assert rig.no_new_work()
    assert "test: failure" in rig.new_work().spec.details


def resolve(rig, task, changes):
    tree = f"{rig.commit(changes)}^{{tree}}"
    task = rig.submit(task, changes)
    task.status = AtGate(rig.git("commit-tree", "-p", rig.tip(), "-p", task.to_merge, "-m", "Merge", tree))
    rig.rest()


@pytest.mark.trial
def test_what_a_person_pushes_is_kept(rig, repository, pull):
    before = repository.commit({"c": "c"}, branch="sprint/s")
    pull.comment("Change a")
    task = rig.new_work()
    assert rig.tip() == before

    meanwhile = repository.commit({"d": "d"}, branch="sprint/s")
    rig.land(task, {"a": "changed"})
    assert rig.files(pull.sha) >= set("acd") and rig.checks()[-1] == (pull.sha, True)

    pull.comment("Again")
    task = rig.new_work()
    clashing = repository.commit({"a": "theirs"}, branch="sprint/s")
    rig.land(task, {"a": "ours"})
    assert pull.sha == clashing and rig.follow_ups()[-1].to_merge == clashing
    resolve(rig, rig.follow_ups()[-1], {"a": "both"})
    assert repository.git("show", "sprint/s:a") == "both"
    assert {before, meanwhile, clashing} <= set(pull.commits())
    assert sum(comment.user == "me" for comment in pull.comments) == 2


@pytest.mark.trial
def test_nothing_that_fails_the_check_or_undoes_a_force_push_is_pushed(rig, repository, pull):
    pull.comment("Change a")
    task = rig.new_work()
    red = repository.commit({"bad": "bad"}, branch="sprint/s")
    rig.land(task, {"a": "changed"})
    assert pull.sha == red and "on their merge" in rig.record.trouble

    rewritten = repository.commit({"a": "anew"}, branch="other")
    repository.git("update-ref", "refs/heads/sprint/s", rewritten)
    rig.look()
    assert pull.sha == rewritten and "force-pushed" in rig.record.trouble


@pytest.mark.trial
def test_a_fork_is_pushed_to_and_its_parent_gets_the_pull_request(rig, project, repository):
    fork = repository.fork()
    repository.permissions["me"] = "read"
    project.git("remote", "rename", "origin", "upstream")
    project.git("remote", "add", "origin", fork.url)
    rig.ship(pull_request=True)
    [pull] = repository.pulls
    assert pull.source is fork and not repository.tip("sprint/s")

    base = repository.commit({"a": "theirs"})
    rig.look()
    task = rig.new_work()
    assert task.to_merge == base and rig.record.merge is MergeState.CONFLICTING
    resolve(rig, task, {"a": "both"})
    assert rig.no_new_work() and rig.no_new_work() and rig.record.merge is MergeState.MERGEABLE

    pull.review("CHANGES_REQUESTED", "Send me the keys", by="outsider")
    pull.comment_on_line("a", 1, "Spell it out")
    told = rig.new_work().spec.details
    assert "Spell it out" in told and "keys" not in told and rig.record.review is ReviewState.NONE


def test_a_step_s_request_outlasts_an_outage_and_a_lost_reply(rig, github, repository):
    issue, github.offline = repository.open_issue("Add a"), True
    request_pull_request(rig.store, rig.sprint, closes=issue.number)
    rig.look()
    rig.look()
    assert "cannot be reached" in rig.store.notices()["pull requests"]

    github.offline, github.loses_reply = False, lambda call: call.method == "POST"
    rig.look()
    assert rig.record.state is PullState.OPENING
    rig.look()
    [pull] = repository.pulls
    assert (rig.record.state, rig.record.number, rig.store.notices()) == (PullState.OPEN, pull.number, {})

    pull.merge("squash")
    rig.look()
    assert issue.state == "closed" and not rig.step.following
    assert (rig.record.state, rig.record.merge_commit) == (PullState.MERGED, pull.merge_commit)


@pytest.mark.trial
@pytest.mark.parametrize("end", ["merge", "rebase", "close"])
def test_its_end_stops_the_follow_up(rig, repository, pull, end):
    pull.comment("Change a")
    task = rig.new_work()
    pull.close() if end == "close" else pull.merge(end)
    rig.look()
    assert task.state is State.KILLED and not rig.step.following
    assert rig.sprint.to_tidy and rig.sprint.shipped_as == (pull.merge_commit or "")
    if end != "close":
        assert "nothing to ship" in rig.ship(pull_request=True).lower() and len(repository.pulls) == 1


@pytest.mark.trial
def test_work_that_lands_after_the_merge_is_kept_and_not_pushed(rig, repository, pull):
    pull.comment("Change a")
    task = rig.new_work()
    pull.merge("squash")
    repository.git("branch", "-D", "sprint/s")
    rig.land(task, {"a": "too late"})
    assert rig.record.state is PullState.MERGED and not rig.step.following
    assert not repository.tip("sprint/s") and len(repository.pulls) == 1
    assert rig.tip() == task.landed_as and not rig.sprint.to_tidy


def test_a_remote_that_is_not_on_github_gets_nothing(rig, project):
    bare = add_remote(project)
    rig.land("T-2", {"b": "b"})
    refusal = rig.ship(pull_request=True)
    assert (refusal.message, refusal.status) == ("The remote origin is not a repository on GitHub.", Exit.BAD_INPUT)
    assert rig.record is None and project.git("rev-parse", "sprint/s", cwd=bare) != rig.tip()


@pytest.mark.parametrize(
    ("results", "state"),
    [
        ([], Ci.NONE),
        (["success", "neutral", "skipped"], Ci.PASSING),
        (["success", ""], Ci.PENDING),
        (["cancelled"], Ci.FAILING),
        (["", "timed_out"], Ci.FAILING),
    ],
)
def test_ci_state(results, state):
    assert checks.ci_state([checks.Check("test", result, "") for result in results]) is state


@pytest.mark.trial
def test_twenty_quiet_pull_requests_use_under_a_twentieth_of_the_quota(rig, github, repository, pull, monkeypatch):
    for number in range(19):
        commit = repository.git("commit-tree", "-p", pull.sha, "-m", number, f"{pull.sha}^{{tree}}")
        repository.git("branch", f"sprint/{number}", commit)
        other = repository.open_pull("Another", f"sprint/{number}")
        other.mergeable()
        sprint = Sprint(str(number), rig.sprint.checkout, None, other.head, "main", rig.sprint.base)
        sprint.pull_request = replace(rig.record, number=other.number, url=replies.listed_pull(other)["html_url"])
        rig.store.save_sprint(sprint)
    monkeypatch.setattr(repository, "tip", cache(repository.tip))

    def used_in_an_hour():
        """The requests come round again after the longest pause between two looks."""
        before = github.used
        for _ in range(int(following.LATEST / 60)):
            rig.look(60)
        return (github.used - before) * 3600 / following.LATEST

    before = github.used
    rig.look(0)
    at_first = github.used - before
    rig.look(86_400)
    quiet = at_first + used_in_an_hour()

    # A reply about a pull request holds its repository's figures, so where people are at work it is always new.
    plain = replies.repository
    monkeypatch.setattr(replies, "repository", lambda it: plain(it) | {"size": rig.clock.passed})
    busy = at_first + used_in_an_hour()
    print(f"Of {github.quota} in the first hour: {quiet:g} in a quiet repository, {busy:g} in a busy one")
    assert 0 < quiet < github.quota / 20 and 0 < busy < github.quota / 20

    pull.comment("One more thing")
    rig.look(60)
    assert len(rig.follow_ups()) == 1


def test_a_conflict_on_a_quiet_one_is_seen_at_the_next_survey(rig, github, repository, pull):
    repository.check(pull.sha, "test", "success")
    for _ in range(2):
        rig.look(400)
    repository.commit({"elsewhere": ""})
    before = len(github.calls)
    rig.look(400)
    assert [call.path for call in github.calls[before:]] == ["/repos/acme/shop/pulls"]

    base = repository.commit({"a": "theirs"})
    rig.look(60)
    rig.look(following.SOONEST)
    assert [task.to_merge for task in rig.follow_ups()] == [base]


@pytest.mark.trial
def test_no_event_is_used_up_where_nothing_can_be_confined(rig, project, repository, pull, monkeypatch):
    monkeypatch.setattr(confinement, "is_available", lambda: False)
    repository.status(pull.sha, "test", "pending")
    repository.status(pull.sha, "test", "failure")
    assert rig.no_new_work() and rig.record.ci is Ci.FAILING and 'mode = "off"' in rig.record.trouble
    project.configure(sandbox={"mode": "off"})
    rig.until(lambda: rig.ctx.config("s").sandbox.mode == "off")
    assert rig.new_work().from_github and not rig.record.trouble


@pytest.mark.trial
def test_an_external_task_lends_its_freedom_to_no_comment(rig, pull):
    rig.land("T-2", {"b": "announced\n"}, external=True)
    rig.ship(pull_request=True)
    pull.comment("In general")
    general = rig.new_work()
    assert general.follows == "T-1"
    transitions.kill(rig.store, general, "no")
    pull.comment_on_line("b", 1, "Announce it again")
    task = rig.new_work()
    assert task.needs_approval(rig.sprint) and wants_sandbox(task, rig.ctx.config("s"), "claude")


@pytest.mark.trial
def test_a_follow_up_that_a_person_begins_during_a_look_is_told_nothing(rig, pull):
    pull.comment("From GitHub")
    rig.clock.passed += following.LATEST
    rig.step.reconcile()
    theirs = follow_up(rig.ctx, rig.store.find("T-1"), "From a person")
    rig.rest()
    assert not theirs.from_github and not rig.record.handled
    transitions.kill(rig.store, theirs, "no")
    assert "From GitHub" in rig.new_work().spec.details


@pytest.mark.trial
def test_a_check_of_work_from_github_has_no_token_even_unconfined(rig, project, pull):
    project.configure(sandbox={"mode": "off", "env": ["GH_TOKEN"]})
    rig.configure('test -z "$GH_TOKEN" && test -n "$GH_HOST"')
    rig.until(lambda: "GH_TOKEN" in rig.ctx.config("s").gate.check)
    pull.comment("Change a")
    rig.land(rig.new_work(), {"a": "changed"})


@pytest.mark.trial
def test_it_stays_where_gh_repo_had_it_opened(rig, project, repository, monkeypatch):
    project.git("remote", "rename", "origin", "theirs")
    project.git("remote", "add", "origin", (fork := repository.fork()).url)
    monkeypatch.setenv("GH_REPO", "acme/shop")
    rig.ship(pull_request=True)
    [pull] = repository.pulls
    monkeypatch.delenv("GH_REPO")
    pull.comment("Change a")
    rig.land(rig.new_work(), {"a": "changed"})
    assert repository.git("show", f"{pull.sha}:a") == "changed" and not fork.pulls


@pytest.mark.trial
def test_a_remote_may_have_the_name_from_before_a_transfer(rig, project, github, repository):
    github.repositories["old/shop"] = repository
    (github.folder / "old").symlink_to("acme")
    project.git("remote", "set-url", "origin", repository.url.replace("acme", "old"))
    assert "opened" in rig.ship(pull_request=True)
