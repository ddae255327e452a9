"""The user's repository. Apart from `basics`, since `done` and `blocked` need no git."""

from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import CONFIG_FILE, Repo, file_stamp, private_dir
