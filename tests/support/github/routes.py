"""The endpoints. `@route` adds one, by its path in GitHub's description; `@graphql` answers queries with a word.

An endpoint is given the `Call` and the path's values in order, and returns JSON, which is paged if it is a list, or a
`Reply`. The repository in the path is `call.repository`.
"""

import re
from dataclasses import dataclass, field

from tests.support.github import replies, schemas
from tests.support.github.model import HOST, VIEWER, Pull, Refused

ROUTES = []
QUERIES = {}
REPO = "/repos/{owner}/{repo}"


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)
    paged: str | None = None
    """The key of the list to page, in a body that is an object."""


def route(method, template):
    def add(function):
        ROUTES.insert(0, (method, re.compile(re.sub(r"{\w+}", "([^/]+)", template)), template, function))
        return function

    return add


def graphql(word):
    return lambda function: QUERIES.setdefault(word, function)


def found(thing):
    if thing is None:
        raise Refused(404, "Not Found")
    return thing


def issue_of(call, number):
    return found(call.repository.numbered.get(int(number)))


def pull_of(call, number):
    return found(it if isinstance(it := issue_of(call, number), Pull) else None)


def _in_state(call, things):
    things = [it for it in things if call.query.get("state", "open") in (it.state, "all")]
    things.sort(key=lambda it: it.updated_at if call.query.get("sort") == "updated" else it.number)
    return things if call.query.get("direction") == "asc" else things[::-1]


def _since(call, things):
    return [it for it in things if it.updated_at >= call.query.get("since", "")]


@route("GET", "/user")
def viewer(call):
    return replies.profile(VIEWER)


@route("GET", REPO)
def repository(call):
    return replies.repository(call.repository)


@route("GET", REPO + "/collaborators/{username}/permission")
def permission(call, login):
    if call.repository.permissions.get(VIEWER) not in ("write", "maintain", "admin"):
        raise Refused(403, "Must have push access to view collaborator permission.")
    if login == "ghost" or login.endswith("[bot]"):
        raise Refused(404, f"{login} is not a user")
    return replies.permission(call.repository, login)


@route("GET", REPO + "/issues")
def issues(call):
    wanted = {name.casefold() for name in call.query.get("labels", "").split(",") if name}
    labelled = [it for it in call.repository.numbered.values() if wanted <= set(map(str.casefold, it.labels))]
    return [replies.issue(it) for it in _in_state(call, _since(call, labelled))]


@route("GET", REPO + "/issues/{issue_number}")
def issue(call, number):
    return replies.issue(issue_of(call, number))


@route("GET", REPO + "/issues/{issue_number}/events")
def events(call, number):
    on = issue_of(call, number)
    return [replies.event(on, it) for it in on.events]


@route("GET", REPO + "/issues/{issue_number}/dependencies/blocked_by")
def blocked_by(call, number):
    return [replies.issue(it) for it in issue_of(call, number).blocked_by]


@route("GET", REPO + "/issues/{issue_number}/comments")
def comments(call, number):
    on = issue_of(call, number)
    return [replies.comment(on, it) for it in _since(call, on.comments)]


@route("POST", REPO + "/issues/{issue_number}/comments")
def add_comment(call, number):
    on = issue_of(call, number)
    return Reply(201, replies.comment(on, on.comment(call.body["body"], by=VIEWER)))


@route("GET", REPO + "/pulls")
def pulls(call):
    def wanted(it):
        head, base = call.query.get("head", ""), call.query.get("base", it.base)
        # GitHub ignores a `head` without its owner.
        return it.base == base and (":" not in head or head == f"{it.source.owner}:{it.head}")

    return [replies.listed_pull(it) for it in _in_state(call, filter(wanted, call.repository.pulls))]


@route("POST", REPO + "/pulls")
def open_pull(call):
    given = {name: call.body[name] for name in ("title", "head", "base", "body", "draft") if name in call.body}
    return Reply(201, replies.pull(call.repository.open_pull(**given)))


@route("GET", REPO + "/pulls/{pull_number}")
def pull(call, number):
    return replies.pull(pull_of(call, number))


