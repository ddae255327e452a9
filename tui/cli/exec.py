"""`devspace exec`: one headless job, taking and giving what `claude -p` does."""

import argparse
import base64
import json
import math
import os
import select
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from devspace.supervisor.runs import images
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.tui.cli.main import Handler

LONGEST_PROMPT = 10 << 20
LONGEST_MESSAGE = 100 << 20
"""A line of stream-json input, which may carry images."""
STDIN_PATIENCE = 3
"""Seconds, as in `claude -p`: a caller that gives the prompt as an argument may leave its pipe open and empty."""

_PERMISSIONS = "Use --read-only, --dangerously-skip-permissions, or `permissions` in devspace.toml."
_INSTEAD = {
    "--allowedTools": _PERMISSIONS,
    "--allowed-tools": _PERMISSIONS,
    "--disallowedTools": _PERMISSIONS,
    "--disallowed-tools": _PERMISSIONS,
    "--tools": _PERMISSIONS,
    "--permission-mode": _PERMISSIONS,
    "--continue": "Use --thread NAME, or --resume ID.",
    "-c": "Use --thread NAME, or --resume ID.",
    "--session-id": "Use --thread NAME.",
    "--system-prompt": "Use --append-system-prompt.",
    "--mcp-config": "Name the servers under [mcp] in devspace.toml.",
}

Prompt = tuple[str, tuple[Path, ...]]


def add_exec(parser: argparse.ArgumentParser) -> Handler:
    add = parser.add_argument
    add("prompt", nargs="?", metavar="PROMPT", help="what to do; text piped in is added to it")
    add("--agent", metavar="NAME", help="default: the thread's, or the configured one")
    add("--thread", metavar="NAME", help="continue this thread, or begin it")
    add("-r", "--resume", metavar="ID", help="continue the conversation with this session_id")
    add("--model", metavar="MODEL", help="default: the thread's, or the agent's")
    add("--image", action="append", default=[], type=Path, metavar="FILE", help="attach an image; may be repeated")
    add("--append-system-prompt", default="", metavar="TEXT", help="more instructions for the agent")
    add("--output-format", choices=("text", "json", "stream-json"), default="text", help="default: text")
    add("--input-format", choices=("text", "stream-json"), default="text", help="stream-json: a user message a line")
    add("--max-turns", type=_above_zero(int), metavar="N", help="stop after this many model responses")
    add("--max-budget-usd", type=_above_zero(float), metavar="USD", help="stop once this much is spent")
    add("--timeout", type=_above_zero(float), metavar="SECONDS", help="stop after this long, waiting included")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--in-place", action="store_true", help="edit your checkout instead of a worktree")
    place.add_argument("--read-only", action="store_true", help="let the agent only read")
    add("--dangerously-skip-permissions", action="store_true", help='as permissions = "unattended", for this job')
    add("--verbose", action="store_true", help="with json: print every message, not only the result")
    add("-p", "--print", action="store_true", help="accepted for `claude -p` scripts; changes nothing")
    # --max-budget must not pass for --max-budget-usd, nor any other flag of Claude Code's for one of ours.
    parser.allow_abbrev = False
    parser.error = _refuse  # type: ignore[method-assign]
    return _exec


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above zero")
        return value

    return number


def _refuse(message: str) -> NoReturn:
    hint = "To list the flags, run: devspace exec --help"
    if message.startswith("unrecognized arguments: "):
        flags = [word.partition("=")[0] for word in message.split()[2:] if word.startswith("-")]
        if flags:
            raise DevspaceError(f"exec does not support {flags[0]}", _INSTEAD.get(flags[0], hint))
        raise DevspaceError("exec takes one prompt.", "Put it in quotes.")
    raise DevspaceError(f"exec: {message}", hint)


