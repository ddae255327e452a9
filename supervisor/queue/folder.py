"""The lock folder. Files in it are reached through its descriptor and never through a link."""

import contextlib
import errno
import hashlib
import os
import stat
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError

VARIABLE = "DEVSPACE_LOCK_DIR"
_CAREFUL = os.O_NOFOLLOW | os.O_NONBLOCK


def default_dir() -> Path:
    return Path(f"/tmp/devspace-locks-{os.getuid()}")


def lock_dir() -> Path:
    return Path(os.environ.get(VARIABLE) or default_dir()).absolute()


def socket_prefix(lock_folder: Path | str) -> str:
    """Of the sockets of `relay`. Another lock folder is another set of queues, of which those know nothing."""
    return f"relay-{hashlib.sha256(os.fsencode(lock_folder)).hexdigest()[:8]}-"


class Folder:
    """It may be deleted at any moment. Until the next `refresh`, it then acts as an empty one that takes no files."""

    def __init__(self, create: bool) -> None:
        named = lock_dir()
        self.is_default = named == default_dir()
        for part in (named, *named.parents):
            if part.is_symlink() and (part.lstat().st_uid not in (0, os.getuid()) or part == default_dir()):
                raise _unsafe(part, "is a link that someone else may have planted")
        self.path = named.resolve()
        self._create = create
        self._descriptor: int | None = None
        self._seen: os.stat_result | None = None
        self.refresh()

    def refresh(self) -> None:
        """Follow the path to the folder that is there now."""
        try:
            with contextlib.suppress(FileNotFoundError):
                if self._seen and os.path.samestat(self._seen, self.path.lstat()):
                    return
            if self._create:
                self._make()
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return
        except OSError as error:
            raise self.unusable(error) from None
        found = os.fstat(descriptor)
        if not self._trusted(found):
            os.close(descriptor)
            raise _unsafe(self.path, "belongs to another user and is not set up for sharing")
        self.close()
        self._descriptor, self._seen = descriptor, found

    def unusable(self, error: OSError) -> DevspaceError:
        return DevspaceError(
            f"The lock folder {self.path} cannot be used: {error.strerror}.",
            f"Make it a folder that you can write (in a sandbox too), or set {VARIABLE} for all who share locks.",
        )

    def _make(self) -> None:
        with contextlib.suppress(FileExistsError):
            self.path.mkdir(mode=0o700, parents=True)
            if self._seen:
                # A shared folder comes back shared.
                with contextlib.suppress(PermissionError):
                    os.chown(self.path, -1, self._seen.st_gid, follow_symlinks=False)
                self.path.chmod(stat.S_IMODE(self._seen.st_mode))

    def _trusted(self, found: os.stat_result) -> bool:
        if found.st_uid == os.getuid():
            return True
        for_all = found.st_mode & 0o1002 == 0o1002
        for_my_group = found.st_mode & 0o022 == 0o020 and found.st_gid in (os.getgid(), *os.getgroups())
        return not self.is_default and (found.st_uid == 0 or for_all or for_my_group)

    @property
    def _open(self) -> int:
        if self._descriptor is None:
            raise FileNotFoundError(errno.ENOENT, "No such folder", str(self.path))
        return self._descriptor

    @property
    def _file_mode(self) -> int:
        """Whoever may write the folder may use its files; nobody else may read them."""
        writers = self._seen.st_mode & 0o022 if self._seen else 0
        return 0o600 | writers | writers << 1

    def names(self) -> list[str]:
        try:
            return os.listdir(self._open)  # noqa: PTH208
        except FileNotFoundError:
            return []

    def find(self, name: str) -> os.stat_result | None:
        try:
            return os.stat(name, dir_fd=self._open, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def open(self, name: str, flags: int, pipe: bool = False) -> int:
        """An existing file. Raises OSError for a link of either kind, or anything else that only has its name."""
        descriptor = os.open(name, flags | _CAREFUL, dir_fd=self._open)
        found = os.fstat(descriptor)
        if found.st_nlink > 1 or stat.S_IFMT(found.st_mode) != (stat.S_IFIFO if pipe else stat.S_IFREG):
            os.close(descriptor)
            raise OSError(errno.ELOOP, "Not a file that devspace made", name)
        return descriptor

    def create(self, name: str, flags: int) -> int:
        """A new file. Raises FileExistsError."""
        return self._share(os.open(name, flags | os.O_CREAT | os.O_EXCL | _CAREFUL, 0o600, dir_fd=self._open))

    def open_or_create(self, name: str, flags: int) -> int:
        try:
            return self.open(name, flags)
        except FileNotFoundError:
            with contextlib.suppress(FileExistsError):
                return self.create(name, flags)
        return self.open(name, flags)

    def create_pipe(self, name: str) -> int:
        if os.mkfifo in os.supports_dir_fd:
            os.mkfifo(name, 0o600, dir_fd=self._open)
        else:
            os.mkfifo(self.path / name, 0o600)
        return self._share(self.open(name, os.O_RDWR, pipe=True))

    def _share(self, descriptor: int) -> int:
        if self._seen and self._file_mode != 0o600:
            with contextlib.suppress(OSError):
                os.fchown(descriptor, -1, self._seen.st_gid)
            os.fchmod(descriptor, self._file_mode)
        return descriptor

    def read(self, name: str, limit: int) -> bytes:
        try:
            descriptor = self.open(name, os.O_RDONLY)
        except OSError:
            return b""
        try:
            return os.read(descriptor, limit)
        finally:
            os.close(descriptor)

    def remove(self, name: str) -> bool:
        try:
            os.unlink(name, dir_fd=self._open)
        except OSError:
            return False
        return True

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def lock_folder() -> str:
    """Made now, since a sandbox passes over a folder that does not exist yet."""
    with contextlib.closing(Folder(create=True)) as folder:
        return str(folder.path)


def _unsafe(path: Path, why: str) -> DevspaceError:
    return DevspaceError(
        f"{path} {why}, so it is not used for locks.",
        f"Have it removed, or set {VARIABLE} to a folder of your own. To share one, make it with: mkdir -m 1777",
    )
