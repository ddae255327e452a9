"""`devspace exec`: one headless job, taking and giving what `claude -p` does."""

import base64
import json
import select
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.jobs import Job, Outcome, images, run_job
from devspace.supervisor.api.repository import Repo
from devspace.tui.cli.arguments import COUNT, FILE, Command, Number, agent_option, command
from devspace.tui.cli.exec_output import Printer
from devspace.tui.cli.output import remark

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
_FORMATS = ("text", "json", "stream-json")
_AMOUNT = Number("a number above zero")


class _Exec(Command):
    """Says what to use in place of a flag that only `claude -p` has."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = _INSTEAD.get(error.option_name, "To list the flags, run: devspace exec --help")
            raise DevspaceError(f"exec does not support {error.option_name}", hint) from None


@command(cls=_Exec)
@click.argument("prompts", metavar="[PROMPT]", nargs=-1, help="what to do; text piped in is added to it")
@agent_option(help="the agent to use (default: the thread's, or the configured one)")
@click.option("--thread", metavar="NAME", help="continue this thread, or begin it")
@click.option("-r", "--resume", "conversation", metavar="ID", help="continue the conversation with this session_id")
@click.option("--model", metavar="MODEL", help="the model to use (default: the thread's, or the agent's)")
@click.option("--image", multiple=True, type=FILE, metavar="FILE", help="attach an image; may be repeated")
@click.option("--append-system-prompt", "instructions", default="", help="more instructions for the agent")
@click.option(
    "--output-format", type=click.Choice(_FORMATS), default="text", help="how to print the result (default: text)"
)
@click.option(
    "--input-format",
    type=click.Choice(["text", "stream-json"]),
    help="stream-json reads one user message from each line of input",
)
@click.option("--max-turns", type=COUNT, metavar="N", help="stop after this many model responses")
@click.option("--max-budget-usd", "max_usd", type=_AMOUNT, metavar="USD", help="stop once this much is spent")
@click.option("--timeout", type=_AMOUNT, metavar="SECONDS", help="stop after this long, waiting included")
@click.option("--in-place", is_flag=True, help="edit your checkout instead of a worktree")
@click.option("--read-only", is_flag=True, help="let the agent only read; not with --in-place")
@click.option("--dangerously-skip-permissions", is_flag=True, help='run this job as if permissions = "unattended"')
@click.option("--verbose", is_flag=True, help="with json: print every message, not only the result")
@click.option("-p", "--print", is_flag=True, expose_value=False, help="accepted for `claude -p` scripts, and ignored")
def exec(
    prompts: tuple[str, ...],
    image: tuple[Path, ...],
    output_format: str,
    input_format: str | None,
    dangerously_skip_permissions: bool,
    verbose: bool,
    **job_fields: Any,
) -> int:
    if len(prompts) > 1:
        raise DevspaceError("exec takes one prompt.", "Put it in quotes.")
    if job_fields["in_place"] and job_fields["read_only"]:
        raise DevspaceError("--in-place and --read-only cannot be used together.", "Leave one out.")
    repo, here = Repo.find(), Path.cwd().resolve()
    if Client(repo).is_in_worker():
        raise DevspaceError(
            "A worker or job cannot start a job, which would spend outside its own caps.",
            "Do the work in this session, or ask a person to run the job.",
        )
    if "" in (job_fields["conversation"], job_fields["agent"]):
        raise DevspaceError(
            "--resume and --agent need a value.", "If you passed a shell variable, check that it is set."
        )
    config = load_config(repo.project)
    if dangerously_skip_permissions:
        config = structs.replace(config, permissions="unattended")
    job = Job("", subfolder=str(here.relative_to(repo.root)) if here.is_relative_to(repo.root) else "", **job_fields)
    with tempfile.TemporaryDirectory(prefix="devspace-images-") as scratch:
        status = None
        for text, attached in _prompts(next(iter(prompts), None), image, input_format, Path(scratch)):
            printer = Printer(output_format, verbose, job.model or "")
            with _Interruption() as interruption:
                job = replace(job, prompt=text, images=attached)
                result = run_job(repo, config, job, printer.event, interruption.cancel)
            printer.result(result)
            if result.outcome == Outcome.CANCELLED:
                return 128 + (interruption.signal or signal.SIGTERM)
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


def _prompts(prompt: str | None, files: tuple[Path, ...], input_format: str | None, scratch: Path) -> Iterator[Prompt]:
    attached = tuple(_read_image(path, scratch) for path in files)
    if input_format != "stream-json":
        text = "\n".join(filter(None, (prompt, _piped_text(wait=prompt is None))))
        if text.strip():
            yield text, attached
        return
    if prompt is not None:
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
        remark(f"nothing came on standard input in {STDIN_PATIENCE} s. To skip the wait, add: </dev/null")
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
