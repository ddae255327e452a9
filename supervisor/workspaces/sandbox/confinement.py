"""Whether a workspace is confined, and the one function through which a command enters its sandbox.

A confined folder holds a record of what it may see, so that any process wraps a command for it in the same way.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from devspace.supervisor.config.schema import Config
from devspace.supervisor.queue.folder import VARIABLE as LOCKS_VARIABLE
from devspace.supervisor.queue.folder import lock_folder, socket_prefix
from devspace.supervisor.system import nofollow
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import SOCKET_INSIDE, WorkerFolder, write_whole
from devspace.supervisor.system.repo import Repo, data_home, private_dir, runtime_dir
from devspace.supervisor.system.secrets import is_credential
from devspace.supervisor.workspaces.sandbox import bubblewrap, registries, settings, toolchains, variables
from devspace.supervisor.workspaces.sandbox.bubblewrap import Mode, Mount
from devspace.supervisor.workspaces.sandbox.registries import Login

_HERE = Path(__file__).resolve().parent
_LISTENER, _ENTRY = ((sys.executable, "-I", "-S", str(_HERE / name)) for name in ("relay_listener.py", "entry.py"))
_OURS = ("bin", "guard", "kept", "scratch", "settings", "shims", "socket")
"""The folders in a worker's that only devspace writes, as it alone writes the files there."""
_EMPTY_ROOT = Mount(Mode.READ, "/", os.devnull)
# In a new home npm would end every output with its notice, and pip would wait in the pane for a login that it lacks.
_QUIET = {"NPM_CONFIG_UPDATE_NOTIFIER": "false", "PIP_NO_INPUT": "1"}
_LIBRARIES = "LD_LIBRARY_PATH"
_ROOTS_SECRETS = ("/etc/ssh", "/etc/ssl/private", "/etc/shadow", "/etc/gshadow")


@dataclass(frozen=True)
class Access:
    """What one command needs besides its workspace."""

    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    private: Mapping[Path, Path] = field(default_factory=dict)
    """Folders of the user's, each with the one that takes its place."""
    variables: Sequence[str] = ()
    network: bool = True
    """Without it a command starts sooner, as no Python has to run first."""

    def __or__(self, other: "Access") -> "Access":
        return Access(
            [*self.read, *other.read],
            [*self.write, *other.write],
            {**self.private, **other.private},
            [*self.variables, *other.variables],
        )


class Record(msgspec.Struct):
    home: str
    locks: str
    mounts: list[Mount]
    variables: list[str]
    withheld: list[str]
    """The names of the user's other variables."""
    logins: list[tuple[str, Login]] = []
    """Those that it lacks, each after the file or variable that holds it."""
    e2e: str = "{}"
    """As JSON, the settings by which its turns in the queue are looked after from outside."""

    def mount_around(self, path: Path) -> Mount:
        """The one that decides what is at this path inside."""
        mounts = [*(Mount(Mode.READ, folder) for folder in toolchains.SYSTEM), *self.mounts]
        around = [mount for mount in reversed(mounts) if path.is_relative_to(mount.target)]
        return max(around, key=lambda mount: len(mount.target), default=_EMPTY_ROOT)

    def shows(self, path: Path) -> bool:
        """Whether the user's own file is at this path inside."""
        return (mount := self.mount_around(path)).mode is not Mode.HIDDEN and not mount.source


def is_due(config: Config, runs_cli: bool, from_github: bool = False) -> bool:
    """Whether the configuration asks for a sandbox."""
    mode = config.sandbox.mode
    return mode == "on" or (mode == "auto" and (from_github or (runs_cli and config.permissions == "unattended")))


def is_available() -> bool:
    """Elsewhere, each CLI's own sandbox has to serve."""
    return sys.platform == "linux"


