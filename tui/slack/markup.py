"""Slack's markup, in both directions. Text from agents stays text: it can mention nobody and label no link."""

import html
import re
from collections.abc import Iterable, Iterator

from devspace.supervisor.api.basics import mask, printable

SECTION_BYTES = 2900
"""Slack takes 3,000 characters in a section. Bytes are safe however it counts them."""
MESSAGE_BYTES = 3800
"""Slack takes 4,000 characters of text in an edit."""
FENCE = "```"
_BROADCAST = re.compile(r"@(?=(channel|here|everyone)\b)", re.IGNORECASE)
_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def escape(text: str) -> str:
    """Every mention and link begins with <. The word joiner is for clients that highlight a bare @channel."""
    return _BROADCAST.sub("@\u2060", html.escape(mask(printable(text)), quote=False))


def code_block(text: str) -> str:
    return f"{FENCE}\n" + escape(text).replace(FENCE, "`\u2060`\u2060`") + f"\n{FENCE}"


def as_typed(text: str) -> str:
    """A person's message as they wrote it, without the markup that Slack added."""

    def plain(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target.startswith(("@", "#", "!")):
            return (label or target[1:]) if (label or "").startswith("@") else f"{target[0]}{label or target[1:]}"
        if not label or label == target:
            return target
        # Slack makes links of words such as setup.py and of addresses.
        return label if target in (f"http://{label}", f"mailto:{label}", f"tel:{label}") else f"{label} ({target})"

    return _REFERENCE.sub(plain, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def into_messages(sections: Iterable[str]) -> list[list[str]]:
    """Escaped sections, cut and grouped to fit Slack's limits. Nothing is left out."""
    messages: list[list[str]] = [[]]
    for piece in (piece for section in sections for piece in _pieces(section) if piece.strip()):
        if _size("\n".join([*messages[-1], piece])) > MESSAGE_BYTES:
            messages.append([])
        messages[-1].append(piece)
    return messages


def _pieces(text: str) -> Iterator[str]:
    """Cut at a line's end where there is one, never inside an entity, and with a code block closed and reopened."""
    while _size(text) > SECTION_BYTES:
        head = text[:SECTION_BYTES].encode()[:SECTION_BYTES].decode(errors="ignore")
        head = re.sub(r"&[a-z]{0,3}$|`{1,2}$", "", head)
        if (line_end := head.rfind("\n")) > len(head) // 2:
            head = head[:line_end]
        text = text[len(head) :].removeprefix("\n")
        if head.count(FENCE) % 2:
            head, text = f"{head}\n{FENCE}", f"{FENCE}\n{text}"
        yield head
    yield text


def _size(text: str) -> int:
    return len(text.encode())
