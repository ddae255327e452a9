"""A program on a pseudo-terminal, answered as a person would."""

import os
import select
import subprocess
import sys
from contextlib import suppress

from tests.support.waiting import until

_ON_THE_TERMINAL = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"


class Dialogue:
    def __init__(self, project, *argv, **variables):
        self.terminal, theirs = os.openpty()
        command = [sys.executable, "-c", _ON_THE_TERMINAL, *map(str, argv)]
        self.process = subprocess.Popen(command, cwd=project.root, env=project.env | variables, stdin=theirs)
        os.close(theirs)
        self.unread = ""

    def expect(self, text):
        """Wait for `text`, and return all that came up to its end."""

        def arrived():
            self._read()
            return text in self.unread

        until(arrived, lambda: f"{text!r} in {self.unread!r}")
        before, _, self.unread = self.unread.partition(text)
        return before + text

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def answer(self, question, reply):
        shown = self.expect(question)
        self.type(f"{reply}\n")
        return shown

    def finish(self):
        until(lambda: self._read() or self.process.poll() is not None, lambda: f"the end: {self.unread!r}")
        os.close(self.terminal)
        return self.process.returncode

    def _read(self):
        with suppress(OSError):  # The program has ended.
            while select.select([self.terminal], [], [], 0)[0] and (data := os.read(self.terminal, 65536)):
                self.unread += data.decode(errors="replace")
