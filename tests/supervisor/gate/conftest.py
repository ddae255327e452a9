import pytest

from tests.supervisor.gate.rig import Rig


@pytest.fixture
def gate(project):
    """Makes a Rig, on `project` unless given another."""
    rigs = []

    def make(on=project, **settings):
        rigs.append(Rig(on, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()
