"""Reading a ledger, and its graph."""

from devspace.supervisor.ledger.graph import critical_path, levels
from devspace.supervisor.ledger.location import Found, find_plan, stored_sprints
from devspace.supervisor.ledger.model import Ledger
from devspace.supervisor.ledger.plans import read_ledger, require_known_agents
