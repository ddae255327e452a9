"""The configuration that each sprint runs under. It changes only by a person's edit or a new `run`.

A sprint keeps a copy of devspace.toml, so that whatever git puts in the file's place changes nothing, even across a
restart. An edit changes the keys that were edited, and no others.
"""

import contextlib
import json
import os
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from devspace.supervisor.config.loading import config_files, config_of, read_table
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.system.checkout import CheckedOutFile
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE, Repo, file_stamp, slug, write_json

Table = dict[str, Any]
_MAY_HOLD_SECRETS = ("agents", "mcp", "alerts")
_LOOK_AGAIN = 0.2


@dataclass(frozen=True)
class _Copy:
    table: Table
    """What applies."""
    seen: Table
    """The file at the last look."""
    mark: str
    """When that was, in the checkout's history."""


@dataclass
class _Followed:
    copy: _Copy
    users: Table
    """The user's own config.toml, which no checkout changes."""
    config: Config
    stamps: list[object] | None = None
    """Of both files at the last look, if this supervisor has had one."""


class SprintConfigs:
    def __init__(self, repo: Repo, store: Store, wake_in: Callable[[float], None]) -> None:
        self.repo = repo
        self.store = store
        self.wake_in = wake_in
        self._followed: dict[str, _Followed] = {}

    def of(self, sprint: Sprint) -> Config:
        config = self._following(sprint).config
        if sprint.check and not config.gate.check:
            return structs.replace(config, gate=structs.replace(config.gate, check=sprint.check))
        return config

    def differs_from_file(self, sprint: Sprint) -> bool:
        """Whether a new `run` would change it."""
        try:
            return self._following(sprint).copy.table != _table(sprint.project / CONFIG_FILE)
        except DevspaceError:
            return True

    def take_anew(self, sprint: Sprint, mark: str = "") -> None:
        """Take the files as they are now, even if one has gone. A `mark` of the checkout saves asking git for one."""
        before = None
        with contextlib.suppress(DevspaceError):
            before = self.of(sprint) if sprint.name in self.store.sprints else None
        self._followed[sprint.name] = followed = self._from_files(sprint, mark)
        sprint.check = followed.config.gate.check
        self.store.set_notice(_topic(sprint), "")
        if before:
            self._log_changes(sprint, before, "a new run")

    def refresh(self) -> None:
        troubles = {}
        for sprint in (one for one in self.store.open_sprints() if not one.is_history):
            try:
                self._refresh(sprint)
            except DevspaceError as error:
                troubles[_topic(sprint)] = f"Keeping the last good configuration. {error}"
        for topic in {*troubles, *(topic for topic in self.store.notices() if topic.startswith("config "))}:
            self.store.set_notice(topic, troubles.get(topic, ""))

    def keep_only(self, names: set[str]) -> None:
        """The others are read from their copies when they are next needed."""
        self._followed = {name: followed for name, followed in self._followed.items() if name in names}

    def _following(self, sprint: Sprint) -> _Followed:
        if sprint.name not in self._followed:
            try:
                copy = _Copy(**json.loads(self._copy_file(sprint).read_bytes()))
            except (OSError, ValueError, TypeError):
                self._followed[sprint.name] = self._from_files(sprint)
            else:
                users = _table(config_files(None)[0])
                self._followed[sprint.name] = _Followed(copy, users, _config(sprint, users, copy.table))
        return self._followed[sprint.name]

    def _from_files(self, sprint: Sprint, mark: str = "") -> _Followed:
        files = config_files(sprint.project)
        stamps, (users, table) = _stamps(files), map(_table, files)
        config, copy = _config(sprint, users, table), _Copy(table, table, mark or CheckedOutFile(files[1]).mark())
        write_json(self._copy_file(sprint), asdict(copy))
        return _Followed(copy, users, config, stamps)

    def _refresh(self, sprint: Sprint) -> None:
        followed, files = self._following(sprint), config_files(sprint.project)
        if (stamps := _stamps(files)) == followed.stamps:
            return
        # A file is empty while an editor saves it, and gone while a branch without it is checked out.
        for path, stamp, table in zip(files, stamps, (followed.users, followed.copy.table), strict=True):
            if table and not stamp:
                raise DevspaceError(f"{path} is gone or empty.", "To do without it, run the sprint again.")
        users, table = map(_table, files)
        if not (copy := _after_edits(followed.copy, table, CheckedOutFile(files[1]))):
            self.wake_in(_LOOK_AGAIN)
            return
        before, config = self.of(sprint), _config(sprint, users, copy.table)
        if copy != followed.copy:
            write_json(self._copy_file(sprint), json.loads(json.dumps(asdict(copy), default=str)))
            if copy.table != copy.seen and followed.copy.table == followed.copy.seen and not sprint.settled:
                said = f"git changed {CONFIG_FILE}, but {sprint.name} keeps its old settings until you run it again."
                self.store.log("rules", said, sprint=sprint.name)
        self._followed[sprint.name] = _Followed(copy, users, config, stamps)
        if config.gate.check and config.gate.check != sprint.check:
            sprint.check = config.gate.check
            self.store.save_sprint(sprint)
        self._log_changes(sprint, before, "an edit")

    def _log_changes(self, sprint: Sprint, before: Config, cause: str) -> None:
        if before == (after := self.of(sprint)):
            return
        old, new = dict(_flat(to_builtins(before))), dict(_flat(to_builtins(after)))
        for key in (key for key in old | new if old.get(key) != new.get(key)):
            values = (
                "" if key.startswith(_MAY_HOLD_SECRETS) else f" from {_shown(old.get(key))} to {_shown(new.get(key))}"
            )
            self.store.log("rules", f"{cause} changed {key}{values}", sprint=sprint.name)

    def _copy_file(self, sprint: Sprint) -> Path:
        # Not in the store: a command or an address in it may hold a secret, and must not be masked.
        return self.repo.state_dir / "rules" / f"{slug(sprint.name)}.json"


def _after_edits(copy: _Copy, table: Table, file: CheckedOutFile) -> _Copy | None:
    """None while it cannot be told who changed the file."""
    if table == copy.seen:
        return copy
    if file.is_being_switched():
        return None
    mark, by_git = file.mark(), file.put_there_since(copy.mark)
    try:
        unedited = copy.seen if by_git is None else tomllib.loads(by_git.removeprefix("\ufeff"))
    except ValueError:
        unedited = table
    return _Copy(_edited(copy.table, unedited, table), table, mark)


def _edited(table: Table, old: Table, new: Table) -> Table:
    """`table`, with the changes that lead from `old` to `new`."""
    result = dict(table)
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        parts = [one.get(key, {}) for one in (table, old, new)]
        if all(isinstance(part, dict) for part in parts) and ((inner := _edited(*parts)) or key in new):
            result[key] = inner
        elif key in new:
            result[key] = new[key]
        else:
            result.pop(key, None)
    return result


def _config(sprint: Sprint, *tables: Table) -> Config:
    return config_of(dict(zip(config_files(sprint.project), tables, strict=True)))


def _table(path: Path) -> Table:
    return read_table(path) if os.path.lexists(path) else {}


def _stamps(files: list[Path]) -> list[object]:
    """None for a file that is missing or empty."""
    return [stamp if stamp and stamp[2] else None for stamp in map(file_stamp, files)]


def _flat(table: Table, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _topic(sprint: Sprint) -> str:
    return f"config {sprint.project}"
