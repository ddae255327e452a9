"""A stand-in for GitHub on loopback, over real bare repositories, for the real `gh` and git.

    repository = github.host(project)              # the `github` fixture; `origin` is now acme/shop
    issue = repository.open_issue("Add a cart", by="outsider")
    issue.label("devspace")                        # by "maintainer", unless told
    pull = repository.pulls[0]                     # once devspace has opened it
    repository.check(pull.sha, "test", "failure", log="1 failed")
    pull.review("CHANGES_REQUESTED", "Not yet", comments=[("cart.py", 1, "Rename this")])
    pull.merge("squash")

`model` is what people do there, `routes` and `replies` are the API, and `server` has ETags, paging, the quota and
outages. Every exchange is held to GitHub's published schemas, and a mismatch fails the test when it ends.
"""
