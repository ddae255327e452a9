"""The first stage: merges a submission with the target, with no checkout."""

from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.system.text import short
from devspace.supervisor.workspaces.merging import merge
from devspace.supervisor.workspaces.scope import changed_paths


def candidate_for(submission: Submission, lander: Lander, tip: str, onto: str) -> Candidate | Refusal:
    """A conflict is left for the rules, which report it together with the work's other faults."""
    git = lander.branch.repo.git
    work = lander.landable(submission.commit, onto)
    try:
        merged = merge(git, onto, work, lander.setting.config.gate.union)
    except GitError:
        if git.attempt("merge-base", onto, submission.commit).status == 1:
            return _unrelated(git, onto, lander.branch.name)
        raise
    brought_in = submission.to_merge if submission.to_merge and not git.is_ancestor(submission.to_merge, onto) else ""
    if brought_in and not git.is_ancestor(brought_in, submission.commit):
        reason = f"has not merged {short(brought_in)}"
        return Refusal(reason, f"Your branch {reason}. Run `git merge {brought_in}`, and resolve any conflicts.")
    with_brought_in = brought_in and merge(git, onto, brought_in, lander.setting.config.gate.union).tree
    return Candidate(
        submission,
        lander,
        tip,
        onto,
        merged,
        changed_paths(git, with_brought_in or onto, merged.tree),
        brought_in,
        with_brought_in,
        keeps_history=work == submission.commit and not (lander.setting.config.gate.squash or brought_in),
    )


def _unrelated(git: Git, tip: str, target: str) -> Refusal:
    """What `git commit --amend` leads to in a repository that has only one commit."""
    first = git.run("rev-list", "--first-parent", "--max-parents=0", tip, "--")
    reason = f"shares no commit with {target}"
    advice = f"Run `git reset --soft {first}`, and commit without --amend."
    return Refusal(reason, f"Your branch {reason}: the first commit was replaced. {advice}", mergeable=False)
