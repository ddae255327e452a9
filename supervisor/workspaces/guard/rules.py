"""Decides whether a worker may run one git command. Kept light: the shim starts it for each doubtful call."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

from devspace.supervisor.system.folder import Assignment, WorkerFolder
from devspace.supervisor.system.git import ask

HARMLESS = frozenset(
    """annotate archive blame cat-file check-attr check-ignore check-ref-format cherry clone commit-tree config
    count-objects describe diff diff-files diff-index diff-tree for-each-ref format-patch fsck gc grep hash-object help
    init log ls-files ls-remote ls-tree merge-base merge-tree name-rev range-diff remote rev-list rev-parse shortlog
    show show-branch show-ref status var version write-tree""".split()  # noqa: SIM905
)
"""Fine in any checkout."""

LOCAL = frozenset(
    """add am apply checkout-index cherry-pick clean commit mv read-tree reset restore revert rm
    update-index""".split()  # noqa: SIM905
)
"""These change only the checkout that they run in, and its branch."""

CHANGE_CHECKOUT = LOCAL | frozenset({"bisect", "checkout", "merge", "pull", "sparse-checkout", "switch"})
_TAKE_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
_REFUSED = "devspace refuses this in a worker:"


class Advice(StrEnum):
    """What a worker is told. Every layer says the same."""

    STASH = (
        f"{_REFUSED} git stash. The stash is shared with the user and every other worker. "
        "Commit your changes instead (git commit); to get the latest work, run: devspace sync"
    )
    REBASE = (
        f"{_REFUSED} git rebase. It rewrites commits and can stall half-way. To merge the target, run: devspace sync"
    )
    PUSH = f"{_REFUSED} git push. Work is checked and landed for you. Commit it, then run: devspace done"
    BRANCH = (
        f"{_REFUSED} making, moving or checking out another branch. Stay on your own and commit there. "
        "To merge the target, run: devspace sync; to submit your work, run: devspace done"
    )
    SAVED = (
        f"{_REFUSED} changing refs/devspace/, which holds saved work. "
        "Commit on your own branch, then run: devspace done"
    )
    CHECKOUT = (
        f"{_REFUSED} changing the checkout of the user or of another worker. "
        "Work and commit in your own worktree, then run: devspace done"
    )


@dataclass(frozen=True)
class Call:
    """Where and how a git command would run."""

    assignment: Assignment
    cwd: Path
    program: str
    environment: Mapping[str, str]
    options: Sequence[str] = ()
    asker: Path | None = None
    """The worker's worktree, for a call that is judged from outside its sandbox."""

    def ask(self, *args: str) -> str:
        answer = ask(self.cwd, *self.options, *args, program=self.program, env=self.environment, asker=self.asker)
        return answer.out if answer.ok else ""

    def is_own(self, name: str) -> bool:
        return name.removeprefix("refs/heads/") == self.assignment.branch


def split(args: Sequence[str]) -> tuple[list[str], str, list[str]]:
    """The options that choose the repository and its configuration, the verb, and the verb's arguments."""
    options, rest = [], list(args)
    while rest and rest[0].startswith("-"):
        size = 2 if rest[0] in _TAKE_VALUE else 1
        if rest[0].partition("=")[0] in _TAKE_VALUE:
            options += rest[:size]
        del rest[:size]
    return options, rest[0] if rest else "help", rest[1:]


def judge(call: Call, args: Sequence[str], aliases: tuple[str, ...] = ()) -> str:
    """Why `git ARGS` is refused, or "" if it may run."""
    options, verb, rest = split(args)
    if verb in HARMLESS or rest[:1] in (["-h"], ["--help"]):
        return ""
    call = replace(call, options=[*call.options, *options])
    common, _, directory = call.ask("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir").partition(
        "\n"
    )
    if not common or not _is_guarded(call.assignment, Path(common).resolve()):
        return ""
    if verb in _RULES and (refusal := _RULES[verb](call, rest)):
        return refusal
    if verb in CHANGE_CHECKOUT:
        return Advice.CHECKOUT if _is_anothers(call, Path(directory)) else ""
    if verb in _RULES or verb in aliases or not (alias := call.ask("config", f"alias.{verb}")):
        return ""
    if alias.startswith("!"):
        from devspace.supervisor.workspaces.guard.screen import judge_script

        top = Path(call.ask("rev-parse", "--show-toplevel") or call.cwd)
        settings = [word for pair in pairwise(call.options) if pair[0] == "-c" for word in pair]
        inner = replace(call, cwd=top, options=settings)
        return judge_script(inner, f"{alias[1:]} {shlex.join(rest)}", (*aliases, verb))
    try:
        return judge(call, [*shlex.split(alias), *rest], (*aliases, verb))
    except ValueError:
        return ""  # git rejects an alias with an open quote


