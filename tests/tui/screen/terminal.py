"""A real terminal to run the screen in: a private tmux server, which also stands for the user's own."""

import itertools
import shlex
import subprocess
import tempfile
from pathlib import Path

from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until

_numbers = itertools.count()


class Terminal:
    def __init__(self, project, *argv, size=(80, 24), inside_tmux=False, **variables):
        """Without `inside_tmux`, the program cannot tell that its terminal is tmux."""
        self.env = project.env | variables
        # Not in the sandbox, whose path may be too long for a socket.
        self.folder = tempfile.TemporaryDirectory(dir="/tmp")
        self.socket = Path(self.folder.name, "tmux")
        self.status_file = project.sandbox.path / f"status-{next(_numbers)}"
        hide = [] if inside_tmux else ["env", "-u", "TMUX", "-u", "TMUX_PANE", "TERM=xterm-256color"]
        program = shlex.join([*hide, *map(str, argv or [DEVSPACE])])
        script = f"trap : INT; {program}; echo $? > {shlex.quote(str(self.status_file))}; exec cat"
        shape = ("-x", str(size[0]), "-y", str(size[1]), "-c", str(project.root))
        self.tmux("-f", "/dev/null", "new-session", "-d", *shape, "sh", "-c", script, ";", "set", "-g", "status", "off")

    def tmux(self, *args, stdin=None):
        argv = ["tmux", "-u", "-S", str(self.socket), *args]
        return subprocess.run(argv, env=self.env, input=stdin, capture_output=True, text=True, check=True).stdout

    def press(self, *keys):
        """Keys by tmux's names. Other words are typed, and it all arrives at once."""
        self.tmux("send-keys", "--", *keys)

    def paste(self, text):
        self.tmux("load-buffer", "-", ";", "paste-buffer", "-p", stdin=text)

    def click(self, text):
        y, row = next((y, row) for y, row in enumerate(self.see(text).split("\n"), 1) if text in row)
        x = row.index(text) + 1
        self.tmux("send-keys", "-l", f"\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m")

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", *["-e"] * colours)

    def see(self, *texts, without=()):
        """Wait until the screen shows all the texts and none of `without`, and return it."""

        def shown():
            screen = self.text()
            return all(text in screen for text in texts) and not any(text in screen for text in without) and screen

        return until(shown, lambda: f"{texts} without {without} in:\n{self.text()}")

    def row(self, *texts):
        """Wait for one line that holds all the texts, and return it."""

        def found():
            return next((row for row in self.text().split("\n") if all(text in row for text in texts)), None)

        return until(found, lambda: f"a line with {texts} in:\n{self.text()}")

    def escape(self, *gone):
        """Wait until it has been read: a key straight after it would count as Alt with that key."""
        self.press("Escape")
        self.see(without=gone)

    def command(self, words):
        """Choose the palette's best match."""
        self.press("C-p", words, "Enter")

    def status(self):
        return int(until(lambda: self.status_file.exists() and self.status_file.read_text(), self.text))

    def close(self):
        self.tmux("kill-server")
        self.folder.cleanup()
