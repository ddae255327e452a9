"""Puts messages to the project's `commit-msg` hook.

It runs as a check does, in the gate's workspace. There it finds what `install` installed, such as commitlint, and a
hook manager that sets unstaged edits aside finds none of the user's.
"""

import os
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace as with_fields

from devspace.supervisor.config.subjects import WIDTH
from devspace.supervisor.gate.checks import Checker, Checkers, Setting, Verdict
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.system import nofollow
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import duration, one_line
from devspace.supervisor.workspaces.screening import HOOK_SECONDS, NAME_IT


def settings_in(git: Git) -> list[str]:
    """The names and values about hooks and signing. One question serves a project that has neither."""
    return git.attempt("config", "--get-regexp", r"^(commit\.gpgsign|core\.hookspath|hook\..*\.event)$").out.split()


def hook_folder(repo: Repo, configured: Collection[str]) -> Path | None:
    """Where the user's checkout has its hooks. None if there is no commit-msg hook."""
    folder = repo.common / "hooks"
    if "core.hookspath" in configured:
        folder = Path(repo.git.run("rev-parse", "--path-format=absolute", "--git-path", "hooks"))
    return folder if os.access(folder / "commit-msg", os.X_OK) or "commit-msg" in configured else None


class MessageRefused(Obstacle):
    def __init__(self, message: str, verdict: Verdict, timeout: float) -> None:
        self.verdict = verdict
        if verdict.hung:
            super().__init__(f"The project's commit-msg hook gave no answer in {duration(timeout)}.", "Fix the hook.")
        else:
            # commitlint repeats the whole message before it says what is wrong with it.
            echoes = tuple(filter(None, map(str.strip, message.split("\n"))))
            lines = (line for line in verdict.output.split("\n") if not line.strip().endswith(echoes))
            said = one_line(" ".join(lines), 240).rstrip(".") or one_line(verdict.output, 240) or "it did not say why"
            subject = repr(one_line(message.partition("\n")[0], WIDTH))
            super().__init__(f"The project's commit-msg hook refused {subject}: {said}.", NAME_IT)


@dataclass
class CommitHook:
    """For one thread, and one round."""

    checkers: Checkers
    setting: Setting
    on_step: Callable[[str], None]
    interrupted: Callable[[], bool]
    configured: Collection[str]
    """From `settings_in`."""
    accepted: dict[str, str]
    """Each message that has passed, as the hook left it."""

    @cached_property
    def _folder(self) -> Path | None:
        return hook_folder(self.setting.repo, self.configured)

    @property
    def exists(self) -> bool:
        return self._folder is not None

    def _hook_files(self) -> list[str]:
        """Those in the checkout, to be copied: husky's are ignored, and so in no other worktree."""
        repo, folder = self.setting.repo, self._folder
        if not folder or folder.is_relative_to(repo.common) or not folder.is_relative_to(repo.root):
            return []
        return repo.git.paths("ls-files", "-z", "--cached", "--others", "--", f":(literal){folder}")

    def passed(self, message: str, at: str) -> str:
        """The message as the hook leaves it, run on the files of the commit `at`. Raises MessageRefused."""
        if not self.exists:
            return message
        if message not in self.accepted:
            with self.checkers.borrowed() as checker:
                draft = _Draft(checker)
                # As in `git commit`, prepare-commit-msg comes first: it may add the sign-off that commit-msg demands.
                write = draft.write(message)
                prepare = f"{draft.hook('prepare-commit-msg', '--ignore-missing')} message || {write}"
                self._run(checker, f"{write}; {prepare}; {draft.hook('commit-msg')}", at, message)
                edited = nofollow.read(draft.path)
            self.accepted[message] = _with_our_trailers(edited, message) if edited.strip() else message
        return self.accepted[message]

    def require(self, messages: Sequence[str], at: str) -> None:
        """The same for commits that have been made, whose messages stay as they are."""
        if new := [message for message in messages if message not in self.accepted and self.exists]:
            with self.checkers.borrowed() as checker:
                draft = _Draft(checker)
                command = " && ".join(f"{draft.write(one)} && {draft.hook('commit-msg')}" for one in new)
                self._run(checker, command, at, new[0])
            self.accepted.update(zip(new, new, strict=True))

    def _run(self, checker: Checker, command: str, at: str, message: str) -> None:
        self.on_step("running the commit-msg hook")
        config, copied = self.setting.config, [*self.setting.copied, *self._hook_files()]
        gate = with_fields(config.gate, timeout=min(config.gate.timeout, HOOK_SECONDS))
        # A broken `install` must not keep out the task that mends it.
        for install in (config.install, None):
            hook_only = with_fields(config, install=install, setup=None, cache=(), gate=gate)
            setting = replace(self.setting, config=hook_only, copied=copied)
            if not (verdict := checker.run(at, setting, self.interrupted, command=command)).unprepared:
                break
        if not verdict.passed:
            raise MessageRefused(message, verdict, gate.timeout)


class _Draft:
    """The file in which hooks get a message, and the shell commands that use it."""

    def __init__(self, checker: Checker) -> None:
        self.path = checker.folder.worktree / ".devspace-COMMIT_EDITMSG"

    def write(self, message: str) -> str:
        # On one line, since a check of several lines is taken apart.
        escaped = message.replace("\\", "\\\\").replace("\n", "\\n")
        return f"printf %b {shlex.quote(escaped)} > {shlex.quote(str(self.path))}"

    def hook(self, name: str, *options: str) -> str:
        return shlex.join(["git", "hook", "run", *options, name, "--", str(self.path)])


def _with_our_trailers(edited: str, original: str) -> str:
    """They are how devspace knows what has landed, so a hook may add to them but not take them away."""
    ours = "".join(line for line in original.splitlines(keepends=True) if line.startswith("Devspace-"))
    edited = edited.strip() + "\n"
    return edited if ours in edited else f"{edited}\n{ours}"
