"""What no change may do: conflict, leave markers, or touch files that are not its to touch."""

from collections.abc import Collection
from pathlib import Path

from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.history import TRAILER
from devspace.supervisor.gate.markers import Markers, find_markers
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.gate.wording import listing
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import CONFIG_FILE
from devspace.supervisor.workspaces.scope import outside, undo_advice


def judge(candidate: Candidate) -> Refusal | None:
    git, onto, commit, merged = candidate.git, candidate.onto, candidate.submission.commit, candidate.merged
    copied = {*candidate.lander.setting.copied, *candidate.submission.copied}
    faults, strays = _trespasses(candidate, copied)
    if not merged.clean:
        files = merged.conflicts or ["a renamed folder"]
        faults.insert(0, _fault(f"conflicts with {candidate.target} in", files, "Neither side may be dropped."))
    markers = find_markers(git, onto, commit, merged.tree) if merged.clean else Markers()
    if markers.files:
        faults.append(_fault("leaves conflict markers in", markers.files, "Resolve the conflicts and remove them."))
    if faults:
        reason = "; ".join(fault.reason for fault in faults)
        return Refusal(reason, "\n\n".join(fault.message for fault in faults), outside_scope=tuple(strays))
    candidate.keeps_history &= not markers.in_history and _history_may_land(git, onto, commit, copied)
    return None


def _fault(what: str, files: list[str], advice: str) -> Refusal:
    lines = "".join(f"- {path}\n" for path in files[:50]) + (f"and {len(files) - 50} more\n" * (len(files) > 50))
    return Refusal(f"{what} {listing(files)}", f"Your work {what}:\n{lines}{advice}")


def _trespasses(candidate: Candidate, private_files: Collection[str]) -> tuple[list[Refusal], list[str]]:
    """The faults, and the files that a wider scope would excuse."""
    spec, changed, union = candidate.spec, candidate.changed, candidate.config.gate.union
    config_file = str(Path(candidate.lander.setting.repo.subfolder, CONFIG_FILE))
    # Folded, because on macOS Devspace.toml is the same file.
    reserved = {path.casefold() for path in (CONFIG_FILE, config_file, *candidate.lander.ledgers)}
    copied = {path.casefold() for path in private_files}
    settings = [path for path in changed if reserved & {path.casefold(), f"{Path(path).parent}/".casefold()}]
    private = [path for path in changed if path.casefold() in copied]
    strays = [path for path in outside(spec.files, changed, union) if path not in settings and path not in private]
    undo = undo_advice(candidate.target)
    kinds = [
        (f"touches files outside its scope ({', '.join(spec.files)}), namely", strays, undo),
        ("touches files that only a person may change, namely", settings, undo),
        ("commits private files that devspace copied in, namely", private, "Untrack them: `git rm --cached FILE`."),
    ]
    return [_fault(what, files, advice) for what, files, advice in kinds if files], strays


def _history_may_land(git: Git, tip: str, commit: str, copied: Collection[str]) -> bool:
    """Whether the branch has commits of its own, and none holds a copied file or poses as a landing."""
    options = ("--no-show-signature", "--diff-merges=first-parent", "--name-only", "--no-renames", "--format=%H %B")
    entries = git.paths("log", "-z", *options, commit, f"^{tip}", "--")
    return bool(entries) and not any(TRAILER in entry or entry.removeprefix("\n") in copied for entry in entries)
