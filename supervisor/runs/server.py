"""The private socket on which a supervisor or a job is reached. A connection sends a header line and a body."""

import contextlib
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.repo import file_stamp

_LARGEST_BODY = 256 << 20
_LONGEST_PATH = 104
_MACOS_PEER_PID = (0, 2)


@dataclass(frozen=True)
class Request:
    header: list[str]
    body: bytes
    connection: socket.socket

    @property
    def peer_pid(self) -> int:
        option = (socket.SOL_SOCKET, socket.SO_PEERCRED) if sys.platform == "linux" else _MACOS_PEER_PID
        return int(struct.unpack_from("i", self.connection.getsockopt(*option, 12))[0])

    def reply(self, data: bytes, descriptors: Sequence[int] = ()) -> bool:
        """Whether the other side was still there. The final byte tells it that the reply is whole."""
        data += b"\0"
        with self.connection:
            try:
                sent = socket.send_fds(self.connection, [data[:1]], descriptors) if descriptors else 0
                self.connection.sendall(data[sent:])
            except OSError:
                return False
        return True

    def hold(self) -> None:
        """Give no reply, and keep the other side waiting for as long as it lives."""

        def wait() -> None:
            with self.connection, contextlib.suppress(OSError):
                while True:
                    self.connection.send(b"")
                    time.sleep(0.5)

        threading.Thread(target=wait, name="held", daemon=True).start()

    def drop(self) -> None:
        """A hook that gets no reply asks again, so its agent is held meanwhile."""
        self.connection.close()


def _bind(listener: socket.socket, path: Path) -> None:
    if len(bytes(path)) < _LONGEST_PATH:
        listener.bind(str(path))
        return
    # A confined worker's, so this is Linux.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)


class Server:
    """`handle` is called in a thread of the connection's own."""

    def __init__(self, path: Callable[[], Path], handle: Callable[[Request], None]) -> None:
        self._locate, self._handle = path, handle
        self.path = path()
        self._stamp: object = ()
        self._listener: socket.socket | None = None

    def __enter__(self) -> "Server":
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def listen(self) -> None:
        """Also after something has cleaned /tmp."""
        if file_stamp(self.path) == self._stamp:
            return
        self.close()
        self.path = self._locate()
        self._listener = listener = socket.socket(socket.AF_UNIX)
        _bind(listener, self.path)
        self.path.chmod(0o600)
        listener.listen(512)
        self._stamp = file_stamp(self.path)
        threading.Thread(target=self._accept, args=(listener,), name="server", daemon=True).start()

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        if listener := self._listener:
            self._listener = None
            # Closing alone does not wake a thread that is accepting.
            with listener, contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        while self._listener is listener:
            try:
                connection, _ = listener.accept()
            except OSError:
                time.sleep(0.1)  # closed, or out of descriptors for now
            else:
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.settimeout(30)
        try:
            with connection.makefile("rb") as stream:
                header = stream.readline(1000).decode(errors="replace").split()
                body = stream.read(_LARGEST_BODY) if header[:1] in (["call"], ["hook"]) else b""
        except OSError:
            connection.close()
        else:
            self._handle(Request(header, body, connection))
