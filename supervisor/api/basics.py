"""Errors, text and the repository: what every command needs."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import CONFIG_FILE, Repo, file_stamp, private_dir
from devspace.supervisor.system.secrets import learn, learn_folder, mask
from devspace.supervisor.system.text import duration, one_line, plural, printable, read_text_file
