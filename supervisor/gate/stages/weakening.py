"""Work that edits the check or drops tests must also pass with the target's version of them, or a person decides."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from devspace.supervisor.core.task import Flag
from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.outcomes import ForReview
from devspace.supervisor.system.text import listing, one_line

if TYPE_CHECKING:
    from devspace.supervisor.gate.weakening.analysis import Analysis
    from devspace.supervisor.gate.weakening.suite import Finding
    from devspace.supervisor.gate.weakening.trees import Change, Files

STAGE = "weakening"
_MOST_PROBES = 4
_LONGEST_SUMMARY = 240
_SHOWN_CHARACTERS = 20_000


def judge(candidate: Candidate) -> ForReview | None:
    # Only now, so that the supervisor starts sooner.
    from devspace.supervisor.gate.weakening.analysis import Analysis, Check
    from devspace.supervisor.gate.weakening.trees import Change, Tree

    git, spec, gate = candidate.git, candidate.spec, candidate.config.gate
    change = Change(Tree(git, candidate.before), Tree(git, candidate.tree), list(candidate.changed))
    check = Check(gate.check or "", spec.verify or "", candidate.lander.setting.repo.subfolder, gate.protect)
    found = Analysis(change, check)
    if gate.check and (unread := _unread(candidate, change, found)):
        found = Analysis(change, check, unread)
    versions = found.target_versions(with_tests=not spec.drops_tests)
    failure = _failure(candidate, change, versions)
    result = "passes only with its own version" if failure else "passes with the target's version too"
    result = result if gate.check or spec.verify else "there is no check to try it with"
    _note(candidate, Flag.CHECK_EDITED, found.check_edits, result)
    _note(candidate, Flag.TESTS_DROPPED, found.dropped, "allowed by drops-tests" if spec.drops_tests else result)
    _note(candidate, Flag.TESTS_EDITED, found.edited)
    if not failure:
        return None
    candidate.note(STAGE, f"with the target's version, {failure.what}", details=failure.output)
    at_issue = [*found.check_edits, *([] if spec.drops_tests else found.dropped)]
    return ForReview(f"{_summary(at_issue)}, and {result}")


def _unread(candidate: Candidate, change: Change, found: Analysis) -> list[str]:
    """The files that tests moved to, and that the check does not load: it passes even when they cannot."""
    unread = []
    for number, probe in enumerate(found.probes()):
        if number >= _MOST_PROBES or _passes(candidate, change, probe):
            unread += list(probe)
    return unread


def _passes(candidate: Candidate, change: Change, files: Files) -> bool:
    return candidate.lander.check(candidate.commit_of(change.tree_with(files)), confirm=False).passed


def _failure(candidate: Candidate, change: Change, versions: list[Files]) -> Verdict | None:
    """How the first version fails, unless one of them passes."""
    failures = []
    for files in versions:
        commit = candidate.commit_of(change.tree_with(files))
        verdict = candidate.run(STAGE, commit)
        if verdict.passed and candidate.spec.verify:
            verdict = candidate.run(STAGE, commit, candidate.spec.verify)
        if verdict.passed:
            return None
        failures.append(verdict)
        if verdict.hung:
            break
    return failures[0] if failures else None


def _note(candidate: Candidate, flag: Flag, findings: list[Finding], result: str = "") -> None:
    if findings:
        lines = "\n".join(finding.lines for finding in findings)
        if len(lines) > _SHOWN_CHARACTERS:
            lines = lines[:_SHOWN_CHARACTERS] + "\nThe task's diff has the rest."
        # A file in another encoding is read with escapes that the store cannot hold.
        text = "; ".join(filter(None, [_summary(findings), result]))
        candidate.note(STAGE, text, flag, lines.encode(errors="replace").decode())


def _summary(findings: list[Finding]) -> str:
    """Such as "removes test_a, test_b in tests/test_cart.py". Short, so that the result after it is not cut off."""
    groups = defaultdict(list)
    for finding in findings:
        verb, _, subject = finding.what.partition(" ")
        groups[verb, finding.path].append(subject)
    summary = listing([f"{verb} {listing(subjects, 3)} in {path}" for (verb, path), subjects in groups.items()])
    return one_line(summary.encode(errors="replace").decode(), _LONGEST_SUMMARY)
