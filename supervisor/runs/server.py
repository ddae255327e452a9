"""The supervisor's private socket. A connection sends a header line and a body; the main thread answers."""

import contextlib
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.workers.context import Context, file_stamp

_LARGEST_BODY = 256 << 20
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

    def has_left(self) -> bool:
        try:
            self.connection.send(b"")
        except OSError:
            return True
        return False


class Server:
    def __init__(self, ctx: Context, handle: Callable[[Request], None]) -> None:
        self.ctx = ctx
        self.handle = handle
        self.path: Path = ctx.repo.socket
        self.stamp: object = ()
        self.watchers: dict[socket.socket, bool] = {}
        """Clients that are told of each change, and whether each keeps the supervisor alive."""

    def listen(self) -> None:
        """Also after something has cleaned /tmp."""
        if file_stamp(self.path) == self.stamp:
            return
        self.path = self.ctx.repo.socket
        self.path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        self.path.chmod(0o600)
        listener.listen(512)
        self.stamp = file_stamp(self.path)
        threading.Thread(target=self._accept, args=(listener,), name="server", daemon=True).start()

    def close(self) -> None:
        self.path.unlink(missing_ok=True)

    def announce(self, trouble: str) -> None:
        for connection in list(self.watchers):
            try:
                connection.send(f"{trouble}\n".encode())
            except BlockingIOError:
                continue  # suspended, with news enough waiting
            except OSError:
                del self.watchers[connection]
                connection.close()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                time.sleep(0.1)  # out of descriptors, for now
            else:
                threading.Thread(target=self._read, args=(connection,), daemon=True).start()

    def _read(self, connection: socket.socket) -> None:
        connection.settimeout(30)
        try:
            with connection.makefile("rb") as stream:
                header = stream.readline(1000).decode(errors="replace").split()
                body = stream.read(_LARGEST_BODY) if header[:1] in (["call"], ["hook"]) else b""
        except OSError:
            connection.close()
            return
        self.ctx.post(lambda: self._take(Request(header, body, connection)))

    def _take(self, request: Request) -> None:
        if request.header[:1] == ["watch"]:
            request.connection.setblocking(False)
            self.watchers[request.connection] = request.header[1:] == ["1"]
            with contextlib.suppress(OSError):
                request.connection.send(b"\n")
            return
        try:
            self.handle(request)
        except BaseException:
            # A hook that gets no reply asks again, so the agent is held while the trouble lasts.
            request.connection.close()
            raise
