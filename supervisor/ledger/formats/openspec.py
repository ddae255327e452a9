"""OpenSpec's tasks.md: `## 1. Group`, then `- [ ] 1.1 text`, in the order of their dependencies."""

import re

from devspace.supervisor.ledger.formats.checklist import NUMBER, join_failing_tests, mostly, read_numbered
from devspace.supervisor.ledger.formats.entries import Plan, one_by_one
from devspace.supervisor.ledger.formats.source import Format, Source


def _fits(source: Source) -> bool:
    groups = {found[1] for it in source.outline.headings if (found := re.match(r"(\d+)\\?\. ", it.text))}
    typical = any(
        box.text.partition(".")[0] in groups and re.match(r"\d+\.\d", box.text) for box in source.outline.boxes
    )
    return (typical or "openspec" in source.path.resolve().parts) and mostly(source.outline, NUMBER)


def _read(source: Source) -> Plan:
    plan = read_numbered(source.outline)
    join_failing_tests(plan)
    one_by_one(plan.entries)
    return plan


FORMAT = Format("OpenSpec", _fits, _read, home="/openspec/")
