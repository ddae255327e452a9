"""Any checklist, from top to bottom. It is only ever chosen, never recognised."""

import hashlib
import re
from collections import Counter

from devspace.supervisor.ledger.fields import plain
from devspace.supervisor.ledger.formats.checklist import join_failing_tests, read_boxes
from devspace.supervisor.ledger.formats.entries import Plan, one_by_one
from devspace.supervisor.ledger.formats.outline import Box, Outline
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import Fault

_STAGE = r"(?i:phase|step|stage|wave|milestone|task)\s*\d"
_COUNTED = re.compile(rf"\W{{0,3}}(?:{_STAGE}|T\d\d|\d+\.\d+\.?\s|\d+[.)]\s)")
_WAITS = re.compile(r"(?i)\((?:depends on|after|blocked by|requires) (?:task |step |#|T)?\d")


def read_list(found: Outline) -> tuple[Plan, dict[int, Box]]:
    """Each outer box, with an id made from its words, so that it keeps it when lines are added above it."""
    found.refuse_hidden(r"[-*+] \[ \]")
    uses = Counter[str]()

    def name(box: Box) -> tuple[str, str] | None:
        if box.parent:
            return None
        digest = hashlib.sha256(plain(box.text).encode()).hexdigest()[:5]
        uses[digest] += 1
        return f"L{digest}" if uses[digest] == 1 else f"L{digest}.{uses[digest]}", box.text

    return read_boxes(found, name)


def sign_of_order(source: Source) -> Fault | None:
    """Why a checklist with none of our ids or fields does not look like tasks that may all start at once."""
    items = source.scan.items
    counted = [item for item in items if _COUNTED.match(item.text)]
    if len(counted) > 1 and 2 * len(counted) >= len(items):
        return counted[0].line, "the tasks are numbered, in no format that devspace knows."
    if waiting := next((item for item in items if _WAITS.search(item.text)), None):
        return waiting.line, "this task seems to wait for another, in words that devspace does not understand."
    if len(items) > 1 and source.path.resolve().parent.name != "sprints":
        stages = {it for box in source.outline.boxes for it in box.headings if re.match(rf"\W*{_STAGE}", it.text)}
        if len(stages) > 1:
            return min(it.line for it in stages), "the headings seem to give an order, which no `depends:` states."
    return None


def _read(source: Source) -> Plan:
    plan, _ = read_list(source.outline)
    join_failing_tests(plan)
    one_by_one(plan.entries)
    return plan


FORMAT = Format("a list, from top to bottom", lambda _: False, _read)
