import os
import time

import pytest

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.github import client
from devspace.supervisor.github.client import Limited, LoggedOut, Offline, Refused, connect
from devspace.supervisor.github.replies import Comment
from devspace.supervisor.github.repository import find_repository
from devspace.supervisor.system.errors import DevspaceError, Exit
from tests.supervisor.gate.rig import script


@pytest.fixture
def issue(project, github):
    return github.host(project).open_issue("Add a cart")


@pytest.fixture
def api(project, issue):
    return connect(project.repo, "origin", {**os.environ, "CLICOLOR_FORCE": "1", "GH_FORCE_TTY": "1"})


def bodies(api):
    return [comment.body for comment in api.pages("issues/1/comments", Comment)]


def test_pages_are_followed_and_cost_nothing_until_they_change(api, github, issue, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    for body in "abc":
        issue.comment(body)
    assert bodies(api) == bodies(api) == list("abc") and github.used == 2
    for body in "de":
        issue.comment(body)
        assert bodies(api)[-1] == body


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        (lambda github: github.slow_down(retry_after=500, status=429), 500),
        (lambda github: github.slow_down(retry_after=None), 60),
        (lambda github: setattr(github, "used", github.quota), 3600),
    ],
)
def test_nothing_is_asked_until_a_limit_has_passed(api, github, limit, seconds):
    limit(github)
    for _ in range(2):
        with pytest.raises(Limited) as raised:
            bodies(api)
    assert len(github.calls) == 1 and raised.value.until - time.time() == pytest.approx(seconds, abs=30)


def test_each_way_to_fail_has_its_name(api, project, github):
    with pytest.raises(Refused, match=r"Validation Failed: head is invalid \(HTTP 422\)"):
        api.send("POST", "pulls", dict, title="A", head="gone", base="main")
    github.token = "another"
    with pytest.raises(LoggedOut, match="gh auth login"):
        bodies(api)
    del os.environ["GH_TOKEN"]
    with pytest.raises(LoggedOut):
        bodies(connect(project.repo, "origin", os.environ))
    github.offline = True
    with pytest.raises(Offline, match=r"github\.localhost cannot be reached"):
        bodies(api)


def test_the_repository_behind_a_remote(project, sandbox, github):
    (sandbox.home / ".config/gh").mkdir(parents=True)
    (sandbox.home / ".config/gh/hosts.yml").write_text("git.example:\n  oauth_token: made-up\n")
    script(sandbox.bin / "ssh", 'case $2 in work) echo hostname github.com ;; *) echo "hostname $2" ;; esac')
    project.git("config", "url.https://github.com/.insteadOf", "hub:")
    project.git("remote", "add", "origin", "unset")

    def found(url):
        project.git("remote", "set-url", "origin", url)
        return find_repository(project.repo, "origin", {**os.environ, "GH_ENTERPRISE_TOKEN": "made-up"})

    on_github = ("https://me:pw@github.com/a/b.c/", "ssh://git@ssh.github.com:443/a/b.c.git", "work:a/b.c", "hub:a/b.c")
    assert {found(url) for url in on_github} == {Repository("github.com", "a", "b.c")}
    assert found("git@git.example:a/b.git") == Repository("git.example", "a", "b")
    for url in ("https://other.example/a/b.git", "git@other.example:a/b.git", "/srv/github.com/a/b"):
        with pytest.raises(DevspaceError, match="not a repository on GitHub") as raised:
            found(url)
        assert raised.value.status is Exit.BAD_INPUT

    for name in ("upstream", "picked"):
        project.git("remote", "add", name, f"git@github.com:{name}/b.git")
    assert found("hub:a/b").owner == "upstream"
    project.git("config", "remote.picked.gh-resolved", "base")
    assert found("hub:a/b").owner == "picked"
    with pytest.raises(DevspaceError, match="gh, is not installed") as raised:
        find_repository(project.repo, "origin", {"PATH": str(sandbox.home)})
    assert raised.value.status is Exit.BAD_INPUT
