"""What the scripted Codex, Gemini and OpenCode servers share. Scripts are those of tests/support/claude.py.

`bash`, `say`, `finish` and the keys `usage`, `wait`, `status` and `repeat` mean the same for every CLI.
Any other `tool` is called by the name and with the input given. `body` replaces the error sent with a `status`.
"""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from unittest import mock

from tests.support.claude import DEFAULT_USAGE, ScriptedClaude

_MARKER = re.compile(r"\[\[script:([\w-]+)\]\]")


def strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(filter(None, map(strings, value)))
    return value if isinstance(value, str) else ""


def locate(entries):
    """The script and step, from (is the model's, what a person said) pairs."""
    name, turn, previous = None, 0, False
    for from_model, said in entries:
        turn += from_model and not previous
        previous = from_model
        if found := _MARKER.findall(said):
            name, turn = found[-1], 0
    return name, turn


class ScriptedApi(ScriptedClaude):
    """A subclass has `read(path, headers, body) -> Request` and `render(request, step) -> (content type, text)`."""

    def __init__(self, sandbox, project, home):
        super().__init__(sandbox, project)
        self.RequestHandlerClass = _Handler
        self.home = home
        self.elsewhere = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    @contextmanager
    def serving(self, sandbox, variables):
        sandbox.env.update(variables)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self, mock.patch.dict("os.environ", variables):
            try:
                yield self
            finally:
                self.closing.set()
                self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_CONNECT(self):
        self.server.elsewhere.append(self.path)
        self.send_error(403)

    def do_POST(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The CLI was interrupted or ended.
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if ":countTokens" in self.path:
                self.send(200, "application/json", '{"totalTokens": 100}')
            else:
                self.play(self.server, self.server.read(self.path, self.headers, body))

    def play(self, server, request):
        server.requests.append(request)
        step = server.step(request)
        release = step.get("wait")
        while release and not release.wait(0.05):
            if server.closing.is_set():
                return
        place = (request.script, request.turn)
        server.failures[place] += "status" in step
        if "status" in step and server.failures[place] <= step.get("times", float("inf")):
            request.status = step["status"]
            error = {"code": step["status"], "message": step.get("error", "scripted failure")}
            self.send(
                step["status"],
                "application/json",
                json.dumps({"error": step.get("body", error)}),
                step.get("headers", {}),
            )
        else:
            request.status, request.usage = 200, DEFAULT_USAGE | step.get("usage", {})
            self.send(200, *server.render(request, step))

    def send(self, status, kind, text, headers=()):
        self.send_response(status)
        for name, value in {"content-type": kind, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())
