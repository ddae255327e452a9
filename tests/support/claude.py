"""The real Claude Code against a scripted Messages API on loopback.

    with scripted_claude(sandbox, project) as claude:
        project.configure(permissions="unattended")
        marker = claude.script("a", [bash("echo hi > a.txt"), *finish("Added a.txt")])
        project.ledger(f"- [ ] [T-1] Add a file\\n  {marker}\\n")
        project.devspace("run", "sprints/s.md")
        assert claude.served()["turns"] == 3

A conversation follows the script whose marker came last in its user messages, so put a marker in a task's details:
a title is also shown to other workers. The number of replies since the marker selects the step. A step is a dict, or
a function from the Request to one. Its keys, all optional:

    text          a text block; alone, it ends the turn
    tool, input   a tool call; `tools` is a list of them
    usage         overrides for DEFAULT_USAGE
    wait          a threading.Event that must be set before the answer is given
    status        answer with this HTTP error and `headers`, `times` times or for ever
    repeat        on the last step: answer with it for ever
"""

import json
import re
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from tests.support.sandbox import CLIS
from tests.support.waiting import until

DEFAULT_USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
}
_MARKER = re.compile(r"\[\[script:([\w-]+)\]\]")
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
_CLI_FILLER = "No response requested."


def bash(command, **step):
    return {"tool": "Bash", "input": {"command": command}, **step}


def say(text, **step):
    return {"text": text, **step}


def subagent(marker, **arguments):
    return {"tool": "Agent", "input": {"description": "Help out", "prompt": marker, **arguments}}


def finish(summary="Finished"):
    """The two steps that submit a task, whether or not it has changed a file."""
    return [bash(f"devspace done '{summary}' --no-change 'None was needed'"), say("Done.")]


@dataclass
class Request:
    script: str | None
    """None for a request with no marker or no tools, such as a title."""
    turn: int
    session: str
    body: dict
    status: int = 0
    """0 until it is answered."""
    usage: dict | None = None

    @property
    def model(self):
        return self.body["model"]

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self):
        """All that the model is told: the system prompt, messages and tool results."""
        return "\n".join(_strings([self.body.get("system"), self.body["messages"]]))

    @property
    def news(self):
        """What has been added since the model's last reply."""
        messages = self.body["messages"]
        start = max((index + 1 for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)
        return "\n".join(_strings(messages[start:]))


class ScriptedClaude(ThreadingHTTPServer):
    def __init__(self, sandbox, project):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project = project
        self.home = sandbox.home / ".claude"
        self.scripts = {}
        self.requests = []
        self.failures = Counter()
        self.closing = threading.Event()

    def script(self, name, steps):
        """Add or replace a script, and return its marker."""
        self.scripts[name] = list(steps)
        return f"[[script:{name}]]"

    def asked(self, script):
        return [request for request in self.requests if request.script == script]

    def wait(self, script, turn=0):
        """The first request for that step, once it has arrived."""
        return until(
            lambda: next((request for request in self.asked(script) if request.turn == turn), None),
            lambda: f"step {turn} of {script}; saw {[(request.script, request.turn) for request in self.requests]}",
        )

    def served(self, *scripts):
        """Totals in the shape of `status --json`, without `usd`: for those scripts, or for everything."""
        chosen = (request for request in self.requests if not scripts or request.script in scripts)
        usages = [request.usage for request in chosen if request.usage]
        return {
            "input": sum(usage["input_tokens"] for usage in usages),
            "output": sum(usage["output_tokens"] for usage in usages),
            "cache_read": sum(usage["cache_read_input_tokens"] for usage in usages),
            "cache_write": sum(usage["cache_creation_input_tokens"] for usage in usages),
            "turns": len(usages),
        }

    def prepare_home(self, home=None, trusted=True):
        """Answer the first-run dialogs, in the user's own home or in one of a pool."""
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["test-key"], "rejected": []},
            "projects": {str(self.project.root): {"hasTrustDialogAccepted": trusted}},
        }
        (home or self.home).mkdir(parents=True, exist_ok=True)
        ((home or self.home.parent) / ".claude.json").write_text(json.dumps(state))

    def user_settings(self, **settings):
        (self.home / "settings.json").write_text(json.dumps(settings))

    def step(self, request):
        if request.script is None:
            return say("ok", usage={"input_tokens": 7, "output_tokens": 3})
        steps = self.scripts[request.script]
        step = steps[min(request.turn, len(steps) - 1)]
        step = step(request) if callable(step) else step
        return step if request.turn < len(steps) or step.get("repeat") else say("Nothing more to do.")


