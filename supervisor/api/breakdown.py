"""Spend split by task, model or day, at today's configured prices."""

from devspace.supervisor.spend.backup import show_if_lost
from devspace.supervisor.spend.breakdown import SPLITS, ModelResult, Row, compare_models, labels, split
from devspace.supervisor.spend.meter import reprice
