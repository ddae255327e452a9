"""Where an agent falls short of what devspace promises. `doctor` shows these, and docs/agents.md tabulates them."""

from devspace.supervisor.agents.adapter import Finding

SHORTFALLS: dict[str, dict[str, str]] = {}


def shortfalls(name: str, cli: str) -> list[Finding]:
    return [Finding("warning", f"{name}: {point}: {text}") for point, text in SHORTFALLS.get(cli, {}).items()]
