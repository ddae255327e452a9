"""What a confined job may do in the user's own checkout: edit its files, but none that says what runs outside later."""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from devspace.supervisor.config.schema import KNOWN_AGENTS
from devspace.supervisor.system.git import NOT_INTO_NESTED
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.workspaces.outside_git import gitlinks
from devspace.supervisor.workspaces.sandbox.confinement import Access

_STAND_IN = "devspace keeps this name from a sandboxed job, and removes the file when that ends."
_FOLDERS = (".devspace", *(cli.folder for cli in KNOWN_AGENTS.values()))
_COMMENT = f"# {_STAND_IN}\n"
_FILES = {CONFIG_FILE: _COMMENT}
_FILES |= {name: text % _STAND_IN for cli in KNOWN_AGENTS.values() for name, text in cli.settings.items()}
_NAMES = {*_FOLDERS, *_FILES, ".git", ".husky"}


@contextlib.contextmanager
def editing(repo: Repo, ledgers: Collection[Path]) -> Iterator[tuple[Access, int]]:
    """For the length of one run. `ledgers` are those that a supervisor follows.

    Also gives a descriptor to hold until the run's processes have ended. The checkout is cleared up after that.
    """
    hooks = repo.root / repo.git.run("rev-parse", "--git-path", "hooks")
    places, includes = {repo.root, repo.project}, [*_included_by_git(repo)]
    folders = [*(place / name for place in places for name in _FOLDERS), *_in_tree(repo, [hooks])]
    files = {place / name: text for place in places for name, text in _FILES.items()}
    files |= dict.fromkeys(_in_tree(repo, includes), _COMMENT)
    with _shared_lock(repo.root) as lock:
        named = {*folders, *files, *_settings_in(repo), *hooks.glob("*"), *ledgers}
        # Git would obey a repository in the place of a submodule that is not checked out.
        named.update(repo.root / path for path in gitlinks(repo.root) if not os.path.lexists(repo.root / path / ".git"))
        # A supervisor replaces a ledger when it ticks a box, and a mount does not outlast that.
        named.update(ledger.parent for ledger in ledgers if ledger.parent.name == "sprints")
        fixed = {path for path in map(_real, named) if repo.root in path.parents}
        # A folder that is mounted cannot be moved aside for another to take its name.
        above = {
            folder for path in (*named, *fixed) for folder in map(_real, path.parents) if repo.root in folder.parents
        }
        writable = [folder for folder in above if not any(map(folder.is_relative_to, fixed))]
        links = [path for path in named if repo.root in path.parents and path.is_symlink()]
        with _sweeper(lock, folders, files, links) as lifeline:
            _make_stand_ins(folders, files)
            yield Access(read=[*fixed, repo.common], write=[repo.root, *writable]), lifeline


def _in_tree(repo: Repo, paths: list[Path]) -> list[Path]:
    return [path for path in paths if repo.root in path.parents and repo.common not in path.parents]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _settings_in(repo: Repo) -> Iterator[Path]:
    """Also those of projects and repositories inside it. Ignored folders hold packages, which must stay removable."""
    ignored = {repo.root / path for code, path in repo.git.status(NOT_INTO_NESTED) if code == "!!"}
    for parent, folders, files in os.walk(repo.root):
        yield from (Path(parent, name) for name in _NAMES.intersection([*folders, *files]))
        folders[:] = [name for name in folders if name not in _NAMES and Path(parent, name) not in ignored]


def _included_by_git(repo: Repo) -> Iterator[Path]:
    words = repo.git.attempt("config", "--show-origin", "-z", "--get-regexp", r"^include(if\..*)?\.path$").out.split(
        "\0"
    )
    for origin, entry in zip(words[::2], words[1::2], strict=False):
        named = os.path.expanduser(entry.partition("\n")[2])  # noqa: PTH111
        yield Path(os.path.normpath((repo.root / origin.removeprefix("file:")).parent / named))


@contextlib.contextmanager
def _shared_lock(checkout: Path) -> Iterator[int]:
    lock = os.open(checkout, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield lock
    finally:
        os.close(lock)


@contextlib.contextmanager
def _sweeper(lock: int, folders: Collection[Path], files: Mapping[Path, str], links: Collection[Path]) -> Iterator[int]:
    """It acts once every copy of the descriptor is closed."""
    plan = {
        "folders": [str(folder) for folder in folders],
        "files": {str(path): text for path, text in files.items()},
        "links": {str(link): str(link.readlink()) for link in links},
    }
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("sweeper.py")), str(lock), json.dumps(plan)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={}, pass_fds=[lock], start_new_session=True
    ) as sweeper:
        assert sweeper.stdin
        yield sweeper.stdin.fileno()


def _make_stand_ins(folders: Collection[Path], files: Mapping[Path, str]) -> None:
    """Only what exists can be mounted read-only."""
    for folder in folders:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
    for path, text in files.items():
        with contextlib.suppress(FileExistsError, FileNotFoundError), path.open("x") as file:
            file.write(text)
