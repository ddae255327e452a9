"""Files that people write by hand, in whatever encoding their editor chose."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.errors import DevspaceError

LARGEST_MB = 16
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp932", "euc_jp", "cp1252"]


@dataclass(frozen=True)
class TextFile:
    data: bytes
    text: str
    """Without a BOM, and with its own line endings."""
    encoding: str


def read_text_file(path: Path) -> TextFile:
    from charset_normalizer import from_bytes

    try:
        found = path.stat()
        if stat.S_ISDIR(found.st_mode):
            raise DevspaceError(f"{path} is a folder.", "Name a file.")
        with path.open("rb") as file:
            data = file.read(LARGEST_MB * 2**20 + 1)
    except OSError as error:
        hint = "Check the path." if not os.path.lexists(path) else "Check the file and its permissions."
        raise DevspaceError(f"{path} cannot be read: {error.strerror}.", hint) from None
    if len(data) > LARGEST_MB * 2**20:
        raise DevspaceError(f"{path} is larger than {LARGEST_MB} MB.", "Check that it is the right file, or split it.")
    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise DevspaceError(f"{path} is not text in an encoding that devspace knows.", "Save it as UTF-8.")
    return TextFile(data, str(match), match.encoding)
