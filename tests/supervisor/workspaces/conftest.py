import pytest

from tests.supervisor.workspaces.bench import Bench

FILES = {"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n", ".gitignore": "*.log\nnode_modules/\n"}


@pytest.fixture
def project(sandbox):
    project = sandbox.project(files=FILES)
    project.git("branch", "sprint/s")
    return project


@pytest.fixture
def worker(project):
    return Bench(project).open()
