"""Files that people write by hand, in whatever encoding their editor chose."""

import math
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError

LARGEST_MB = 16
_ENCODINGS = ["utf_8", "utf_16", "euc_jp", "cp932", "cp1252", "utf_16_le"]


@dataclass(frozen=True)
class TextFile:
    data: bytes
    text: str
    """Without a BOM, and with its own line endings."""
    encoding: str


def read_text_file(path: Path) -> TextFile:
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_MB * 2**20 + 1)
    except OSError as error:
        hint = "Check its permissions." if isinstance(error, PermissionError) else "Check the path."
        raise DevspaceError(f"{path} cannot be read: {error.strerror}.", hint) from None
    if len(data) > LARGEST_MB * 2**20:
        raise DevspaceError(f"{path} is larger than {LARGEST_MB} MB.", "Check that it is the right file, or split it.")
    # The first that fits, not best(): judging by looks, that takes English with one word of Japanese for cp1252.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(readings, key=lambda reading: ("\0" in str(reading), _ENCODINGS.index(reading.encoding)), default=None)
    if match is None:
        raise DevspaceError(f"{path} is not text in an encoding that devspace knows.", "Save it as UTF-8.")
    return TextFile(data, str(match), match.encoding)
