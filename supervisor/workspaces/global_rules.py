"""Adds attributes or excludes for a git command, with no edit to any file of the user's."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from devspace.supervisor.system.git import Git


@contextmanager
def keeping_both_sides(git: Git, paths: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Options for git under which these files merge without conflict."""
    if not paths:
        yield ()
        return
    lines = b"".join(b'"%s" merge=union\n' % _octal(f"/{literal(path)}") for path in paths)
    with tempfile.NamedTemporaryFile(prefix="devspace-attributes-", dir=git.scratch) as attributes:
        Path(attributes.name).write_bytes(users_own(git, "core.attributesFile", "attributes") + lines)
        yield "-c", f"core.attributesFile={attributes.name}"


def users_own(git: Git, setting: str, default: str) -> bytes:
    """The user's global attributes or excludes. git reads only one such file, so ours has to repeat theirs."""
    # A confined worker could set it to any file of the user's.
    if folder := git.confined_to:
        git = Git(Path(folder.assignment().checkout))
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path = git.path / (git.attempt("config", "--type=path", setting).out or home / "git" / default)
    return path.read_bytes() + b"\n" if path.is_file() else b""


def ignoring(paths: Collection[str]) -> bytes:
    """Lines of an ignore file that match these paths."""
    return os.fsencode("".join("/" + re.sub(r"[\r\n]", "?", literal(path)) + "\n" for path in paths))


def literal(path: str) -> str:
    """A pattern that matches just this path."""
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def _octal(text: str) -> bytes:
    return b"".join(b"\\%03o" % byte for byte in os.fsencode(text))
