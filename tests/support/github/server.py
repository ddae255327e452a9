"""The server. gh and git use it as their proxy, and it forwards nothing, so neither can reach any other address."""

import hashlib
import itertools
import json
import os
import shutil
import subprocess
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github import schemas
from tests.support.github.model import HOST, VIEWER, Refused, Repository
from tests.support.github.replies import API
from tests.support.github.routes import REPO, ROUTES, Reply, found

GH = shutil.which("gh")


@dataclass
class Call:
    hub: "StandIn"
    method: str
    path: str
    query: dict
    body: object
    repository: Repository | None = None
    status: int | None = None

    def __repr__(self):
        return f"{self.method} {self.path} {self.status}"


class StandIn(ThreadingHTTPServer):
    def __init__(self, sandbox):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.sandbox, self.folder = sandbox, sandbox.path / "github"
        self.git_env = sandbox.env | {"GIT_COMMITTER_NAME": "GitHub"}
        self.lock = threading.RLock()
        self.next_id = itertools.count(1001).__next__
        self.repositories, self.downloads = {}, {}
        self.token = "made-up-github-token"
        """Change it, and gh's login has expired."""
        self.calls = []
        self.faults = []
        """Departures from GitHub's schemas, and this server's own errors."""
        self.quota, self.used, self.reset_at = 5000, 0, int(time.time()) + 3600
        self.largest_page = 100
        self.offline = False
        self.refusals = []
        """Each `Reply` here answers one call, in place of its endpoint."""
        self.loses_reply = lambda call: False
        """Asked once a call has had its effect. If true, the caller never hears."""
        self.tick = 1
        """The least number of seconds between two happenings."""
        self._clock = 0
        self._validated = set()

    @contextmanager
    def serving(self):
        assert GH, "These tests need gh. Run: make test"
        proxy = f"http://127.0.0.1:{self.server_port}"
        gh = self.sandbox.bin / "gh"
        gh.write_text(
            f"#!/bin/sh\nunset NO_PROXY no_proxy\nexport HTTP_PROXY={proxy} HTTPS_PROXY={proxy}\n"
            f"export GH_NO_UPDATE_NOTIFIER=1\nexec '{GH}' \"$@\"\n"
        )
        gh.chmod(0o755)
        with (self.sandbox.home / ".gitconfig").open("a") as config:
            config.write(f'[http "http://{HOST}"]\nproxy = {proxy}\n')
        for environment in (self.sandbox.env, os.environ):
            environment.update(GH_HOST=HOST, GH_TOKEN=self.token)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()
        assert not self.faults, "\n".join(self.faults)

    def host(self, project, full_name="acme/shop"):
        """Put a project here, as its `origin`."""
        repository = Repository(self, full_name)
        project.git("push", "-q", str(repository.path), "main")
        project.git("remote", "add", "origin", repository.url)
        project.git("update-ref", "refs/remotes/origin/main", "main")
        project.git("branch", "--set-upstream-to", "origin/main", "main")
        return repository

    def now(self):
        self._clock = max(self._clock + self.tick, int(time.time()) if self.tick else 0)
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._clock))

    def slow_down(self, retry_after=60, status=403):
        """The next call meets a secondary rate limit."""
        body = Refused(status, "You have exceeded a secondary rate limit.").body
        self.refusals.append(Reply(status, body, {"Retry-After": retry_after} if retry_after else {}))

    def writes(self):
        return [call for call in self.calls if call.method != "GET" and call.path != "/graphql"]

    def answer(self, call, headers):
        if headers.get("Authorization", "").split()[-1:] != [self.token]:
            return Reply(401, Refused(401, "Bad credentials").body)
        if time.time() >= self.reset_at:
            self.used, self.reset_at = 0, int(time.time()) + 3600
        if self.refusals:
            reply = self.refusals.pop(0)
        elif self.used >= self.quota:
            reply = Reply(403, Refused(403, "API rate limit exceeded for user ID 1.").body)
        else:
            reply = self._route(call)
            if call.method == "GET" and reply.status == 200:
                digest = hashlib.sha256(json.dumps([self.token, reply.body]).encode()).hexdigest()
                reply.headers["ETag"] = f'W/"{digest}"'
                if digest in headers.get("If-None-Match", ""):
                    reply = Reply(304, None, {"ETag": reply.headers["ETag"]})
            self.used += reply.status != 304
        limits = {"Limit": self.quota, "Used": self.used, "Remaining": self.quota - self.used, "Reset": self.reset_at}
        reply.headers |= {f"X-RateLimit-{name}": value for name, value in limits.items()}
        return reply

    def _route(self, call):
        for method, pattern, template, endpoint in ROUTES:
            if method == call.method and (match := pattern.fullmatch(call.path)):
                values = [unquote(value) for value in match.groups()]
                try:
                    if template.startswith(REPO):
                        owner, name, *values = values
                        call.repository = found(self.repositories.get(f"{owner}/{name}".lower()))
                    reply = endpoint(call, *values)
                    reply = self._page(call, reply if isinstance(reply, Reply) else Reply(200, reply))
                except Refused as refused:
                    reply = Reply(refused.status, refused.body)
                self._validate(call, template, reply)
                return reply
        raise LookupError("The stand-in lacks this endpoint")

    def _page(self, call, reply):
        things = reply.body[reply.paged] if reply.paged else reply.body
        if isinstance(things, list):
            size, page = min(int(call.query.get("per_page", 30)), self.largest_page), int(call.query.get("page", 1))
            shown = things[(page - 1) * size : page * size]
            reply.body = reply.body | {reply.paged: shown} if reply.paged else shown
            last = -(-len(things) // size)
            links = {"prev": page - 1} if page > 1 else {}
            links |= {"next": page + 1, "last": last} if page < last else {}
            if links:
                reply.headers["Link"] = ", ".join(
                    f'<{API}{call.path}?{urlencode(call.query | {"page": to})}>; rel="{name}"'
                    for name, to in links.items()
                )
        return reply

    def _validate(self, call, template, reply):
        exchange = (call.method, template, call.body, reply.status, reply.body)
        if template != "/graphql" and (key := json.dumps(exchange)) not in self._validated:
            self._validated.add(key)
            faults = schemas.rest_faults(*exchange)
            self.faults += [f"{call.method} {call.path}: {fault}" for fault in faults]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send(403)

    def serve(self):
        hub, address, data = self.server, urlsplit(self.path), self.read_body()
        self.close_connection = True
        if hub.offline:
            return
        if address.hostname == HOST:
            self.serve_git(address, data)
        elif address.hostname == f"api.{HOST}":
            self.serve_api(
                Call(hub, self.command, address.path, dict(parse_qsl(address.query)), json.loads(data or "null"))
            )
        elif self.path in hub.downloads:
            self.send(200, {"Content-Type": "text/plain"}, hub.downloads[self.path].encode())
        else:
            self.send(403)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def serve_api(self, call):
        hub = self.server
        with hub.lock:
            try:
                reply = hub.answer(call, self.headers)
            except Exception:
                hub.faults.append(f"{call}: {traceback.format_exc()}")
                reply = Reply(500, {"message": "Server Error"})
            call.status = reply.status
            hub.calls.append(call)
        if not hub.loses_reply(call):
            data = b"" if reply.body is None else json.dumps(reply.body).encode()
            kind = {"Content-Type": "application/json; charset=utf-8"} if data else {}
            self.send(reply.status, kind | reply.headers, data)

    def serve_git(self, address, data):
        hub = self.server
        repository = hub.repositories.get("/".join(address.path.split("/")[1:3]).removesuffix(".git"))
        if repository is None:
            return self.send(404)
        may_push = repository.permissions.get(VIEWER) in ("write", "maintain", "admin")
        variables = {
            "GIT_PROJECT_ROOT": str(hub.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": VIEWER if may_push else "",
        }
        done = subprocess.run(["git", "http-backend"], input=data, env=hub.git_env | variables, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.send(int(headers.pop("Status", "200")[:3]), headers, body)

    def send(self, status, headers=(), data=b""):
        with suppress(ConnectionError):  # The caller was killed.
            self.send_response(status)
            for name, value in (dict(headers) | {"Content-Length": len(data), "Connection": "close"}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
