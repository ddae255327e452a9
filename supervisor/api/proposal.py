"""What `init` proposes."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.config.detection.project import Proposal
from devspace.supervisor.config.detection.proposal import locate_project, propose, write_config
