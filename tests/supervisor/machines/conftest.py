import pytest

from tests.supervisor.gate.conftest import gate as gate
from tests.supervisor.gate.rig import add_remote


@pytest.fixture
def bare(project):
    bare = add_remote(project)
    project.git("fetch", "-q", "origin")
    return bare
