"""The workers' panes."""

from devspace.supervisor.system.tmux import Tmux
