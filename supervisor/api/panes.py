"""The workers' panes."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.system.tmux import Tmux
