"""Totals, breakdowns and caps."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.spend.breakdown import SPLITS, ModelResult, Row, compare_models, labels, split
from devspace.supervisor.spend.caps import WARN_AT, sprint_cap, task_cap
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
from devspace.supervisor.spend.meter import reprice
from devspace.supervisor.spend.totals import Totals, grouped, sprint_totals
