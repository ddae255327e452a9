"""Slack's Web API: its failures, conversations and attached images. The bot token goes to Slack and nowhere else."""

import http.client
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.jobs import images

Json = dict[str, Any]
FAILURES = (SlackClientError, OSError, http.client.HTTPException)
_PASSING = {"", "ratelimited", "internal_error", "fatal_error", "request_timeout", "service_unavailable"}
FILE_HOST = ("https", "files.slack.com")
_KEPT = ("id", "name", "mimetype", "url_private", "file_access")


def error_of(failure: Exception) -> str:
    """Slack's name for it, or empty if Slack gave none."""
    data = getattr(failure.response, "data", None) if isinstance(failure, SlackApiError) else None
    name = str(data.get("error", "")) if isinstance(data, dict) else ""
    return name if name.isidentifier() else ""


def will_pass(failure: Exception) -> bool:
    return error_of(failure) in _PASSING


def retry_after(failure: Exception) -> float | None:
    """The seconds that Slack asks for, if this is a rate limit. A call that is limited has had no effect."""
    if not isinstance(failure, SlackApiError) or getattr(failure.response, "status_code", 0) != 429:
        return None
    headers = {name.lower(): value for name, value in failure.response.headers.items()}
    return float(headers.get("retry-after", 30))


def describe(failure: Exception) -> str:
    return error_of(failure) or str(failure).partition("\n")[0]


def messages(client: WebClient, channel: str, thread_ts: str | None, oldest: float) -> Iterator[Json]:
    """A thread's messages, or with no `thread_ts`, the channel's own."""
    arguments: Json = {"channel": channel, "oldest": f"{oldest:.6f}", "limit": 200}
    pages = (
        client.conversations_replies(ts=thread_ts, **arguments)
        if thread_ts
        else client.conversations_history(**arguments)
    )
    for page in pages:
        yield from page["messages"]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would carry the token along. Slack redirects only to its sign-in page."""

    def redirect_request(self, *_: object) -> None:
        return None


def essentials(files: Iterable[Json]) -> list[Json]:
    return [{key: file[key] for key in _KEPT if key in file} for file in files]


def download(client: WebClient, files: Iterable[Json], folder: Path) -> tuple[Path, ...]:
    """Raises DevspaceError rather than let an agent work without something that it was meant to see."""
    return tuple(_download(client, file, folder) for file in files)


def _download(client: WebClient, file: Json, folder: Path) -> Path:
    name = file.get("name", "The attachment")
    try:
        # In a Slack Connect channel, an event has only the file's id.
        found = client.files_info(file=file["id"])["file"] if file.get("file_access") == "check_file_info" else file
        if not found.get("mimetype", "").startswith("image/"):
            raise DevspaceError(f"{name} is not an image.", "Paste its text into a message instead.")
        url = found.get("url_private", "")
        if urlsplit(url)[:2] not in (FILE_HOST, urlsplit(client.base_url)[:2]):
            raise DevspaceError(f"{name} is not stored by Slack.", "Upload the image itself.")
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {client.token}"})
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=60) as response:
            return images.store_image(response.read(images.LARGEST + 1), name, folder)
    except FAILURES as failure:
        hint = "The app needs the files:read scope."
        raise DevspaceError(f"{name} could not be downloaded: {describe(failure)}", hint) from None
