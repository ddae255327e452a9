"""Totals, and what drives them."""

from devspace.supervisor.spend.explain import (
    API_EQUIVALENT,
    ASSUMED_RATE,
    Explanation,
    Scope,
    Share,
    count,
    dollars,
    explain,
    series,
    shares,
    spent_dollars,
)
from devspace.supervisor.spend.totals import Totals, grouped, on_all_machines, sprint_totals
