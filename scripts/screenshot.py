"""Makes docs/images/screen.png from the real demo: `python scripts/screenshot.py`.

The demo runs in a private tmux. The picture is the frame, of all that it showed, in which the most was going
on. Needs the font DejaVu Sans Mono.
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

from devspace.tui.screen.themes import terminal_colours

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/screen.png"
COLUMNS, ROWS = 160, 36
# What makes a frame worth showing, and by how much.
SIGNS = {"▌● running": 10, "in the e2e queue": 4, "e2e: ": 4, "» ": 1, "✓ landed": 1, "not queued": -100}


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
        frames, deadline = [], time.monotonic() + 180
        while time.monotonic() < deadline:
            frame = tmux("capture-pane", "-p", "-e", "-N")
            plain = Text.from_ansi(frame).plain
            if "6/6 landed" in plain:
                return max(frames)[2]
            if not any(str(path) in plain for path in (scratch, Path(sys.prefix), Path.home())):
                frames.append((sum(plain.count(sign) * worth for sign, worth in SIGNS.items()), len(frames), frame))
            time.sleep(0.1)
        raise SystemExit("The demo did not finish.")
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