@contextmanager
def scripted_claude(sandbox, project, trusted=True):
    """Puts `claude` on the sandbox's PATH and points it at the server, for commands and for this process."""
    (binary,) = CLIS.glob("@anthropic-ai/claude-code-*/claude")
    (sandbox.bin / "claude").symlink_to(binary)
    with ScriptedClaude(sandbox, project) as server:
        server.prepare_home(trusted=trusted)
        variables = {
            "ANTHROPIC_API_KEY": "test-key",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": sandbox.env["TMPDIR"],
            "XDG_RUNTIME_DIR": sandbox.env["TMPDIR"],
        }
        sandbox.env.update(variables)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            with mock.patch.dict("os.environ", variables):
                yield server
        finally:
            server.closing.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The CLI was interrupted or ended.
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
            path = self.path.partition("?")[0]
            if path == "/v1/messages":
                self.answer(body)
            elif path == "/v1/messages/count_tokens":
                self.reply(200, {"input_tokens": 100})
            else:
                self.reply(404, {"type": "error", "error": {"type": "not_found_error", "message": path}})

    def answer(self, body):
        name, turn = _locate(body["messages"]) if body.get("tools") else (None, 0)
        request = Request(name, turn, self.headers.get("x-claude-code-session-id", ""), body)
        self.server.requests.append(request)
        step = self.server.step(request)
        while "wait" in step and not step["wait"].wait(0.05):
            if self.server.closing.is_set():
                return
        place = (request.session, name, turn)
        if "status" in step and self.server.failures[place] < step.get("times", float("inf")):
            self.server.failures[place] += 1
            request.status = step["status"]
            error = {"type": _ERRORS.get(step["status"], "api_error"), "message": step.get("error", "scripted failure")}
            self.reply(step["status"], {"type": "error", "error": error}, step.get("headers", {}))
            return
        message = _message(step, body["model"])
        request.status, request.usage = 200, message["usage"]
        self.reply(200, _stream(message) if body.get("stream") else message)

    def reply(self, status, payload, headers=()):
        streamed = not isinstance(payload, dict)
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("request-id", _new_id("req"))
        for name, value in dict(headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if streamed:
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in payload)
        else:
            text = json.dumps(payload)
        self.wfile.write(text.encode())


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _locate(messages):
    name, turns = None, 0
    for message in messages:
        content = message["content"]
        text = content if isinstance(content, str) else " ".join(block.get("text", "") for block in content)
        if message["role"] == "assistant":
            turns += text != _CLI_FILLER
        elif message["role"] == "user" and (found := _MARKER.findall(text)):
            name, turns = found[-1], 0
    return name, turns


def _message(step, model):
    calls = step.get("tools", [step] if "tool" in step else [])
    content = [{"type": "text", "text": step["text"]}] if "text" in step else []
    for call in calls:
        content.append({"type": "tool_use", "id": _new_id("toolu"), "name": call["tool"], "input": call["input"]})
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content or [{"type": "text", "text": "ok"}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": DEFAULT_USAGE | step.get("usage", {}),
    }


def _stream(message):
    """As in the real API, the final output count arrives last."""
    usage = message["usage"]
    opening = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}
