"""A person's comments on the lines of a diff. They are on disk from the first letter until they have been sent."""

from urllib.parse import quote

import msgspec
from msgspec import Struct

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.repository import Repo, private_dir
from devspace.supervisor.api.tasks import Task


class DiffLine(Struct, frozen=True):
    path: str
    number: int
    """In the old file for a removed line, and otherwise in the new."""
    removed: bool
    code: str

    @property
    def name(self) -> str:
        return f"{self.path}:{self.number}{' (removed)' * self.removed}"


class Comments:
    """Reads its file for every change, since another screen may have written it."""

    def __init__(self, repo: Repo, task: Task) -> None:
        self.file = repo.state_dir / "comments" / f"{quote(task.key, safe='')}.json"

    def read(self) -> dict[DiffLine, str]:
        try:
            return dict(msgspec.json.decode(self.file.read_bytes(), type=list[tuple[DiffLine, str]]))
        except FileNotFoundError:
            return {}
        except msgspec.DecodeError as error:
            raise DevspaceError(f"The comments in {self.file} cannot be read: {error}.", "Move it away.") from None

    def set(self, place: DiffLine, text: str) -> None:
        """An empty text deletes the comment."""
        self._write({one: words for one, words in (self.read() | {place: text.strip()}).items() if words})

    def forget(self, sent: dict[DiffLine, str]) -> None:
        """What was typed while these were on their way stays."""
        self._write({place: text for place, text in self.read().items() if sent.get(place) != text})

    def _write(self, comments: dict[DiffLine, str]) -> None:
        if not comments:
            self.file.unlink(missing_ok=True)
            return
        draft = private_dir(self.file.parent) / f"{self.file.name}.new"
        draft.write_bytes(msgspec.json.encode(list(comments.items())))
        draft.replace(self.file)


def as_message(comments: dict[DiffLine, str]) -> str:
    places = sorted(comments, key=lambda place: (place.path, place.number))
    return "\n\n".join(f"{place.name}\n> {place.code}\n{comments[place]}" for place in places)
