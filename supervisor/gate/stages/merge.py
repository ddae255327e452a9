"""The first stage: merges a submission with the target, with no checkout."""

from devspace.supervisor.gate.candidate import Candidate, Submission
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.system.git import Git, GitError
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
    return Candidate(
        submission,
        lander,
        tip,
        onto,
        merged,
        changed_paths(git, onto, merged.tree),
        keeps_history=work == submission.commit and not lander.setting.config.gate.squash,
    )


def _unrelated(git: Git, tip: str, target: str) -> Refusal:
    """What `git commit --amend` leads to in a repository that has only one commit."""
    first = git.run("rev-list", "--first-parent", "--max-parents=0", tip, "--")
    reason = f"shares no commit with {target}"
    advice = f"Run `git reset --soft {first}`, and commit without --amend."
    return Refusal(reason, f"Your branch {reason}: the first commit was replaced. {advice}", mergeable=False)
