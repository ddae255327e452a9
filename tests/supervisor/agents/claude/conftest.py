import pytest

from tests.support.claude import scripted_claude


@pytest.fixture
def claude(sandbox, project):
    with scripted_claude(sandbox, project) as server:
        project.configure(permissions="unattended")
        project.take_evidence()
        yield server