def require_ready(from_github: bool = False) -> None:
    """Raises, with the fix, where a sandbox should start but does not."""
    if is_available():
        bubblewrap.require_working()
    elif from_github:
        # A CLI's own sandbox lets it read gh's login, and holds neither a check nor a command agent.
        hint = 'To work on it without one, set mode = "off" under [sandbox].'
        raise DevspaceError("Text from GitHub needs the sandbox, which only Linux has.", hint)


def confine(repo: Repo, folder: WorkerFolder, config: Config, inherited: Mapping[str, str]) -> None:
    """From now on, `wrap` confines commands for this folder. `inherited` is the environment of the person's shell."""
    bubblewrap.require_working()
    home = home_of(inherited)
    git_settings, git_files = settings.git_settings(repo.root, inherited, home)
    tools = [*toolchains.needed_by(inherited, home), *git_files]
    home, locks = home if home.parent != home else folder.home, lock_folder()
    mounts = [Mount(Mode.READ, str(path)) for path in tools]
    mounts += _hidden(repo)
    mounts += (Mount(Mode.WRITE, path, str(folder.temporary)) for path in ("/tmp", "/var/tmp"))
    mounts += [Mount(Mode.WRITE, str(home), str(folder.home)), Mount(Mode.WRITE, locks)]
    named = [*_named(repo, config, home)]
    files, logins = _tool_settings(config, inherited, home, [Path(mount.target) for mount in named])
    files |= {".gitconfig": git_settings, ".config/devspace/config.toml": settings.queue_settings(config)}
    for name, file in files.items():
        if isinstance(text := file, str):
            write_whole(file := private_dir(folder.path / "settings") / name.replace("/", "-"), text)
        mounts.append(Mount(Mode.READ, str(home / name), str(file)))
    mounts.append(Mount(Mode.READ, str(SOCKET_INSIDE.parent), str(private_dir(folder.socket.parent))))
    passed = variables.passed(inherited, config.sandbox.env)
    withheld = sorted(name for name, value in inherited.items() if passed.get(name) != value)
    logins += ((name, Login("env", name)) for name in withheld if is_credential(name, inherited[name]))
    pid_file = config.e2e.pid_file and str(_path_of(config.e2e.pid_file, repo, home))
    e2e = json.dumps({"runners": config.e2e.runners, "pid_file": pid_file})
    record = Record(str(home), locks, [*mounts, *named], [*config.sandbox.env], withheld, logins, e2e)
    write_whole(folder.sandbox_file, json.dumps(msgspec.to_builtins(record)))


def _named(repo: Repo, config: Config, home: Path) -> Iterator[Mount]:
    for mode, entries in ((Mode.READ, config.sandbox.read), (Mode.WRITE, config.sandbox.write)):
        paths = (_path_of(entry, repo, home) for entry in entries)
        yield from (Mount(mode, form(path)) for path in paths for form in (os.path.normpath, os.path.realpath))


def _path_of(entry: str, repo: Repo, home: Path) -> Path:
    return repo.project / (f"{home}{entry[1:]}" if entry.split("/")[0] == "~" else entry)


def _tool_settings(
    config: Config, inherited: Mapping[str, str], home: Path, allowed: list[Path]
) -> tuple[dict[str, str | Path], list[tuple[str, Login]]]:
    """By its path in the home, each file's text or the file itself: no token is copied. Also the logins left out."""

    def is_closed(path: Path) -> bool:
        return not any(map(path.is_relative_to, allowed))

    def entry(path: Path) -> str:
        return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)

    files: dict[str, str | Path] = {}
    logins: list[tuple[str, Login]] = []
    for name, source, text in settings.tool_files(inherited, home):
        files[name] = source.resolve()
        if is_closed(source) and not name.startswith(".config/git/"):
            files[name], found = registries.screened(entry(source), text, config.sandbox.env)
            logins += ((name, login) for login in found)
    if os.access(netrc := home / ".netrc", os.R_OK) and is_closed(netrc):
        logins.append((netrc.name, Login("read", entry(netrc))))
    return files, logins


