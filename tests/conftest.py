import os
from unittest import mock

import pytest

from tests.support.sandbox import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    """A sealed environment, which is also this process's for the length of the test."""
    box = Sandbox(tmp_path)
    with mock.patch.dict(os.environ, box.env, clear=True):
        yield box
    box.close()


@pytest.fixture
def project(sandbox):
    return sandbox.project()
