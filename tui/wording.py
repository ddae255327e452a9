"""Wording that the screen and Slack share."""

from devspace.supervisor.core.task import Spec
from devspace.supervisor.spend.explain import dollars
from devspace.supervisor.system.text import duration


def spec_fields(spec: Spec) -> dict[str, str]:
    """What the ledger sets for a task besides its text. An approval covers these too."""
    fields = {
        "depends": ", ".join(spec.depends),
        "files": ", ".join(spec.files),
        "agent": spec.agent,
        "model": spec.model,
        "category": spec.category,
        "priority": {1: "high", -1: "low"}.get(spec.priority),
        "budget": None if spec.budget is None else dollars(spec.budget),
        "timeout": None if spec.timeout is None else duration(spec.timeout),
        "flags": ", ".join(["external"] * spec.external + ["heavy"] * spec.heavy),
    }
    return {name: value for name, value in fields.items() if value}
