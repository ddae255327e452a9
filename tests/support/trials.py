import pytest


def first_then_trials(first, *others):
    """Parameters of a slow test: `make test` runs the first, and `make trials` the others."""
    return [first, *(pytest.param(*(one if type(one) is tuple else [one]), marks=pytest.mark.trial) for one in others)]
