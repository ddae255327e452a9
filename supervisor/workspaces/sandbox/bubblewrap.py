"""Turns a list of mounts into a command line for bubblewrap, and tells whether that works on this machine."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache
from pathlib import Path

from msgspec import Struct

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.sandbox.toolchains import SYSTEM

_OR_OFF = 'Or let agents run with all your rights: set mode = "off" under [sandbox] in devspace.toml.'
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = """AppArmor keeps it from making user namespaces, as on Ubuntu 24.04. To allow that, run:
  echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_NAMESPACES_FIX = """It needs user namespaces: `sysctl user.max_user_namespaces` must be above 0.
In Docker, add: --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined"""
# Root keeps its capabilities unless told, and could undo the mounts with them.
_APART = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc")


class Mode(StrEnum):
    READ = "--ro-bind-try"
    WRITE = "--bind-try"
    HIDDEN = "--tmpfs"
    """An empty folder that takes no files, so that a write there fails instead of being lost."""


class Mount(Struct, frozen=True, array_like=True):
    mode: Mode
    target: str
    source: str = ""
    """Where it is outside, if that is somewhere else."""


def command(mounts: Iterable[Mount], cwd: Path, network: bool = True) -> list[str]:
    """To go before a command. The root starts empty, as a read-only mount would leave every socket in it usable.

    A mount covers those above it, and an earlier one at the same place.
    """
    argv, sealed = [_program(), *_APART, *(() if network else ("--unshare-net",))], ["/"]
    for mount in _needed([*(Mount(Mode.READ, path) for path in SYSTEM), *mounts]):
        if mount.mode is Mode.HIDDEN:
            argv += [mount.mode, mount.target]
            sealed.append(mount.target)
        elif link := _system_links().get(mount.target):
            argv += ["--symlink", link, mount.target]
        else:
            argv += [mount.mode, mount.source or mount.target, mount.target]
    return [*argv, *(word for path in sealed for word in ("--remount-ro", path)), "--chdir", str(cwd), "--"]


def require_working() -> None:
    """Tries a real launch, until one has worked."""
    _try(_program())


def version() -> str:
    return subprocess.run([_program(), "--version"], capture_output=True, errors="replace").stdout.strip()


@cache
def _try(program: str) -> None:
    argv = [*command([], Path("/")), "/bin/sh", "-c", ":"]
    tried = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if tried.returncode:
        restricted = _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1"
        fix = _APPARMOR_FIX.format(program=os.path.realpath(program)) if restricted else _NAMESPACES_FIX
        said = tried.stderr.strip() or f"exit status {tried.returncode}"
        raise DevspaceError(f"Agents are to run in a sandbox, but it cannot start: {said}", f"{fix}\n{_OR_OFF}")


def _program() -> str:
    if not (found := shutil.which("bwrap")):
        hint = f"Install it, for example with: sudo apt install bubblewrap\n{_OR_OFF}"
        raise DevspaceError("Agents are to run in a sandbox, but bubblewrap (bwrap) is not installed.", hint)
    return found


@cache
def _system_links() -> dict[str, str]:
    """Such as /bin, which leads into /usr. A link is made sooner than a mount."""
    links = {path: str(Path(path).readlink()) for path in SYSTEM if Path(path).is_symlink()}
    return {path: link for path, link in links.items() if link.lstrip("/").startswith("usr/")}


def _needed(mounts: list[Mount]) -> Iterator[Mount]:
    """Outermost first, less those that would change nothing or cannot be made."""
    made: dict[str, Mount] = {}
    for target, mount in sorted({mount.target: mount for mount in mounts}.items()):
        outer = next((made[above] for above in _above(target) if above in made), None)
        if mount.mode is not Mode.HIDDEN and not os.access(mount.source or target, os.F_OK):
            continue
        if mount.mode is Mode.HIDDEN and outer and outer.mode is Mode.HIDDEN:
            continue
        if outer and outer.source:
            _clear_way(Path(outer.source), Path(target).relative_to(outer.target))
        elif outer and outer.mode is not Mode.HIDDEN and not _fits_among_real_files(mount, outer):
            continue
        made[target] = mount
        yield mount


def _fits_among_real_files(mount: Mount, outer: Mount) -> bool:
    """No mount point may be made among the user's own files."""
    is_shown = mount.mode is outer.mode is Mode.READ and not mount.source
    return not is_shown and os.access(mount.target, os.F_OK)


def _above(path: str) -> Iterator[str]:
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def _clear_way(folder: Path, below: Path) -> None:
    """Before 0.12, bubblewrap follows a link that an earlier command has left on the way to a mount point."""
    for part in below.parts:
        if (folder := folder / part).is_symlink():
            folder.unlink()
