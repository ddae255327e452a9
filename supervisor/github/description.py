"""A pull request's title and body. The body is the report, and only that part of it is ever rewritten."""

import re

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.system.mentions import defused
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line, plural, printable

LONGEST_BODY = 65_536
_LONGEST_REPORT = 60_000
"""In bytes, which are never fewer than the characters that GitHub counts. The rest is room for a person's own words."""
_LONGEST_TITLE = 256
_BEGIN, _END = "<!-- devspace: the report begins -->", "<!-- devspace: the report ends -->"
_ROOM_FOR_A_NOTE = 80


def title_of(sprint: Sprint) -> str:
    return defused(mask(one_line(sprint.title or sprint.name)))[:_LONGEST_TITLE]


def body_of(report: str, closes: int) -> str:
    closing = [f"Closes #{closes}"] if closes else []
    return "\n\n".join([_BEGIN, *closing, _fitted(defused(printable(report))), _END])


def renewed(body: str, report: str, closes: int) -> str:
    """As it was if a person has taken the report out, or has left no room for it."""
    before, begins, rest = body.partition(_BEGIN)
    _, ends, after = rest.partition(_END)
    new = f"{before}{body_of(report, closes)}{after}"
    return new if begins and ends and len(new.encode()) <= LONGEST_BODY else body


def _fitted(report: str) -> str:
    """Long sections give way first, so that a thousand results do not crowd out the open points or the spend."""
    sections = re.split(r"\n\n(?=## )", report)
    room = _LONGEST_REPORT
    by_size = sorted(range(len(sections)), key=lambda index: len(sections[index].encode()))
    for done, index in enumerate(by_size):
        sections[index] = _cut(sections[index], room // (len(sections) - done))
        room -= len(sections[index].encode())
    return "\n\n".join(sections)


def _cut(section: str, size: int) -> str:
    """Between lines, since half a line may be half of what kept its text harmless."""
    if len(data := section.encode()) <= size:
        return section
    kept = data[: size - _ROOM_FOR_A_NOTE].rpartition(b"\n")[0].decode()
    left_out = section.count("\n") - kept.count("\n")
    return f"{kept}\n\nLeft out: {plural(left_out, 'line')}. `devspace report` has all of it."
