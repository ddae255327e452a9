"""What lands is fit for the project's history: its messages pass the `commit-msg` hook, and it can be signed."""

from dataclasses import replace

from devspace.supervisor.config.subjects import chore_subject
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.commit_hook import MessageRefused
from devspace.supervisor.gate.history import TRAILER, with_merged
from devspace.supervisor.gate.outcomes import Undecided
from devspace.supervisor.system.commits import Draft, read_commits
from devspace.supervisor.system.mentions import defused, issues_named_in
from devspace.supervisor.system.text import printable
from devspace.supervisor.workspaces.sync import SAVE_SUBJECT

STAGE = "message"


def judge(candidate: Candidate) -> Undecided | None:
    words, trailer, rest = candidate.submission.message.partition(f"\n{TRAILER}")
    message = _harmless(words, candidate) + trailer + rest
    if merged := candidate.brought_in or (candidate.config.gate.squash and _merged_from_source(candidate)):
        message = with_merged(message, merged)
    try:
        candidate.message = candidate.lander.hook.passed(message, candidate.onto)
    except MessageRefused as refusal:
        # The message is ours, so the worker could not put it right.
        return candidate.undecided(f"{refusal.message} {refusal.hint.removesuffix('.')}", refusal.verdict)
    if candidate.keeps_history:
        _prepare_own_commits(candidate)
    return None


def _merged_from_source(candidate: Candidate) -> str:
    """The newest commit of the sprint's source branch that the work has and the target lacks."""
    git, source = candidate.git, candidate.lander.sprint.source
    if source in (None, candidate.target):
        return ""
    shared = git.attempt("merge-base", f"refs/heads/{source}", candidate.submission.commit).out
    return "" if not shared or git.is_ancestor(shared, candidate.onto) else shared


def _prepare_own_commits(candidate: Candidate) -> None:
    lander = candidate.lander
    if not (lander.committer.signs or lander.hook.exists or candidate.config.gate.message or _has_remote(candidate)):
        return
    # What the worker merged from elsewhere is not its own.
    others = [candidate.onto, "--exclude=*/devspace/*", "--remotes"]
    others += [f"refs/heads/{lander.sprint.source}"] * bool(lander.sprint.source)
    made = read_commits(candidate.git, "--ignore-missing", candidate.submission.commit, "--not", *others)
    named = {commit: _named(draft, candidate) for commit, draft in made.items()}
    try:
        lander.hook.require([draft.message for draft in named.values()], candidate.onto)
    except MessageRefused as refusal:
        candidate.keeps_history = False
        why = "the worker's own commits are left out, since the commit-msg hook does not pass them all"
        candidate.note(STAGE, why, details=refusal.verdict.output)
        return
    if lander.committer.signs or named != made:
        candidate.own_commits = named


def _named(draft: Draft, candidate: Candidate) -> Draft:
    """`devspace sync` runs inside the worker, where the sprint's settings are not known."""
    subject, _, body = draft.message.partition("\n")
    if subject not in (SAVE_SUBJECT, f"Merge {candidate.target}"):
        return replace(draft, message=_harmless(draft.message, candidate))
    subject = chore_subject(candidate.config.gate.message, candidate.lander.sprint.group, subject)
    return replace(draft, message=f"{subject}\n{body}")


def _harmless(message: str, candidate: Candidate) -> str:
    """Any landing may be pushed later, when it is too late to reword it. It may close only what a person named."""
    sprint, spec = candidate.lander.sprint, candidate.submission.spec
    persons_words = "" if candidate.submission.from_github else f"{spec.title} {spec.details} {sprint.context}"
    safe = defused(message, [sprint.issue.number] if sprint.issue else issues_named_in(persons_words))
    return safe if safe != printable(message) and _has_remote(candidate) else message


def _has_remote(candidate: Candidate) -> bool:
    # Asked for each landing, so without a git call.
    return b"[remote " in (candidate.lander.branch.repo.common / "config").read_bytes()
