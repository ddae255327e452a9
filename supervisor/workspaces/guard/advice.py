"""What a worker is told when the guard refuses. Every layer says the same."""

_REFUSED = "devspace refuses this in a worker:"

STASH = (
    f"{_REFUSED} git stash. The stash is shared with the user and every other worker. "
    "Commit your changes instead (git commit); to get the latest work, run: devspace sync"
)
REBASE = f"{_REFUSED} git rebase. It rewrites commits and can stall half-way. To merge the target, run: devspace sync"
PUSH = f"{_REFUSED} git push. Work is checked and landed for you. Commit it, then run: devspace done"
BRANCH = (
    f"{_REFUSED} making, moving or checking out another branch. Stay on your own and commit there. "
    "To merge the target, run: devspace sync; to submit your work, run: devspace done"
)
SAVED = (
    f"{_REFUSED} changing refs/devspace/, which holds saved work. Commit on your own branch, then run: devspace done"
)
CHECKOUT = (
    f"{_REFUSED} changing the checkout of the user or of another worker. "
    "Work and commit in your own worktree, then run: devspace done"
)
