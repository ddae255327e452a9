"""Every agent hook: pass the payload to the supervisor and print its reply.

Run by path as `python -I -S hook.py SOCKET SERIAL RUN [--no-wait]`, on every tool call, so it imports next to nothing:
`os` alone would add a tenth to its time.
Holding the agent here costs no tokens, which is how an agent is kept from running uncapped without a supervisor.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

PATIENCE = 3000
"""Seconds. Less than the time that the CLIs give a hook, after which they would carry on."""
AGENT_VARIABLE = "DEVSPACE_RUNNER_PID"


def exchange(path: str, request: bytes) -> bytes | None:
    connection = _socket.socket(_socket.AF_UNIX)
    reply = b""
    try:
        connection.settimeout(PATIENCE)
        connection.connect(path)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        while chunk := connection.recv(65536):
            reply += chunk
    except OSError:
        return None
    finally:
        connection.close()
    # The final byte tells a whole reply from a supervisor that died.
    return reply[:-1] if reply.endswith(b"\0") else None


def main() -> int:
    path, serial, run = sys.argv[1:4]
    # A call that is repeated after a crash keeps its name, and so is given the same messages.
    request = f"hook {serial} {run} {posix.urandom(8).hex()}\n".encode() + sys.stdin.buffer.read()
    deadline = time.monotonic() + PATIENCE
    while (reply := exchange(path, request)) is None:
        if "--no-wait" in sys.argv:
            return 0
        if time.monotonic() > deadline:
            posix.kill(int(posix.environ[AGENT_VARIABLE.encode()]), _signal.SIGTERM)
            time.sleep(30)
            return 2
        time.sleep(0.25)
    sys.stdout.buffer.write(reply)
    sys.stdout.buffer.flush()
    return 0


if __name__ == "__main__":
    posix._exit(main())  # Taking the interpreter apart would keep the agent waiting.
