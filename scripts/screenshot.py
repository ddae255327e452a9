"""Makes docs/images/screen.png from the real demo: `python scripts/screenshot.py`.

The demo runs in a private tmux. The picture is the first frame in which work has landed while workers queue for the
e2e lock. Needs the font DejaVu Sans Mono.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import resvg_py
from rich.console import Console
from rich.text import Text

from devspace.tui.looks import terminal_colours

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/screen.png"
COLUMNS, ROWS = 160, 38
SIGNS = ("✓ landed", "▌● running", " waiting ", "/h")


def capture(scratch: Path) -> str:
    environment = {name: os.environ[name] for name in ("PATH", "HOME")}
    environment |= {"LANG": "C.UTF-8", "COLORTERM": "truecolor", "TMPDIR": str(scratch)}

    def tmux(*args: str) -> str:
        argv = ["tmux", "-u", "-S", str(scratch / "tmux"), "-f", os.devnull, *args]
        return subprocess.run(argv, env=environment, capture_output=True, text=True, check=True).stdout

    size = ("-x", str(COLUMNS), "-y", str(ROWS))
    tmux(
        "new-session",
        "-d",
        *size,
        "sh",
        "-c",
        '"$0" -m devspace.tui.cli.main demo; tmux wait-for -S over',
        sys.executable,
    )
    tmux("set-option", "-g", "exit-empty", "off")
    try:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            frame = tmux("capture-pane", "-p", "-e", "-N")
            plain = Text.from_ansi(frame).plain
            if all(sign in plain for sign in SIGNS) and "nobody is waiting" not in plain and str(scratch) not in plain:
                return frame
            time.sleep(0.1)
        raise SystemExit("The demo never showed a queue and landed work at once. Run this again.")
    finally:
        # The demo stops its supervisor once its screen is closed.
        tmux("send-keys", "q", "y")
        tmux("wait-for", "over")
        tmux("kill-server")


def as_png(frame: str) -> bytes:
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(frame.removesuffix("\n")), no_wrap=True, overflow="crop")
    svg = console.export_svg(title="devspace demo", theme=terminal_colours("dark"), font_aspect_ratio=0.602)
    for font in ("Fira Code", "arial"):
        svg = svg.replace(font, "DejaVu Sans Mono")
    return bytes(resvg_py.svg_to_bytes(svg_string=svg))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        PICTURE.parent.mkdir(exist_ok=True)
        PICTURE.write_bytes(as_png(capture(Path(folder).resolve())))
    print(f"Wrote {PICTURE}")
