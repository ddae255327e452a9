"""Totals, and what drives them."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.spend.explain import (
    API_EQUIVALENT,
    Explanation,
    Scope,
    Share,
    count,
    dollars,
    explain,
    series,
    shares,
)
from devspace.supervisor.spend.totals import Totals, grouped, sprint_totals