@route("PATCH", REPO + "/pulls/{pull_number}")
def update_pull(call, number):
    it = pull_of(call, number)
    if "title" in call.body:
        it.rename(call.body["title"], VIEWER)
    if "body" in call.body:
        it.edit(call.body["body"], VIEWER)
    if call.body.get("state", it.state) != it.state:
        (it.close if it.state == "open" else it.reopen)(VIEWER)
    return replies.pull(it)


@route("PUT", REPO + "/pulls/{pull_number}/merge")
def merge(call, number):
    it = pull_of(call, number)
    if call.body.get("sha", it.sha) != it.sha:
        raise Refused(409, "Head branch was modified. Review and try the merge again.")
    sha = it.merge(call.body.get("merge_method", "merge"), VIEWER, call.body.get("commit_message"))
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@route("GET", REPO + "/pulls/{pull_number}/reviews")
def reviews(call, number):
    on = pull_of(call, number)
    return [replies.review(on, it) for it in on.reviews]


@route("GET", REPO + "/pulls/{pull_number}/comments")
def line_comments(call, number):
    on = pull_of(call, number)
    return [replies.line_comment(on, it) for it in _since(call, on.line_comments)]


@route("POST", REPO + "/pulls/{pull_number}/comments/{comment_id}/replies")
def reply(call, number, comment_id):
    on = pull_of(call, number)
    to = found(next((it for it in on.line_comments if it.id == int(comment_id) and not it.reply_to), None))
    return Reply(201, replies.line_comment(on, on.reply(to, call.body["body"], by=VIEWER)))


def _latest(call, checks, ref):
    sha = call.repository.tip(ref) or ref
    return sha, list({it.name: it for it in checks if it.sha == sha}.values())


@route("GET", REPO + "/commits/{ref}/check-runs")
def check_runs(call, ref):
    runs = [replies.check_run(call.repository, it) for it in _latest(call, call.repository.check_runs, ref)[1]]
    return Reply(200, {"total_count": len(runs), "check_runs": runs}, paged="check_runs")


@route("GET", REPO + "/commits/{ref}/statuses")
def all_statuses(call, ref):
    where, sha = call.repository, call.repository.tip(ref) or ref
    return [replies.status(where, it) for it in reversed(where.statuses) if it.sha == sha]


@route("GET", REPO + "/commits/{ref}/status")
def combined_status(call, ref):
    where = call.repository
    sha, statuses = _latest(call, where.statuses, ref)
    states = {it.result for it in statuses}
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    url = f"{replies.API}/repos/{where.full_name}/commits/{sha}"
    body = {"state": state, "sha": sha, "total_count": len(statuses), "commit_url": url, "url": f"{url}/status"}
    body |= {"statuses": [replies.status(where, it) for it in statuses], "repository": replies.repository(where)}
    return Reply(200, body, paged="statuses")


@route("GET", REPO + "/actions/jobs/{job_id}/logs")
def job_log(call, job_id):
    job = found(next((it for it in call.repository.check_runs if it.id == int(job_id) and it.log is not None), None))
    address = f"http://logs.{HOST}/{job.id}"
    call.hub.downloads[address] = "".join(f"{job.at[:-1]}.0000000Z {line}\n" for line in job.log.split("\n"))
    return Reply(302, headers={"Location": address})


@route("POST", "/graphql")
def query(call):
    answer = next(function for word, function in QUERIES.items() if word in call.body["query"])
    return {"data": schemas.run_query(call.body, answer(call.hub, **call.body.get("variables", {})))}


@graphql("userContentEdits")
def revisions(hub, owner, name, number):
    """An issue that was never edited has no history. One that was has its first text and the last 99, newest first."""
    it = hub.repositories[f"{owner}/{name}"].numbered[number]
    history = [*it.revisions[:0:-1][:99], it.revisions[0]] if len(it.revisions) > 1 else []
    nodes = [
        {"editedAt": each.at, "diff": each.body, "deletedAt": None if each.body else each.at}
        | {"editor": each.user and {"login": each.user, "__typename": replies.user(each.user)["type"]}}
        for each in history
    ]
    return {"repository": {"issue": {"body": it.body or "", "userContentEdits": {"nodes": nodes}}}}
