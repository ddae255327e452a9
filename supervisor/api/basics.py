"""Errors and text: what every command needs."""

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import own_sandbox
from devspace.supervisor.system.secrets import learn, learn_folder, mask
from devspace.supervisor.system.text import duration, listing, one_line, plural, printable, read_text_file, short