def _is_guarded(assignment: Assignment, common: Path) -> bool:
    """The user's repository and its private clones are. A scratch repository of the project's tests is not."""
    folder = WorkerFolder(common.parent)
    is_clone = common == folder.clone and folder.has_clone and folder.assignment().common == assignment.common
    return is_clone or common == Path(assignment.common)


def _is_anothers(call: Call, directory: Path) -> bool:
    """False for the worker's own git directory, and for that of a detached worktree that it made to try something."""
    from devspace.supervisor.system import nofollow

    if not (link := nofollow.read(directory / "gitdir")):
        return True
    worktree = (directory / link.strip()).resolve().parent
    if (folder := WorkerFolder(worktree.parent)).worktree == worktree and folder.assignment_file.exists():
        return folder.assignment().branch != call.assignment.branch
    on_branch = bool(call.ask(f"--git-dir={directory}", "symbolic-ref", "--quiet", "HEAD"))
    return on_branch or worktree == Path(call.assignment.checkout)


def _read(args: Sequence[str], valued: Sequence[str] = ()) -> tuple[dict[str, str], list[str]]:
    """Options, with -abc as -a -b -c, and the other words. The options in `valued` take a value."""
    options: dict[str, str] = {}
    words: list[str] = []
    rest: Iterator[str] = iter(args)
    for arg in rest:
        if arg == "--":
            options[arg] = "paths" if list(rest) else ""
        elif arg.startswith("--"):
            name, equals, value = arg.partition("=")
            options[name] = next(rest, "") if name in valued and not equals else value
        elif arg.startswith("-") and arg != "-":
            for at, letter in enumerate(arg[1:], 2):
                if f"-{letter}" in valued:
                    options[f"-{letter}"] = arg[at:] or next(rest, "")
                    break
                options[f"-{letter}"] = ""
        else:
            words.append(arg)
    return options, words


def _stash(call: Call, args: list[str]) -> str:
    reads = args[:1] in (["list"], ["show"], ["create"])
    # A merge that fails resets the files, and then brings the edits back from a commit that was never in the stash.
    restores = args[:1] == ["apply"] and re.fullmatch("[0-9a-f]{40,}", args[-1])
    # A commit hook that is set in git's configuration does not pass through ours. git gives it the index's path.
    in_hook = call.environment.get("DEVSPACE_IN_HOOK") or call.environment.get("GIT_INDEX_FILE")
    return "" if reads or restores or in_hook else Advice.STASH


def _pull(call: Call, args: list[str]) -> str:
    options, _ = _read(args, ("-s", "-X", "-S", "-j", "-o"))
    if "-r" in options or options.get("--rebase", "false") not in ("false", "no", "off", "0"):
        return Advice.REBASE
    return Advice.STASH if "--autostash" in options else _fetch(call, args)


def _merge(call: Call, args: list[str]) -> str:
    return Advice.STASH if "--autostash" in _read(args, ("-m", "--message", "-F", "-s", "-X"))[0] else ""


def _fetch(call: Call, args: list[str]) -> str:
    _, words = _read(args, ("--depth", "--deepen", "--shallow-since", "--filter", "--upload-pack", "-j", "-o"))
    names = [name for word in words[1:] if (name := word.partition(":")[2])]
    refs = (name if name.startswith("refs/") else f"refs/heads/{name}" for name in names)
    return next(filter(None, (_moving(call, ref) for ref in refs)), "")


def _moving(call: Call, ref: str) -> str:
    if ref == "refs/stash":
        return _stash(call, [])
    if ref.startswith("refs/devspace/"):
        return Advice.SAVED
    return Advice.BRANCH if ref.startswith("refs/heads/") and not call.is_own(ref) else ""


