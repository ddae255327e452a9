import sys

import pytest

from tests.supervisor.workspaces.bench import Bench

FILES = {"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n", ".gitignore": "*.log\nnode_modules/\n"}


@pytest.fixture
def confined(sandbox, monkeypatch):
    """Every workspace of the test has a sandbox and a private clone."""
    if sys.platform != "linux":
        pytest.skip("Only Linux has this sandbox")
    monkeypatch.setattr(Bench, "confined", True)
    (sandbox.home / ".config/devspace").mkdir(parents=True, exist_ok=True)
    (sandbox.home / ".config/devspace/config.toml").write_text('[sandbox]\nmode = "on"\n')


@pytest.fixture(params=["linked", pytest.param("confined", marks=pytest.mark.trial)])
def either_kind(request):
    if request.param == "confined":
        request.getfixturevalue("confined")


@pytest.fixture
def project(sandbox):
    project = sandbox.project(files=FILES)
    project.git("branch", "sprint/s")
    return project


@pytest.fixture
def worker(project):
    return Bench(project).open()
