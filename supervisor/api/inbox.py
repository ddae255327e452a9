"""What a worker says to its supervisor."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.runs import inbox
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Card, WorkerFolder
