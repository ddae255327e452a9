"""Finds the secrets that commits add. One that the target holds already, such as a test's key, is no leak."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from devspace.supervisor.system import secrets
from devspace.supervisor.system.git import Git

# Whatever the user's configuration and the worker's own .gitattributes say about diffs.
_PATCH = ("-p", "-U0", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-prefix", "--no-relative")
_MESSAGE = "a commit message"


@dataclass(frozen=True)
class Leak:
    place: str
    what: str
    """Never the secret itself."""


def in_change(git: Git, base: str, tree: str) -> list[Leak]:
    return _new(git, base, git.run("diff-tree", "-r", *_PATCH, base, tree))


def in_history(git: Git, base: str, commit: str) -> list[Leak]:
    """In the messages and changes of each commit that `base` lacks, even if a later one takes the secret out again."""
    options = ("--no-show-signature", "--encoding=UTF-8", "--cc", "--root", "--format=diff message%n%w(0,1,1)%B")
    return _new(git, base, git.run("log", *options, *_PATCH, commit, f"^{base}", "--"))


def _new(git: Git, base: str, patch: str) -> list[Leak]:
    leaks = []
    for place, text in _additions(patch):
        found = secrets.find(text) | (secrets.find_settings(text) if secrets.is_secret_file(place) else {})
        leaks += [Leak(place, what) for value, what in found.items() if not _holds(git, base, value)]
    return list(dict.fromkeys(leaks))


def _additions(patch: str) -> Iterator[tuple[str, str]]:
    """Each message, and each file's added lines. No line of either starts at the margin."""
    for part in re.split(r"(?m)^diff ", patch)[1:]:
        if part.startswith("message\n"):
            yield _MESSAGE, part
        elif header := re.search(r'(?m)^\+\+\+ "?(.*?)"?\t?\n(@@+)', part):
            # A merge has a column for each parent, and is the author only of what none of them had.
            lines = re.findall(rf"(?m)^\+{{{len(header[2]) - 1}}}(.*)", part[header.end() :])
            yield header[1], "\n".join(lines)


def _holds(git: Git, commit: str, value: str) -> bool:
    # On standard input, since anyone can read a command line.
    longest_line = max(value.split("\n"), key=len)
    return git.attempt("grep", "--quiet", "--fixed-strings", "-f", "-", commit, "--", stdin=longest_line).ok
