"""The one place that runs git."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import WorkerFolder

OLDEST_VERSION = (2, 38)

# Nothing may prompt, and reading must never take a lock that an agent's own git needs.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true"}
_SETTINGS = (
    *("core.quotePath=false", "gc.auto=0", "maintenance.auto=false", "merge.autoStash=false", "color.ui=never"),
    "reftable.lockTimeout=5000",  # One lock covers every branch there, so parallel workers meet at it.
)
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
"""Given to `Git`, this also turns off the hooks that are set in git's configuration."""
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
"""Brings objects, and changes no ref that it is not told to."""
NOT_INTO_NESTED = "--ignore-submodules=dirty"
"""For `status` in the user's checkout. A confined job may have left a repository whose settings name a program."""
_BOOKKEEPING = ("fetch", "update-index", "update-ref")
"""These never run hooks."""
_READING = ("cat-file", "diff-files", "diff-index", "ls-files")
"""These have no hooks, which spares a look at the configuration."""

REPOSITORY_VARIABLES = frozenset(
    """GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES
    GIT_NAMESPACE GIT_PREFIX GIT_IMPLICIT_WORK_TREE GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_CONFIG
    GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS""".split()  # noqa: SIM905
)
"""Inherited from a hook or an alias, these would point git at other files than those of the folder it runs in."""
_ON_REQUEST = {"GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"}


class GitError(DevspaceError):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint, Exit.FAILED)


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    """Standard output, less one final newline."""
    err: str

    @property
    def ok(self) -> bool:
        return self.status == 0


@dataclass(frozen=True)
class Git:
    """Runs git in one folder. Safe to use from any thread.

    In a confined workspace it runs in the sandbox, since the files there can name programs for git to start.
    """

    path: Path
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Set for every command."""
    enter_sandbox: ClassVar[Callable[[WorkerFolder, Mapping[str, str], str], list[str]]]
    """Set by `workspaces`, which knows how. Without it, no command runs in a confined workspace."""

    @property
    def confined_to(self) -> WorkerFolder | None:
        """The folder whose sandbox each command has to enter."""
        folder = WorkerFolder.with_clone_around(self.path.absolute())
        return folder if folder and folder.is_confined and not folder.is_around_us else None

    @property
    def scratch(self) -> Path | None:
        """Where temporary files go that a command is to see, if the usual place will not do."""
        if not (folder := self.confined_to):
            return None
        folder.scratch.mkdir(exist_ok=True)
        return folder.scratch

    def launcher(self, env: Mapping[str, str], verb: str) -> list[str]:
        """What goes before `git VERB`, for a command that is given these variables."""
        if folder := self.confined_to:
            return Git.enter_sandbox(folder, env, verb)
        # GitPython can add to this process's environment, but not take from it.
        unset = [word for name in REPOSITORY_VARIABLES & os.environ.keys() - env.keys() for word in ("-u", name)]
        return ["env", *unset] if unset else []

    def attempt(
        self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 600
    ) -> Result:
        """Run a command that may fail. Only a timeout raises."""
        import git

        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        if (verb := _verb(args)) in _BOOKKEEPING or (NO_HOOKS[1] in args and verb not in _READING):
            settings += [*NO_HOOKS, *self._without_configured_hooks()]
        env = {**(env or {}), **self.variables}
        env = {name: value for name, value in env.items() if name not in REPOSITORY_VARIABLES - _ON_REQUEST}
        env |= _ENVIRONMENT
        # -C, because GitPython falls back to the current directory when its own has been deleted.
        # A session of its own has no terminal to prompt on, and can be ended together with its ssh.
        handle = git.Git().execute(
            [*self.launcher(env, verb), "git", "-C", str(self.path), *settings, *args],
            istream=subprocess.PIPE,
            as_process=True,
            env=env,
            start_new_session=True,
        )
        process = handle.proc
        assert process
        try:
            out, err = process.communicate(os.fsencode(stdin), timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise GitError(f"git {verb} gave no answer in {timeout:g} s.") from None
        return Result(process.returncode, os.fsdecode(out).removesuffix("\n"), err.decode(errors="replace").strip())

    def _without_configured_hooks(self) -> list[str]:
        if not _has_configured_hooks(os.environ.get("PATH")):
            return []
        keys = self.attempt("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$").out.split("\0")
        return [word for key in keys if key for word in ("-c", f"{key.removesuffix('event')}enabled=false")]

    def run(self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 600) -> str:
        result = self.attempt(*args, stdin=stdin, env=env, timeout=timeout)
        if not result.ok:
            raise GitError(f"git {_verb(args)} failed: {result.err or result.out}")
        return result.out

    def paths(self, *args: str) -> list[str]:
        """The entries printed by a command that was given -z."""
        return [path for path in self.run(*args).split("\0") if path]

    def status(self, *options: str) -> list[tuple[str, str]]:
        """git's two-letter code and the path, for all that is not as committed. An ignored folder is one entry."""
        listing = ("status", "-z", "--porcelain", "--ignored=matching", "--untracked-files=all", "--no-renames")
        return [(entry[:2], entry[3:]) for entry in self.paths(*listing, *options)]

    def resolve(self, revision: str) -> str | None:
        result = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return result.out if result.ok else None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", older, newer).ok

    def current_branch(self) -> str | None:
        result = self.attempt("symbolic-ref", "--quiet", "HEAD")
        return result.out.removeprefix("refs/heads/") if result.ok else None

    def identity(self) -> dict[str, str]:
        """Variables that let git commit where the user has set no name."""
        if self.attempt("var", "GIT_COMMITTER_IDENT").ok:
            return {}
        fields = {"NAME": "devspace", "EMAIL": "devspace@localhost"}
        return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}

    def commit_tree(self, tree: str, parents: list[str], message: str, env: Mapping[str, str] | None = None) -> str:
        command = ("commit-tree", "--no-gpg-sign", *(word for parent in parents for word in ("-p", parent)), tree)
        # Most people have set a name, so that is looked into only after a failure.
        made = self.attempt(*command, stdin=message, env=env)
        return made.out if made.ok else self.run(*command, stdin=message, env=env or self.identity())


def _verb(args: tuple[str, ...]) -> str:
    return next((arg for arg in args if not arg.startswith("-") and "=" not in arg), "")


@cache
def _has_configured_hooks(search_path: str | None) -> bool:
    """Whether the git on this PATH knows `hook.NAME.command`."""
    import git

    return git.Git().version_info >= (2, 54)


def without_repository(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in REPOSITORY_VARIABLES}


def ask(
    folder: Path, *args: str, program: str = "git", env: Mapping[str, str] | None = None, asker: Path | None = None
) -> Result:
    """A read-only question from a command that is starting, or from the guard. `env` is the whole environment.

    `asker` is the workspace on whose behalf it is asked, if that need not hold `folder`.
    Not through GitPython: importing it takes 70 ms, and the question takes 2 ms.
    """
    env = without_repository(os.environ) | _ENVIRONMENT | {"LC_ALL": "C"} if env is None else env
    confined = Git(asker or folder).confined_to
    command = [*(Git.enter_sandbox(confined, {"LC_ALL": "C"}, "") if confined else ()), program, "-C", str(folder)]
    try:
        done = subprocess.run([*command, *args], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise DevspaceError("git is not installed.", "Install git 2.38 or later and put it on PATH.") from None
    return Result(done.returncode, os.fsdecode(done.stdout).removesuffix("\n"), os.fsdecode(done.stderr).strip())
