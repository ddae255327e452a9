"""What `init` proposes, and what `login` needs."""

from devspace.supervisor.agents import homes
from devspace.supervisor.config.detection.project import Proposal
from devspace.supervisor.config.detection.proposal import locate_project, propose, write_config
from devspace.supervisor.workspaces.environment import with_additions
