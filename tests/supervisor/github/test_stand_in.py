"""The stand-in does what the other tests rely on GitHub to do, as seen through the real gh."""

import json
import subprocess

import pytest

from tests.support.github import schemas
from tests.support.github.model import Refused
from tests.support.github.routes import ROUTES

SHOP = "repos/acme/shop"


def gh(*args, sent=None):
    given = ["--input", "-"] if sent else []
    return subprocess.run(["gh", "api", *args, *given], input=json.dumps(sent), capture_output=True, text=True)


def api(path, method="GET", **sent):
    done = gh("-X", method, path, sent=sent)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def shop(github, project):
    return github.host(project)


@pytest.mark.trial
def test_every_endpoint_fits_the_published_schemas(github, shop, project):
    first, issue = shop.open_issue("First", by=None), shop.open_issue("Cart", "Add one", by="outsider").label("go")
    issue.blocked_by.append(first)
    issue.rename("A cart")
    issue.edit("Add two")
    issue.unlabel("go")
    fork = shop.fork()
    project.commit({"cart.py": "one\ntwo\n"})
    project.git("push", fork.url, "HEAD:refs/heads/cart")
    assert api("repos/me/shop")["parent"]["full_name"] == "acme/shop"
    assert "422" in gh(f"{SHOP}/pulls", sent={"title": "Cart", "head": "cart", "base": "main"}).stderr
    sha = api(f"{SHOP}/pulls", "POST", title="Cart", head="me:cart", base="main")["head"]["sha"]
    job = shop.check(sha, "test", "failure", log="1 failed")
    shop.check(sha, "lint", None)
    shop.status(sha, "deploy", "error")
    remark = shop.pulls[0].comment_on_line("cart.py", 2, "Why?")

    assert api("user")["login"] == "me"
    assert api(f"{SHOP}/collaborators/triager/permission")["permission"] == "read"
    assert ["pull_request" in it for it in api(f"{SHOP}/issues")] == [True, False, False]
    assert api(f"{SHOP}/issues/2")["title"] == "A cart"
    assert [it["event"] for it in api(f"{SHOP}/issues/2/events")] == ["labeled", "renamed", "unlabeled"]
    assert [it["number"] for it in api(f"{SHOP}/issues/2/dependencies/blocked_by")] == [1]
    assert [api(f"{SHOP}/issues/3/comments", "POST", body="Hello")] == api(f"{SHOP}/issues/3/comments")
    assert [it["number"] for it in api(f"{SHOP}/pulls?head=me:cart")] == [3]
    assert api(f"{SHOP}/pulls/3", "PATCH", body="Closes #2")["body"] == "Closes #2"
    assert api(f"{SHOP}/pulls/3/comments/{remark.id}/replies", "POST", body="So")["in_reply_to_id"] == remark.id
    assert api(f"{SHOP}/pulls/3/comments")[0]["diff_hunk"].endswith("+two")
    assert len(api(f"{SHOP}/pulls/3/reviews")) == 2
    assert [it["conclusion"] for it in api(f"{SHOP}/commits/{sha}/check-runs")["check_runs"]] == ["failure", None]
    assert api(f"{SHOP}/commits/{sha}/status")["state"] == "failure"
    assert api(f"{SHOP}/commits/{sha}/statuses")[0]["state"] == "error"
    assert gh(f"{SHOP}/actions/jobs/{job.id}/logs").stdout.endswith("Z 1 failed\n")
    assert "409" in gh("-X", "PUT", f"{SHOP}/pulls/3/merge", sent={"sha": "0" * 40}).stderr
    assert api(f"{SHOP}/pulls/3/merge", "PUT", sha=sha)["sha"] == api(f"{SHOP}/pulls/3")["merge_commit_sha"]
    assert (first.state, issue.state) == ("open", "closed")
    query = """query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
        issue(number: $number) {
        userContentEdits(first: 100) { nodes { editedAt deletedAt diff } } } } }"""
    assert "Add one" in str(
        api("graphql", "POST", query=query, variables={"owner": "acme", "name": "shop", "number": 2})
    )

    for method, pattern, template, endpoint in ROUTES:
        if endpoint.__module__.endswith(".routes"):
            assert any(it.method == method and pattern.fullmatch(it.path) for it in github.calls), template
    assert list(schemas.rest_faults("GET", "/user", None, 200, {"login": 1}))
    with pytest.raises(AssertionError, match="nickname"):
        schemas.run_query({"query": "{ viewer { nickname } }"}, {})


@pytest.mark.trial
@pytest.mark.parametrize(("method", "commits"), [("merge", 5), ("squash", 3), ("rebase", 4)])
def test_merging_is_real(shop, method, commits):
    shop.commit({"a": "1"}, branch="a")
    shop.commit({"a": "2"}, branch="a")
    shop.commit({"b": "mine"}, branch="b")
    shop.commit({"b": "theirs"})
    clean, conflicting = shop.open_pull("A", "a"), shop.open_pull("B", "b")
    assert [api(f"{SHOP}/pulls/{n}")["mergeable"] for n in (1, 1, 2, 2)] == [None, True, None, False]
    with pytest.raises(Refused):
        conflicting.merge(method)
    assert clean.merge(method) == shop.tip("main")
    assert (shop.git("show", "main:a"), shop.git("rev-list", "--count", "main")) == ("2", str(commits))


@pytest.mark.trial
def test_paging_the_quota_and_outages(github, shop, project):
    for title in "abc":
        shop.open_issue(title)
    assert gh("--paginate", f"{SHOP}/issues?per_page=2", "--jq", ".[].title").stdout.split() == ["c", "b", "a"]
    etag = next(line[5:] for line in gh("-i", SHOP).stdout.splitlines() if line.lower().startswith("etag:"))
    assert "304" in gh("-H", f"If-None-Match:{etag}", SHOP).stderr
    assert github.used == 3
    github.slow_down(7)
    assert "Retry-After: 7" in gh("-i", SHOP).stdout
    github.quota = 3
    assert "X-Ratelimit-Remaining: 0" in gh("-i", SHOP).stdout
    github.token = "another"
    assert "401" in gh(SHOP).stderr
    github.offline = True
    assert gh("-i", SHOP).stdout == ""
    with pytest.raises(AssertionError, match="unable to access"):
        project.git("fetch")
