"""beads' issues.jsonl. It is only an export of a database, so nothing is written to it."""

import msgspec

from devspace.supervisor.ledger.formats.entries import Entry, Plan, named_paths, nest, paragraphs, status_word
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import LedgerError, require_few_enough
from devspace.supervisor.ledger.scan import split_lines

_NO_ORDER = {
    "related",
    "relates-to",
    "discovered-from",
    "duplicates",
    "supersedes",
    "replies-to",
    "caused-by",
    "tracks",
}
_NOTE = "The file is an export of the beads database, so it is left as it is. Close what has landed with: bd close ID"


class _Link(msgspec.Struct):
    depends_on_id: str
    type: str = "blocks"


class _Record(msgspec.Struct):
    kind: str = msgspec.field(name="_type", default="issue")


class _Issue(msgspec.Struct):
    id: str
    title: str
    status: str = "open"
    priority: int = 0
    """beads leaves a zero out."""
    description: str | None = None
    design: str | None = None
    acceptance_criteria: str | None = None
    notes: str | None = None
    dependencies: list[_Link] | None = None

    def __post_init__(self) -> None:
        self.status = status_word(self.status)


def _read(source: Source) -> Plan:
    require_few_enough(source.path, max(map(source.text.strip().count, "\r\n")) + 1)
    lines = {number: text for number, text in enumerate(split_lines(source.text)[0], 1) if text.strip()}
    issues = {
        number: source.decode(_Issue, text, number)
        for number, text in lines.items()
        if source.decode(_Record, text, number).kind == "issue"
    }
    deleted = {issue.id for issue in issues.values() if issue.status == "tombstone"}
    entries, parents = [], {}
    for number, issue in sorted(issues.items(), key=lambda pair: pair[1].priority):
        if issue.id in deleted:
            continue
        details = paragraphs(
            issue.description, design=issue.design, acceptance_criteria=issue.acceptance_criteria, notes=issue.notes
        )
        entry = Entry(issue.id, issue.title, details, issue.status == "closed", number)
        entry.touches = named_paths(f"{issue.title}\n{details}")
        entry.priority = (issue.priority < 2) - (issue.priority > 2)
        entry.set_aside = "" if issue.status in ("open", "in-progress", "closed") else issue.status
        for link in (link for link in issue.dependencies or () if link.depends_on_id not in deleted):
            if link.type == "blocks":
                entry.depends.append(link.depends_on_id)
            elif link.type == "parent-child":
                parents[issue.id] = link.depends_on_id
            elif link.type not in _NO_ORDER and not (entry.done or entry.set_aside):
                fault = f"{issue.id} has a dependency of the type {link.type!r}, which devspace does not understand."
                raise LedgerError(source.path, [(number, fault)], "Make it `blocks` or `related`, or defer the issue.")
        entries.append(entry)
    nest(entries, parents)
    return Plan(entries, notes=[_NOTE])


FORMAT = Format("beads", lambda _: True, _read, suffix=".jsonl", mark="", exported=True)
