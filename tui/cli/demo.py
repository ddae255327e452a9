"""`devspace demo`: a six-task sprint on a scratch project, through the real supervisor, with scripted workers."""

import contextlib
import os
import shlex
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import click
import tomli_w

from devspace import templates
from devspace.supervisor.api.basics import Exit
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.config import require_git, require_tmux
from devspace.supervisor.api.queue import read_queues
from devspace.supervisor.api.repository import Git, Repo
from devspace.supervisor.api.tasks import supervisor_pid
from devspace.tui.cli.arguments import command
from devspace.tui.cli.output import can_prompt, say
from devspace.tui.cli.run import run_sprint

BANNER = "Demo: the workers are scripts, with made-up token counts. The rest is real."
MORAL = "In the demo, T-4 hands in a stub that passes the tests. The gate runs the task's `verify:`, and sends it back."
LEDGER = "sprints/demo.md"
_SOURCE = Path(templates.__file__).with_name("demo")
# Seconds for each scripted step: slow enough to watch, or as quick as still shows a queue.
_PACE = {True: 0.6, False: 1.6}


@command()
@click.option("--headless", is_flag=True, help="print progress instead of opening the screen")
def demo(headless: bool) -> int:
    headless = headless or not can_prompt()
    require_git()
    require_tmux()
    repo = create_demo(Path(tempfile.mkdtemp(prefix="devspace-demo-")).resolve(), _PACE[headless])
    status: int = Exit.OK
    try:
        if headless:
            say(BANNER)
            with _narrating_the_queue():
                status = run_sprint(repo, repo.root / LEDGER)
        else:
            from devspace.tui.screen.launch import open_screen

            Client(repo).run(repo.root / LEDGER)
            status = open_screen(repo, BANNER)
    finally:
        if supervisor_pid(repo):
            Client(repo).stop()
    say(f"\n{MORAL}")
    say(f"The demo's project is in {repo.root}, with what landed on the branch sprint/demo.")
    say("To try devspace on a project of yours, go there and run: devspace init")
    return status


def create_demo(scratch: Path, pace: float) -> Repo:
    """Also points this process's environment at `scratch`, so that the user's own settings and data play no part."""
    root = scratch / "corner-shop"
    for source in (_SOURCE / "project").rglob("*.txt"):
        file = root / source.relative_to(_SOURCE / "project").with_suffix("")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(source.read_bytes())
    python = scratch / "bin/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o700)
    (scratch / "gitconfig").write_text("[user]\nname = devspace demo\nemail = demo@localhost\n")
    os.environ.setdefault("DEVSPACE_LOCK_DIR", str(scratch / "locks"))
    os.environ.update(
        DEMO_PACE=str(pace),
        GIT_CONFIG_GLOBAL=str(scratch / "gitconfig"),
        PATH=f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        XDG_CONFIG_HOME=str(scratch / "config"),
        XDG_DATA_HOME=str(scratch / "data"),
    )
    config = {
        "agent": "scripted",
        "gate": {"check": "python -m unittest"},
        "budget": {"task_usd": 1.0, "sprint_usd": 5.0},
        "agents": {"scripted": {"command": [sys.executable, "-I", str(_SOURCE / "worker.py")]}},
        "prices": {"scripted": {"input": 4, "output": 20, "cache_read": 0.2, "cache_write": 5}},
    }
    (root / "devspace.toml").write_text(tomli_w.dumps(config))
    git = Git(root)
    git.run("init", "-qb", "main")
    git.run("add", "-A")
    git.run("commit", "-qm", "Open the shop")
    return Repo.find(root)


@contextlib.contextmanager
def _narrating_the_queue() -> Iterator[None]:
    """Without the screen's panel, say when workers wait for each other."""
    over = threading.Event()

    def narrate() -> None:
        last = ""
        while not over.wait(0.2):
            queue = next(queue for queue in read_queues() if queue.name == "e2e")
            holders, waiting = (", ".join(entry.task for entry in part) for part in (queue.holders, queue.waiting))
            if holders and (line := f"{holders} has the lock; waiting: {waiting or 'nobody'}") != last:
                say(f"{time.strftime('%H:%M:%S')} e2e queue: {line}")
                last = line

    threading.Thread(target=narrate, daemon=True).start()
    try:
        yield
    finally:
        over.set()
