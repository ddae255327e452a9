"""The store's sprints. Each spawned task has one, so those that have finished stay on disk, as finished tasks do."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.core.records import Table, decode, encode
from devspace.supervisor.core.task import Sprint


class SprintTable(Table[str, Sprint]):
    """By name. Going through all of it reads every finished sprint."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db, "sprints", "name", Sprint)
        # The latest stays in memory whatever it is: the gate's status and the configuration fall back on it.
        query = """SELECT name, record FROM sprints WHERE rowid IN (
            SELECT rowid FROM sprints WHERE NOT finished UNION SELECT max(rowid) FROM sprints) ORDER BY rowid"""
        self.held.update((name, decode(record, Sprint)) for name, record in db.execute(query))

    def write(self, sprint: Sprint) -> None:
        row = (sprint.name, encode(sprint), finished := _is_finished(sprint))
        self.db.execute("REPLACE INTO sprints (name, record, finished) VALUES (?, ?, ?)", row)
        if finished:
            for name in [name for name, other in self.held.items() if other is not sprint and _is_finished(other)]:
                self.lent[name] = self.held.pop(name)
        self.held[sprint.name] = sprint

    def in_group(self, group: str) -> Iterator[Sprint]:
        # "0" follows "/".
        query = "SELECT name FROM sprints WHERE name = ?1 OR (name > ?1 || '/' AND name < ?1 || '0') ORDER BY rowid"
        found = (self[name] for (name,) in self.db.execute(query, (group,)).fetchall())
        return (sprint for sprint in found if sprint.group == group)

    def projects(self) -> set[tuple[Path, str]]:
        """Each checkout, with the subfolder."""
        query = "SELECT DISTINCT json_extract(record, '$.checkout', '$.subfolder') FROM sprints"
        places = (decode(both, tuple[str, str | None]) for (both,) in self.db.execute(query))
        return {(Path(checkout), subfolder or "") for checkout, subfolder in places}


def _is_finished(sprint: Sprint) -> bool:
    """A spawned task's, with no branch or pull request left to look after."""
    is_followed = sprint.pull_request is not None and sprint.pull_request.is_followed
    is_put_away = bool(sprint.shipped_as) or (sprint.to_cut and not sprint.issue)
    return sprint.is_spawned and sprint.settled and is_put_away and not (sprint.to_tidy or is_followed)
