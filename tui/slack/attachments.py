"""Downloads the images attached to a message. The bot token goes to Slack and nowhere else."""

import urllib.request
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from slack_sdk import WebClient

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.jobs import images
from devspace.tui.slack import api
from devspace.tui.slack.api import Json

FILE_HOST = ("https", "files.slack.com")
_KEPT = ("id", "name", "mimetype", "url_private", "file_access")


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
    except api.FAILURES as failure:
        hint = "The app needs the files:read scope."
        raise DevspaceError(f"{name} could not be downloaded: {api.describe(failure)}", hint) from None
