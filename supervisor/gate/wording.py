"""Turns of phrase that the gate's messages share."""

from collections.abc import Sequence

from devspace.supervisor.system.errors import DevspaceError


def listing(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def short(commit: str) -> str:
    return commit[:12]


def sentence(error: Exception) -> str:
    return f"{error.message} {error.hint}".strip() if isinstance(error, DevspaceError) else str(error) or repr(error)
