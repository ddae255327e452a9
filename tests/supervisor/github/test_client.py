import os
import time

import pytest

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.github import client
from devspace.supervisor.github.client import Limited, LoggedOut, Offline, Refused
from devspace.supervisor.github.replies import Comment
from devspace.supervisor.github.repository import find_base, run_gh
from devspace.supervisor.system.errors import DevspaceError, Exit
from tests.supervisor.gate.rig import script
from tests.supervisor.github.connecting import connect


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
        return find_base(project.repo, "origin", {**os.environ, "GH_ENTERPRISE_TOKEN": "made-up"})[1]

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
    project.git("config", "remote.picked.gh-resolved", "A/B")
    assert found("hub:a/b").owner == "a"
    with pytest.raises(DevspaceError, match="gh, is not installed") as raised:
        find_base(project.repo, "origin", {"PATH": str(sandbox.home)})
    assert raised.value.status is Exit.BAD_INPUT


HUB = "http://github.localhost"


@pytest.mark.parametrize(
    ("settings", "named", "remote"),
    [
        ({f"url.{HUB}/me/.insteadOf": f"{HUB}/acme/"}, "", "origin"),
        ({"remote.origin.url": "hub:shop", f"url.{HUB}/me/.insteadOf": "hub:"}, "", "origin"),
        ({"remote.origin.url": "/srv/mirror", "remote.origin.pushurl": f"{HUB}/me/shop"}, "", "origin"),
        ({"remote.github.url": f"{HUB}/me/shop"}, "", "github"),
        ({"remote.mine.url": f"{HUB}/me/shop", "remote.origin.gh-resolved": "base"}, "me/shop", "mine"),
        ({"remote.mine.url": f"{HUB}/me/shop"}, f"{HUB}/me/shop", "mine"),
        ({"remote.origin.url": "/srv/mirror"}, "github.localhost/me/shop", "origin"),
    ],
)
def test_the_repository_is_the_one_that_gh_takes(project, github, monkeypatch, settings, named, remote):
    github.host(project).fork()
    for setting in settings.items():
        project.git("config", *setting)
    monkeypatch.chdir(project.root)
    environment = {**os.environ, "GH_REPO": named}
    by_gh = run_gh(["api", "repos/{owner}/{repo}", "--jq", ".full_name"], environment)
    name, found = find_base(project.repo, "origin", environment)
    assert (name, found.full_name) == (remote, by_gh.stdout.decode().strip()) == (remote, "me/shop"), by_gh.stderr


def test_a_mirror_stands_for_github_and_a_repository_needs_a_remote(project, github):
    github.host(project)
    project.git("config", "url./srv/mirror/.insteadOf", f"{HUB}/")
    assert find_base(project.repo, "origin", os.environ)[1].full_name == "acme/shop"
    for named, why in (("other/shop", "git remote add NAME"), ("shop", "OWNER/NAME")):
        with pytest.raises(DevspaceError, match=why):
            find_base(project.repo, "origin", {**os.environ, "GH_REPO": named})