def _checkout(call: Call, args: list[str]) -> str:
    making = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
    options, words = _read(args, (*making, "--conflict", "--pathspec-from-file"))
    if made := [options[name] for name in making if name in options]:
        return "" if all(map(call.is_own, made)) and "--orphan" not in options else Advice.BRANCH
    takes_files = options.get("--") or len(words) != 1 or options.keys() & {"-p", "--patch", "--pathspec-from-file"}
    if takes_files or options.keys() & {"-d", "--detach"}:
        return ""
    name = "@{-1}" if words[0] == "-" else words[0]
    if name in ("HEAD", "@") or call.is_own(name):
        return ""
    if options.keys() & {"-t", "--track"} or call.ask("show-ref", "--verify", f"refs/heads/{name}"):
        return Advice.BRANCH
    if call.ask("rev-parse", "--verify", "--quiet", name):
        ref = call.ask("rev-parse", "--symbolic-full-name", name)
        return _moving(call, ref) if ref.startswith("refs/heads/") else ""
    # git makes a branch for a name that only a remote has.
    guessed = not any(sign in name for sign in "*?[") and call.ask("for-each-ref", f"refs/remotes/*/{name}")
    return Advice.BRANCH if guessed else ""


def _switch(call: Call, args: list[str]) -> str:
    return _checkout(call, [arg for arg in args if arg != "--"])


def _branch(call: Call, args: list[str]) -> str:
    options, words = _read(args, ("--sort", "--format", "-u", "--set-upstream-to"))
    if options.keys() & {"-m", "-M", "--move", "-c", "-C", "--copy", "-d", "-D", "--delete"}:
        return Advice.BRANCH
    filters = {"-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at"}
    lists = options.keys() & (filters | {"-a", "--all", "-r", "--remotes"})
    return "" if lists or not words or call.is_own(words[0]) else Advice.BRANCH


def _update_ref(call: Call, args: list[str]) -> str:
    options, words = _read(args, ("-m",))
    if "-d" in options and words and (words[0] == "HEAD" or call.is_own(words[0])):
        return Advice.BRANCH
    return _moving(call, words[0]) if words else ""


def _symbolic_ref(call: Call, args: list[str]) -> str:
    options, words = _read(args, ("-m",))
    if not words or (len(words) == 1 and not options.keys() & {"-d", "--delete"}):
        return ""
    if words[0] != "HEAD":
        return Advice.BRANCH if call.is_own(words[0]) else _moving(call, words[0])
    return "" if call.is_own(words[-1]) else Advice.BRANCH


def _reflog(call: Call, args: list[str]) -> str:
    """The stash is a reflog."""
    drops = args[:1] in (["expire"], ["delete"], ["drop"])
    return Advice.STASH if drops and any(arg == "--all" or "stash" in arg for arg in args) else ""


def _worktree(call: Call, args: list[str]) -> str:
    options, words = _read(args, ("-b", "-B", "--reason", "--expire"))
    if words[:1] == ["add"]:
        if options.keys() & {"-d", "--detach"}:
            return ""
        at_commit = len(words) > 2 and not options.keys() & {"-b", "-B"} and not _checkout(call, words[2:3])
        return "" if at_commit and not call.is_own(words[2]) else Advice.BRANCH
    if words[:1] in (["remove"], ["move"]) and len(words) > 1:
        directory = Path(call.ask("-C", words[1], "rev-parse", "--absolute-git-dir"))
        if directory.name:
            theirs = directory.name.startswith("devspace-") or _is_anothers(call, directory)
        else:  # git also takes the end of a worktree's path
            theirs = f"{words[1].rstrip('/')}\n" in call.ask("worktree", "list", "--porcelain")
        return Advice.CHECKOUT if theirs else ""
    return Advice.CHECKOUT if words[:1] == ["prune"] and not options.keys() & {"-n", "--dry-run"} else ""


_RULES: dict[str, Callable[[Call, list[str]], str]] = {
    "stash": _stash,
    "rebase": lambda call, args: Advice.REBASE,
    "filter-branch": lambda call, args: Advice.REBASE,
    "push": lambda call, args: Advice.PUSH,
    "send-pack": lambda call, args: Advice.PUSH,
    "pull": _pull,
    "merge": _merge,
    "fetch": _fetch,
    "checkout": _checkout,
    "switch": _switch,
    "branch": _branch,
    "update-ref": _update_ref,
    "symbolic-ref": _symbolic_ref,
    "reflog": _reflog,
    "worktree": _worktree,
}