def _exec(args: argparse.Namespace) -> int:
    from devspace.supervisor.config.loading import load_config
    from devspace.supervisor.daemon.callers import started_by_worker
    from devspace.supervisor.runs.job import Job, Outcome, run_job
    from devspace.supervisor.system.repo import Repo
    from devspace.tui.cli.exec_output import Printer

    repo, here = Repo.find(), Path.cwd().resolve()
    if started_by_worker(repo, os.getpid()):
        raise DevspaceError("A worker or job cannot start a job, which would spend outside its own caps.")
    if "" in (args.resume, args.agent):
        raise DevspaceError("--resume and --agent need a value.", "If it comes from a variable, that is empty.")
    config = load_config(repo.project)
    if args.dangerously_skip_permissions:
        config = replace(config, permissions="unattended")
    job = Job(
        "",
        agent=args.agent,
        model=args.model,
        thread=args.thread,
        conversation=args.resume,
        read_only=args.read_only,
        in_place=args.in_place,
        subfolder=str(here.relative_to(repo.root)) if here.is_relative_to(repo.root) else "",
        instructions=args.append_system_prompt,
        max_turns=args.max_turns,
        max_usd=args.max_budget_usd,
        timeout=args.timeout,
    )
    with tempfile.TemporaryDirectory(prefix="devspace-images-") as scratch:
        status = None
        for text, attached in _prompts(args, Path(scratch)):
            printer = Printer(args.output_format, args.verbose, args.model or "")
            with _Interruption() as interruption:
                job = replace(job, prompt=text, images=attached)
                result = run_job(repo, config, job, printer.event, interruption.cancel)
            printer.result(result)
            if result.outcome == Outcome.CANCELLED:
                return 128 + interruption.signal
            job, status = replace(job, thread=result.thread), Exit.OK if result.ok else Exit.FAILED
            if not result.ok:
                break
    if status is None:
        raise DevspaceError("There is no prompt.", "Give it as an argument, or on standard input.")
    return status


class _Interruption:
    """While a job runs, a signal cancels it, so that its processes end and its work is saved."""

    def __init__(self) -> None:
        self.cancel, self.signal = threading.Event(), 0

    def __enter__(self) -> "_Interruption":
        # One that is ignored, as under nohup, stays so.
        numbers = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        if not self.signal:
            self.signal = number
            self.cancel.set()


def _prompts(args: argparse.Namespace, scratch: Path) -> Iterator[Prompt]:
    attached = tuple(_read_image(path, scratch) for path in args.image)
    if args.input_format == "text":
        text = "\n".join(filter(None, (args.prompt, _piped_text(wait=args.prompt is None))))
        if text.strip():
            yield text, attached
        return
    if args.prompt is not None:
        raise DevspaceError("With --input-format stream-json the prompt comes on standard input.", "Leave PROMPT out.")
    while line := sys.stdin.buffer.readline(LONGEST_MESSAGE):
        if line.strip():
            text, inline = _user_message(line, scratch)
            yield text, attached + inline
            attached = ()


def _piped_text(wait: bool) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not wait and not select.select([sys.stdin], [], [], STDIN_PATIENCE)[0]:
        advice = "To skip the wait, add: </dev/null"
        print(f"devspace: nothing came on standard input in {STDIN_PATIENCE} s. {advice}", file=sys.stderr)
        return ""
    data = sys.stdin.buffer.read(LONGEST_PROMPT + 1)
    if len(data) > LONGEST_PROMPT:
        raise DevspaceError(f"The prompt is longer than {LONGEST_PROMPT >> 20} MB.", "Name a file in it instead.")
    return data.decode("utf-8-sig", errors="replace")


def _read_image(path: Path, scratch: Path) -> Path:
    try:
        with path.open("rb") as file:
            return images.store_image(file.read(images.LARGEST + 1), str(path), scratch)
    except OSError as error:
        raise DevspaceError(f"The image {path} cannot be read: {error.strerror}.") from None


def _user_message(line: bytes, scratch: Path) -> Prompt:
    try:
        content = json.loads(line)["message"]["content"]
        blocks: Any = [{"type": "text", "text": content}] if isinstance(content, str) else content
        text = "\n".join(block["text"] for block in blocks if block["type"] != "image")
        inline = [base64.b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image"]
    except (ValueError, LookupError, TypeError):
        shape = '{"type":"user","message":{"role":"user","content":TEXT or text and base64 image blocks}}'
        raise DevspaceError("A line of the input is not a user message.", f"Each line is: {shape}") from None
    return text, tuple(images.store_image(data, "An image in the input", scratch) for data in inline)
