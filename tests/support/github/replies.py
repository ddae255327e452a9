"""The stand-in's things, in the shapes of GitHub's REST API."""

import zlib

from tests.support.github.model import HOST, VIEWER, Pull

API = f"http://api.{HOST}"
WEB = f"http://{HOST}"
LONG_AGO = "2020-01-01T00:00:00Z"
ROLES = ["read", "triage", "write", "maintain", "admin"]

_USER_LINKS = "avatar events followers following gists organizations received_events repos starred subscriptions"
_REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare contents contributors
    deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels
    languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams
    trees git ssh svn"""
_REPOSITORY_COUNTS = """forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count
    network_count subscribers_count"""


def _thing(number, path, page=None, links=""):
    """What nearly everything has. `links` names the addresses that are there only for the shape."""
    found = {"id": number, "node_id": f"N_{number}", "url": f"{API}/{path}", "html_url": f"{WEB}/{page or path}"}
    return found | {f"{name}_url": f"{API}/{path}/{name}" for name in links.split()}


def _hrefs(url, names):
    return {name: {"href": url} for name in names.split()}


def _said(login):
    # GitHub shows private members as contributors, and calls collaborators those who may only triage.
    return {"user": user(login), "author_association": "COLLABORATOR" if login == "triager" else "CONTRIBUTOR"}


def user(login):
    """None is an account that was deleted."""
    return login and _thing(zlib.crc32(login.encode()), f"users/{login}", login, _USER_LINKS) | {
        "login": login,
        "gravatar_id": "",
        "site_admin": False,
        "type": "Bot" if login.endswith("[bot]") else "User",
    }


def profile(login):
    return (
        user(login)
        | dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"])
        | dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0)
        | {"created_at": LONG_AGO, "updated_at": LONG_AGO}
    )


def _rights(role):
    names = ["pull", "triage", "push", "maintain", "admin"]
    return {name: ROLES.index(role) >= rank for rank, name in enumerate(names)}


def permission(repository, login):
    role = repository.permissions.get(login, "read")
    return {
        "permission": {"triage": "read", "maintain": "write"}.get(role, role),
        "role_name": role,
        "user": user(login) | {"role_name": role, "permissions": _rights(role)},
    }


def repository(it):
    return (
        _thing(it.id, f"repos/{it.full_name}", it.full_name, _REPOSITORY_LINKS)
        | dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"])
        | dict.fromkeys(_REPOSITORY_COUNTS.split(), 0)
        | dict.fromkeys(["created_at", "updated_at"], LONG_AGO)
        | {"pushed_at": it.pushed_at or LONG_AGO}
        | dict.fromkeys(["private", "archived", "disabled", "has_projects", "has_wiki", "has_pages"], False)
        | {"has_issues": not it.parent, "has_discussions": False, "has_downloads": False}
        | {"name": it.name, "full_name": it.full_name, "owner": user(it.owner), "clone_url": it.url}
        | {"default_branch": it.default_branch, "permissions": _rights(it.permissions.get(VIEWER, "read"))}
        | {"fork": bool(it.parent)}
        | ({"parent": repository(it.parent), "source": repository(it.parent)} if it.parent else {})
    )


def _label(name):
    details = {"name": name, "color": "ededed", "default": False, "description": ""}
    blank = dict.fromkeys(["archived_at", "archived_by"])
    return _thing(zlib.crc32(name.encode()), "labels/label") | details | blank


def _conversation(it):
    names = ["number", "title", "body", "state", "created_at", "updated_at", "closed_at"]
    return (
        {name: getattr(it, name) for name in names}
        | _said(it.user)
        | {"labels": [_label(name) for name in it.labels], "comments": len(it.comments)}
        | {"assignee": None, "milestone": None, "locked": False}
    )


def issue(it):
    name = it.repository.full_name
    path = f"{name}/issues/{it.number}"
    found = _thing(it.id, f"repos/{path}", path, "comments events labels") | _conversation(it)
    found |= {"repository_url": f"{API}/repos/{name}", "state_reason": it.state_reason}
    if isinstance(it, Pull):
        links = dict.fromkeys(["html_url", "diff_url", "patch_url"], f"{WEB}/{name}/pull/{it.number}")
        return found | {"pull_request": links | {"url": f"{API}/repos/{name}/pulls/{it.number}"}}
    blocking = [other for other in it.repository.issues if it in other.blocked_by]
    summary = {
        "blocked_by": sum(other.state == "open" for other in it.blocked_by),
        "total_blocked_by": len(it.blocked_by),
        "blocking": sum(other.state == "open" for other in blocking),
        "total_blocking": len(blocking),
    }
    return found | {"issue_dependencies_summary": summary}


def event(on, it):
    found = _thing(it["id"], f"repos/{on.repository.full_name}/issues/events/{it['id']}")
    found |= dict.fromkeys(["commit_id", "commit_url", "performed_via_github_app"])
    # A deleted account's events are credited to "ghost".
    return found | {"actor": user(it["by"] or "ghost")} | {key: value for key, value in it.items() if key != "by"}


def _remark(on, it, kind, anchor):
    name = on.repository.full_name
    found = _thing(it.id, f"repos/{name}/{kind}/{it.id}", f"{name}/pull/{on.number}#{anchor}{it.id}")
    return found | _said(it.user) | {"body": it.body}


def comment(on, it):
    return _remark(on, it, "issues/comments", "issuecomment-") | {
        "issue_url": f"{API}/repos/{on.repository.full_name}/issues/{on.number}",
        "created_at": it.created_at,
        "updated_at": it.updated_at,
    }


def _pull_url(it):
    return f"{API}/repos/{it.repository.full_name}/pulls/{it.number}"


def review(on, it):
    return _remark(on, it, f"pulls/{on.number}/reviews", "pullrequestreview-") | {
        "state": it.state,
        "commit_id": it.commit,
        "submitted_at": it.submitted_at,
        "pull_request_url": _pull_url(on),
        "_links": _hrefs(_pull_url(on), "html pull_request"),
    }


def line_comment(on, it):
    lines = (on.repository.git("show", f"{it.commit}:{it.path}", check=False) or "").split("\n")[: it.line]
    return (
        _remark(on, it, "pulls/comments", "discussion_r")
        | {"pull_request_review_id": it.review, "pull_request_url": _pull_url(on)}
        | {"diff_hunk": "\n+".join([f"@@ -0,0 +1,{len(lines)} @@", *lines]), "path": it.path, "side": "RIGHT"}
        | {"line": it.line, "original_line": it.line, "commit_id": it.commit, "original_commit_id": it.commit}
        | {"created_at": it.created_at, "updated_at": it.updated_at}
        | {"_links": _hrefs(_pull_url(on), "self html pull_request")}
        | ({"in_reply_to_id": it.reply_to} if it.reply_to else {})
    )


def _branch(where, name, sha):
    owner = where.owner
    return {"label": f"{owner}:{name}", "ref": name, "sha": sha, "repo": repository(where), "user": user(owner)}


def listed_pull(it):
    name, sha = it.repository.full_name, it.sha
    links = "comments commits diff issue patch review_comment review_comments statuses"
    return (
        _thing(it.id, f"repos/{name}/pulls/{it.number}", f"{name}/pull/{it.number}", links)
        | _conversation(it)
        | {
            "head": _branch(it.source, it.head, sha),
            "base": _branch(it.repository, it.base, it.repository.tip(it.base)),
        }
        | {"merge_commit_sha": it.merge_commit, "merged_at": it.merged_by and it.closed_at}
        | {"draft": it.draft, "auto_merge": None}
        | {"_links": _hrefs(_pull_url(it), "comments commits statuses html issue review_comments review_comment self")}
    )


def pull(it):
    mergeable = it.mergeable()
    return (
        listed_pull(it)
        | {"mergeable": mergeable, "mergeable_state": {None: "unknown", True: "clean", False: "dirty"}[mergeable]}
        | {"merged": bool(it.merged_by), "merged_by": user(it.merged_by), "maintainer_can_modify": False}
        | {"review_comments": len(it.line_comments)}
        | dict.fromkeys(["additions", "deletions", "changed_files", "commits"], 1)
    )


def _app(slug):
    details = {"slug": slug, "name": slug, "description": None, "owner": user(slug), "permissions": {}, "events": []}
    return _thing(1, f"apps/{slug}", links="external") | details | {"created_at": LONG_AGO, "updated_at": LONG_AGO}


def check_run(where, it):
    page = f"{where.full_name}/runs/{it.id}" if it.log is None else f"{where.full_name}/actions/runs/1/job/{it.id}"
    found = _thing(it.id, f"repos/{where.full_name}/check-runs/{it.id}", page)
    output = {"title": None, "summary": it.summary, "text": None, "annotations_count": 0}
    return found | {
        "name": it.name,
        "head_sha": it.sha,
        "status": "completed" if it.result else "in_progress",
        "conclusion": it.result,
        "started_at": it.at,
        "completed_at": it.result and it.at,
        "details_url": found["html_url"],
        "external_id": None,
        "check_suite": {"id": 1},
        "app": _app("other-ci" if it.log is None else "github-actions"),
        "output": output | {"annotations_url": f"{found['url']}/annotations"},
        "pull_requests": [],
    }


def status(where, it):
    return _thing(it.id, f"repos/{where.full_name}/statuses/{it.sha}") | {
        "context": it.name,
        "state": it.result,
        "description": it.summary,
        "target_url": f"http://ci.{HOST}/{it.id}",
        "avatar_url": None,
        "creator": user("other-ci[bot]"),
        "created_at": it.at,
        "updated_at": it.at,
    }
