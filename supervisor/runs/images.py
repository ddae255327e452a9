"""Images for a prompt, in the formats that all the agents' models take."""

import re
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError

LARGEST = 20 << 20
_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


def store_image(data: bytes, name: str, folder: Path) -> Path:
    """Write it under a plain name with the suffix of its real format, which is what the CLIs go by."""
    suffix = next((suffix for suffix, start in _SIGNATURES.items() if re.match(start, data)), None)
    if not suffix:
        raise DevspaceError(f"{name} is not a PNG, JPEG, GIF or WebP image.", "Convert it, or leave it out.")
    if len(data) > LARGEST:
        raise DevspaceError(f"{name} is larger than {LARGEST >> 20} MB.", "Scale it down.")
    path = folder / f"image-{len(list(folder.iterdir())) + 1}.{suffix}"
    path.write_bytes(data)
    return path
