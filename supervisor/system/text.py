"""Text from people and agents: read in whatever encoding their editor chose, and made safe to show."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.secrets import mask

LARGEST_MB = 16
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "euc_jp", "cp932", "cp1252", "utf_16_le", "utf_16_be"]
# Windows-1252 often decodes as Japanese too, but then to a kanji or two that are stuck to Latin letters.
_JAPANESE = r"[、。ぁ-ヿ！-～]|(?<![a-z一-鿿])[一-鿿]{2,}+(?![a-z])|[\d :][一-鿿] *(?:[|\r\n]|$)"

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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
    # No library's own pick will do. Of 474 short ledgers, best() misreads 31 and chardet 24, among them `| 外部`,
    # which would then run without approval. chardet also adds 31 MB to each process.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(
        readings,
        key=lambda it: (
            "\0" in str(it),
            it.encoding in ("utf_16_le", "utf_16_be") and 1 + it.chaos,
            it.encoding in ("euc_jp", "cp932") and not re.search(_JAPANESE, str(it)),
            _ENCODINGS.index(it.encoding),
        ),
        default=None,
    )
    if match is None:
        raise DevspaceError(f"{path} is not text in an encoding that devspace knows.", "Save it as UTF-8.")
    return TextFile(data, str(match), match.encoding)


def printable(text: str) -> str:
    """Drop everything that could control a terminal; keep newlines and tabs."""
    return text if text.isprintable() else _CONTROLS.sub("", _ESCAPES.sub("", text))


def masked_screen(screen: str) -> str:
    """With its colours, unless they run through a secret."""
    plain = printable(masked := mask(screen))
    return masked if mask(plain) == plain else mask(printable(screen))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text).split())
    if len(line) > limit:
        line = mask(line)  # What is left of a secret after the cut could not be recognised later.
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """A short span of time: 42s, 3m05s, 2h10m."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minute:02}m"
    return f"{minute}m{second:02}s" if minute else f"{second}s"


def listing(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def short(commit: str) -> str:
    return commit[:12]


def sentence(error: Exception) -> str:
    return f"{error.message} {error.hint}".strip() if isinstance(error, DevspaceError) else str(error) or repr(error)
