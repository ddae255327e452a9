"""GitHub's API, through `gh api` and the user's own login. devspace never holds the token.

Requests go one at a time, and are conditional wherever an earlier reply is known, since a 304 costs no quota.
Everything here waits on the network, so none of it may run on the store's thread.
"""

import contextlib
import re
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.github.repository import run_gh
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import one_line

T = TypeVar("T")

PAGE_SIZE = 100
WRITE_GAP = 1.0
"""Seconds between writes, as GitHub asks."""
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 60.0, 3600.0
_MOST_REMEMBERED = 1000
_GH_NEEDS_LOGIN = 4
_NEXT_PAGE = re.compile(r'<([^>]+)>;\s*rel="next"')


class Unavailable(DevspaceError):
    """GitHub cannot be asked for now, whatever the request. A write that ends so may still have happened."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint, Exit.FAILED)


class Offline(Unavailable):
    pass


class LoggedOut(Unavailable):
    def __init__(self, host: str) -> None:
        super().__init__(f"gh is not logged in to {host}.", f"Run: gh auth login --hostname {host}")


class Limited(Unavailable):
    def __init__(self, host: str, until: float) -> None:
        moment = time.strftime("%H:%M", time.localtime(until))
        super().__init__(f"The rate limit of {host} is reached. No requests are sent until {moment}.")
        self.until = until


class Refused(DevspaceError):
    """GitHub answered, and would not do this one thing."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, status=Exit.FAILED)
        self.code = code


@dataclass(frozen=True)
class _Reply:
    code: int
    headers: dict[str, str]
    """By their names in lower case."""
    body: bytes


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[Any] = []


class _Answer(_Complaint):
    data: msgspec.Raw = msgspec.Raw(b"null")


@dataclass
class _Session:
    """What all of a supervisor's clients of one host share."""

    turn: threading.Lock = field(default_factory=threading.Lock)
    replies: dict[str, _Reply] = field(default_factory=dict)
    """By path, the least recently used first."""
    limited_until: float = 0
    back_off: float = _FIRST_BACK_OFF
    written_at: float = float("-inf")


_sessions: dict[tuple[Path, str], _Session] = {}


