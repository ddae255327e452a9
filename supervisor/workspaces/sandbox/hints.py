"""Tells from a failed command's last words whether the sandbox was the likely cause, and which setting would help."""

import json
import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.sandbox.bubblewrap import Mode
from devspace.supervisor.workspaces.sandbox.confinement import Record, record_of
from devspace.supervisor.workspaces.sandbox.registries import wanted_by

_NOT_WRITTEN = re.compile(r"read-only file system|EROFS|resource busy|EBUSY", re.IGNORECASE)
_NOT_FOUND = re.compile(r"no such file|not found|ENOENT|not exist|nonexistent|can(no|')t (open|find)", re.IGNORECASE)
_NOT_SET = re.compile(r"\b(un|not )(set|defined|bound)\b|missing|required|must be|KeyError|variable", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w./:-])~?/[^\s'\"`‘’:,;()]*[\w/]")
_LINES = 200


def with_advice(what: str, folder: WorkerFolder, output: str, given: Collection[str] = ()) -> str:
    """`what` went wrong, and the setting to add if there is one. `given` names the variables that the agent gets."""
    if not (output and folder.is_confined):
        return what
    record = record_of(folder)
    withheld = {name for name in record.withheld if not any(fnmatchcase(name, pattern) for pattern in given)}
    for line in reversed(output.splitlines()[-_LINES:]):
        if setting := _setting_for(line[:2000], record, folder, withheld):
            key, value = setting
            return f"{what} (if the sandbox is the cause, add {key} = [{json.dumps(value)}] under [sandbox])"
    return what


def _setting_for(line: str, record: Record, folder: WorkerFolder, withheld: set[str]) -> tuple[str, str] | None:
    if login := wanted_by(line, record.logins):
        return login.key, login.value
    for written in _PATH.findall(line):
        path = Path(os.path.normpath(record.home + written[1:] if written[0] == "~" else written))
        if path.is_relative_to(folder.path):
            continue
        # What is hidden on purpose, such as the checkout, is not for a worker to write.
        may_write = record.mount_around(path).mode is not Mode.HIDDEN
        if _NOT_WRITTEN.search(line) and may_write:
            return "write", str(path if os.access(path, os.F_OK) else path.parent)
        if _NOT_FOUND.search(line) and not record.shows(path):
            if os.access(path, os.F_OK):
                return "read", str(path)
            if may_write and re.search(r"creat|touch|mkdir|writ", line) and os.access(path.parent, os.W_OK):
                return "write", str(path.parent)
    named = (word for word in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line) if word in withheld)
    return ("env", name) if _NOT_SET.search(line) and (name := next(named, "")) else None
