"""A job's events and result in the shapes that `claude -p` prints, whichever agent ran."""

import json
import math
import sys
import time
import uuid
from pathlib import Path

from devspace.supervisor.api.agents import Event, Json, Kind, Tool
from devspace.supervisor.api.basics import one_line, plural, printable
from devspace.supervisor.api.jobs import JobResult, Outcome
from devspace.supervisor.api.spend import Totals
from devspace.tui.cli.output import remark

# subtype, stop_reason, terminal_reason. Claude Code calls a failed request a "success" with is_error set.
_ENDINGS = {
    Outcome.COMPLETED: ("success", "end_turn", "completed"),
    Outcome.FAILED: ("success", "stop_sequence", "api_error"),
    Outcome.OUT_OF_TURNS: ("error_max_turns", "tool_use", "max_turns"),
    Outcome.OUT_OF_BUDGET: ("error_max_budget_usd", "tool_use", "budget_exhausted"),
    Outcome.TIMED_OUT: ("error_during_execution", None, "aborted_streaming"),
    Outcome.CANCELLED: ("error_during_execution", None, "aborted_streaming"),
}
_LISTED_FILES = 50


class Printer:
    """Prints one job. `style` is text, json or stream-json."""

    def __init__(self, style: str, verbose: bool, model: str) -> None:
        self.style, self.verbose, self.model = style, verbose, model
        self._began = self._started = time.monotonic()
        self._messages: list[Json] = []

    def event(self, event: Event) -> None:
        if event.kind == Kind.STARTED:
            self._started, self.model = time.monotonic(), event.text or self.model
            self._message(event, type="system", subtype="init", cwd=str(Path.cwd()), model=self.model)
        elif event.kind == Kind.TEXT:
            self._assistant(event, {"type": "text", "text": event.text})
        elif event.tool and event.tool.output is not None:
            self._tool_result(event, event.tool)
        elif tool := event.tool:
            self._assistant(event, {"type": "tool_use", "id": tool.id, "name": tool.name, "input": tool.input})
        elif event.kind == Kind.WORKING and not event.conversation:
            remark(one_line(event.text, 500))

    def result(self, result: JobResult) -> None:
        if self.style == "text":
            _write(_text(result))
            _list_files(result)
            if result.refused:
                remark(result.refusals)
            return
        final = self._result(result)
        _write(json.dumps([*self._messages, final] if self.style == "json" and self.verbose else final) + "\n")

    def _assistant(self, event: Event, block: Json) -> None:
        message = {"id": f"msg_{uuid.uuid4().hex[:24]}", "type": "message", "role": "assistant", "model": self.model}
        # Claude Code's counts are not final here either. Only the result's are.
        rest = {"content": [block], "stop_reason": None, "stop_sequence": None, "usage": _usage(Totals())}
        self._message(event, type="assistant", message=message | rest, parent_tool_use_id=None)

    def _tool_result(self, event: Event, tool: Tool) -> None:
        block = {"tool_use_id": tool.id, "type": "tool_result", "content": tool.output, "is_error": tool.failed}
        self._message(event, type="user", message={"role": "user", "content": [block]}, parent_tool_use_id=None)

    def _message(self, event: Event, **fields: object) -> None:
        message = fields | {"session_id": event.conversation, "uuid": str(uuid.uuid4())}
        if self.style == "stream-json":
            _write(json.dumps(message) + "\n")
        elif self.verbose:
            self._messages.append(message)

    def _result(self, result: JobResult) -> Json:
        subtype, stop_reason, terminal_reason = _ENDINGS[result.outcome]
        said = {"result": _last_words(result)} if subtype == "success" else {"errors": [result.error]}
        # Claude Code counts the turn that a failure or the turn cap prevents.
        prevented = result.outcome in (Outcome.OUT_OF_TURNS, Outcome.FAILED)
        return {
            "type": "result",
            "subtype": subtype,
            "is_error": not result.ok,
            **said,
            "session_id": result.conversation,
            "duration_ms": round((time.monotonic() - self._began) * 1000),
            "duration_api_ms": round((time.monotonic() - self._started) * 1000),
            "num_turns": max(1, result.totals.turns + prevented),
            "stop_reason": stop_reason,
            "terminal_reason": terminal_reason,
            "total_cost_usd": _sum([totals.usd for totals in result.by_model.values()]),
            "usage": _usage(result.totals),
            "modelUsage": {model: _model_usage(totals) for model, totals in result.by_model.items()},
            "permission_denials": [
                {"tool_name": tool.name, "tool_use_id": tool.id, "tool_input": tool.input} for tool in result.refused
            ],
            "uuid": str(uuid.uuid4()),
            "agent": result.agent,
            "thread": result.thread,
            "outcome": result.outcome,
            "files": result.files,
            "folder": result.folder and str(result.folder),
            "branch": result.branch,
            "left_out": result.left_out,
            "job_cost_usd": result.totals.usd,
        }


def _last_words(result: JobResult) -> str:
    """There are both when the agent finished and its work could not be committed."""
    return "\n\n".join(filter(None, (result.text, result.error)))


def _text(result: JobResult) -> str:
    if _ENDINGS[result.outcome][0] == "success":
        return f"{_last_words(result)}\n"
    return f"Error: {result.error.replace('maximum number of turns', 'max turns')}\n"


def _list_files(result: JobResult) -> None:
    if not result.files:
        return
    remark(f"{plural(len(result.files), 'file')} changed in {result.folder}")
    _list(result.files)
    if result.branch:
        remark(f"Your checkout is unchanged. To take the work, run: git merge {result.branch}")
    if result.left_out:
        remark(
            "Git does not track these, so a merge will not bring them. They stay in that folder until `devspace clean`:"
        )
        _list(result.left_out)


def _list(paths: list[str]) -> None:
    for path in paths[:_LISTED_FILES]:
        print(f"  {one_line(path, 500)}", file=sys.stderr)
    if len(paths) > _LISTED_FILES:
        print(f"  and {len(paths) - _LISTED_FILES} more", file=sys.stderr)


def _usage(totals: Totals) -> Json:
    return {
        "input_tokens": totals.input,
        "cache_creation_input_tokens": totals.cache_write,
        "cache_read_input_tokens": totals.cache_read,
        "output_tokens": totals.output,
        "cache_creation": {
            "ephemeral_1h_input_tokens": totals.cache_write_1h,
            "ephemeral_5m_input_tokens": totals.cache_write - totals.cache_write_1h,
        },
    }


def _model_usage(totals: Totals) -> Json:
    return {
        "inputTokens": totals.input,
        "outputTokens": totals.output,
        "cacheReadInputTokens": totals.cache_read,
        "cacheCreationInputTokens": totals.cache_write,
        "costUSD": totals.usd,
    }


def _sum(costs: list[float | None]) -> float | None:
    """None if any model has no price: zero would read as free."""
    return None if None in costs else round(math.fsum(filter(None, costs)), 9)


def _write(text: str) -> None:
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode(errors="replace"))
    sys.stdout.buffer.flush()
