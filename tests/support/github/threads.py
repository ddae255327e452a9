"""The endpoints that only following a pull request needs."""

from tests.support.github.routes import graphql


@graphql("reviewThreads")
def review_threads(hub, owner, name, number, after="0"):
    comments = hub.repositories[f"{owner}/{name}"].numbered[number].line_comments
    firsts, end = [it for it in comments if not it.reply_to], int(after) + hub.largest_page
    nodes = [{"isResolved": it.resolved, "comments": {"nodes": [{"fullDatabaseId": str(it.id)}]}} for it in firsts]
    page = {"pageInfo": {"hasNextPage": end < len(firsts), "endCursor": str(end)}, "nodes": nodes[int(after) : end]}
    return {"repository": {"pullRequest": {"reviewThreads": page}}}
