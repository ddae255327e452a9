"""The queries that only following a pull request needs."""

from tests.support.github.routes import graphql


def _page(hub, name, nodes, after):
    end = int(after) + hub.largest_page
    page = {"pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}, "nodes": nodes[int(after) : end]}
    return {"repository": {"pullRequest": {name: page}}}


@graphql("reviewThreads")
def review_threads(hub, owner, name, number, after="0"):
    firsts = [it for it in hub.repositories[f"{owner}/{name}"].numbered[number].line_comments if not it.reply_to]
    nodes = [{"isResolved": it.resolved, "comments": {"nodes": [{"fullDatabaseId": str(it.id)}]}} for it in firsts]
    return _page(hub, "reviewThreads", nodes, after)


@graphql("authorCanPushToRepository")
def reviews(hub, owner, name, number, after="0"):
    repository = hub.repositories[f"{owner}/{name}"]
    writers = {login for login, role in repository.permissions.items() if role in ("write", "maintain", "admin")}
    nodes = [
        {"authorCanPushToRepository": it.user in writers, "author": {"__typename": "User", "login": it.user}}
        for it in repository.numbered[number].reviews
    ]
    return _page(hub, "reviews", nodes, after)