class GitHub:
    """Cheap to make. A path is within the repository, such as `pulls/7`, unless it starts with a slash."""

    def __init__(self, repo: Repo, repository: Repository, environment: Mapping[str, str]) -> None:
        self.repository = repository
        self._environment = environment
        self._session = _sessions.setdefault((repo.common, repository.host), _Session())

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        return self._decode(self._read(self._address(path, query)).body, kind)

    def pages(self, path: str, kind: type[T], within: str = "", **query: str | int) -> list[T]:
        """Every item of a list. `within` names the field that holds it, where the reply is an object."""
        address, found = self._address(path, {**query, "per_page": PAGE_SIZE}), []
        while True:
            reply = self._read(address)
            body = self._decode(reply.body, dict[str, msgspec.Raw]).get(within, b"") if within else reply.body
            page = self._decode(body, list[msgspec.Raw])
            found += [self._decode(item, kind) for item in page]
            if not (link := _NEXT_PAGE.search(reply.headers.get("link", ""))):
                break
            # Only the path is followed, so that a request never leaves this host.
            parts = urlsplit(link[1])
            address = f"{parts.path.removeprefix('/api/v3').lstrip('/')}?{parts.query}"
        if len(page) >= PAGE_SIZE:
            # A full last page is still "not modified" once another follows it.
            self._session.replies.pop(address, None)
        return found

    def text(self, path: str) -> str:
        """What is not JSON, such as a log."""
        return self._request("GET", self._address(path, {})).body.decode(errors="replace")

    def send(self, method: str, path: str, kind: type[T], **fields: object) -> T:
        """A write. It is never repeated here: after `Unavailable`, look whether it happened."""
        reply = self._request(method, self._address(path, {}), fields, is_write=True)
        return self._decode(reply.body or b"null", kind)

    def graphql(self, query: str, kind: type[T], **variables: object) -> T:
        """For a query, and what only GraphQL shows: it has no conditional requests."""
        reply = self._request("POST", "graphql", {"query": query, "variables": variables})
        answer = self._decode(reply.body, _Answer)
        if answer.errors:
            raise Refused(f"{self.repository.host} refused a query: {_complaint(reply)}", reply.code)
        return self._decode(answer.data, kind)

    def _address(self, path: str, query: Mapping[str, str | int]) -> str:
        whole = path[1:] if path.startswith("/") else f"repos/{self.repository.full_name}/{path}".rstrip("/")
        return f"{whole}?{urlencode(query)}" if query else whole

    def _decode(self, body: bytes | msgspec.Raw, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:
            raise Offline(f"{self.repository.host} gave a reply that cannot be read: {error}.") from None

    def _read(self, address: str) -> _Reply:
        replies = self._session.replies
        known = replies.get(address)
        reply = self._request("GET", address, etag=known.headers["etag"] if known else "")
        if known and reply.code == HTTPStatus.NOT_MODIFIED:
            reply = known
        with self._session.turn:
            replies.pop(address, None)
            if "etag" in reply.headers:
                replies[address] = reply
            if len(replies) > _MOST_REMEMBERED:
                del replies[next(iter(replies))]
        return reply

    def _request(
        self, method: str, address: str, fields: object = None, etag: str = "", is_write: bool = False
    ) -> _Reply:
        session, host = self._session, self.repository.host
        options = ["--hostname", host, "--include", "--method", method, "-H", "Accept: application/vnd.github+json"]
        options += ["-H", f"If-None-Match: {etag}"] * bool(etag) + ["--input", "-"] * bool(fields)
        with session.turn:
            if time.time() < session.limited_until:
                raise Limited(host, session.limited_until)
            if is_write:
                time.sleep(max(0, session.written_at + WRITE_GAP - time.monotonic()))
            try:
                reply = self._exchange([*options, address], msgspec.json.encode(fields) if fields else b"")
            finally:
                if is_write:
                    session.written_at = time.monotonic()
            self._heed_limit(reply)
        if reply.code == HTTPStatus.UNAUTHORIZED:
            raise LoggedOut(host)
        if reply.code >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Offline(f"{host} is having trouble: {_complaint(reply)}")
        if reply.code >= HTTPStatus.BAD_REQUEST:
            raise Refused(f"{host} refused {method} {address.partition('?')[0]}: {_complaint(reply)}", reply.code)
        return reply

    def _exchange(self, arguments: list[str], body: bytes) -> _Reply:
        host = self.repository.host
        try:
            done = run_gh(["api", *arguments], self._environment, body)
        except subprocess.TimeoutExpired as error:
            raise Offline(f"{host} gave no answer in {error.timeout:g} s.") from None
        if done.returncode == _GH_NEEDS_LOGIN:
            raise LoggedOut(host)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        status, *lines = head.decode(errors="replace").split("\n")
        code = int(found[1]) if (found := re.match(r"HTTP/\S+ (\d{3})", status)) else 0
        # gh also fails after a 200 if the rest of the reply does not arrive, or if GraphQL reports errors.
        if not code or (done.returncode and code < HTTPStatus.MULTIPLE_CHOICES and arguments[-1] != "graphql"):
            raise Offline(f"{host} cannot be reached: {one_line(done.stderr.decode(errors='replace'))}")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        return _Reply(code, headers, body)

    def _heed_limit(self, reply: _Reply) -> None:
        session, headers = self._session, reply.headers
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        is_limited = reply.code == HTTPStatus.TOO_MANY_REQUESTS or (
            reply.code == HTTPStatus.FORBIDDEN
            and (is_spent or "retry-after" in headers or b"rate limit" in reply.body.lower())
        )
        if not is_limited:
            session.back_off = _FIRST_BACK_OFF
            return
        wait = session.back_off
        session.back_off = min(2 * wait, _LONGEST_BACK_OFF)
        with contextlib.suppress(KeyError, ValueError):
            if "retry-after" in headers:
                wait = float(headers["retry-after"])
            elif is_spent:
                # By GitHub's clock, since this machine's may be wrong.
                wait = float(headers["x-ratelimit-reset"]) - parsedate_to_datetime(headers["date"]).timestamp()
        session.limited_until = time.time() + min(max(wait, 1), _LONGEST_BACK_OFF)
        raise Limited(self.repository.host, session.limited_until)


def _complaint(reply: _Reply) -> str:
    try:
        said = msgspec.json.decode(reply.body, type=_Complaint)
    except msgspec.DecodeError:
        said = _Complaint()
    details = [
        error.get("message") or f"{error.get('field')} is {error.get('code')}" if isinstance(error, dict) else error
        for error in said.errors
    ]
    return f"{one_line(': '.join(map(str, filter(None, [said.message, *details]))), 400)} (HTTP {reply.code})".lstrip()