def record_of(folder: WorkerFolder) -> Record:
    # Not msgspec's own JSON, which refuses a path that is not UTF-8.
    return msgspec.convert(json.loads(folder.sandbox_file.read_bytes()), Record)


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(os.path.normpath(environment.get("HOME") or Path.home()))


def release(folder: WorkerFolder) -> None:
    folder.sandbox_file.unlink(missing_ok=True)


def lend(folder: WorkerFolder, *paths: Path) -> None:
    """Let its commands read these as well: what its private clone borrows from the user's repositories."""
    if not set(paths).issubset(lent := _lent(folder)):
        write_whole(folder.path / "lent", "\0".join(map(str, {*lent, *paths})))


def _lent(folder: WorkerFolder) -> list[Path]:
    return [Path(path) for path in nofollow.read(folder.path / "lent").split("\0") if path]


def wrap(
    folder: WorkerFolder, argv: Sequence[str], cwd: Path, environment: Mapping[str, str], access: Access | None = None
) -> tuple[list[str], dict[str, str]]:
    """The command line and the whole environment to start. As they were, if the folder is not confined or we are in it.

    The command can write the folders inside `folder`, such as the worktree, but cannot add to them or change a file
    beside them. A death by signal N becomes the exit status 128 + N.
    """
    if not folder.is_confined or folder.is_around_us:
        return [*argv], {**environment}
    access, record = access or Access(), record_of(folder)
    for own in (folder.home, folder.temporary, folder.inbox, folder.notes, *access.private.values()):
        private_dir(own)
    Path(record.locks).mkdir(mode=0o700, parents=True, exist_ok=True)
    writable = [path for path in folder.path.iterdir() if path.name not in _OURS and path.is_dir()]
    # Those two are mounted in the places of the user's.
    writable = [path for path in writable if path not in (folder.home, folder.temporary)]
    writable += [folder.displaced, folder.displaced_copies]
    mounts = [
        *record.mounts,
        *(Mount(Mode.READ, str(path)) for path in (folder.path, *_lent(folder))),
        *(Mount(Mode.WRITE, str(path)) for path in (*writable, *access.write)),
        *(Mount(Mode.WRITE, str(theirs), str(ours)) for theirs, ours in access.private.items()),
        *(Mount(Mode.READ, str(path)) for path in access.read),
    ]
    inside = _QUIET | variables.passed(environment, [*record.variables, *access.variables])
    inside |= {"HOME": record.home, "TMPDIR": "/tmp", LOCKS_VARIABLE: record.locks}
    launcher = bubblewrap.command(mounts, cwd, access.network)
    if libraries := inside.get(_LIBRARIES):
        # What starts the sandbox runs outside it, and must load nothing that was written inside.
        launcher[-1:-1] = ("--setenv", _LIBRARIES, libraries)
        written = [
            folder.path,
            *(Path(mount.target) for mount in mounts if mount.mode is Mode.WRITE and not mount.source),
        ]
        folders = (Path(os.path.normpath(entry)) for entry in libraries.split(os.pathsep) if entry.startswith("/"))
        inside[_LIBRARIES] = os.pathsep.join(str(one) for one in folders if not any(map(one.is_relative_to, written)))
    if access.network:
        listener = (*_LISTENER, str(private_dir(folder.socket.parent)), socket_prefix(record.locks), record.e2e)
        launcher = [*listener, *launcher, *_ENTRY]
    return [*launcher, *argv], inside


def _hidden(repo: Repo) -> Iterator[Mount]:
    """Also where they lie in something that is shown, as a checkout in /usr/src does."""
    for path in (repo.root, repo.common, repo.state_dir, data_home(), runtime_dir()):
        yield Mount(Mode.HIDDEN, str(path))
    for secret in _ROOTS_SECRETS if os.getuid() == 0 else ():
        yield Mount(Mode.HIDDEN, secret) if Path(secret).is_dir() else Mount(Mode.READ, secret, os.devnull)
