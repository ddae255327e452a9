import os
import signal
from unittest import mock

import pytest

from tests.support.github.server import StandIn
from tests.support.sandbox import Sandbox

# The tests that use one of these call the core directly, and wait for no supervisor, screen, shell or second clone.
QUICK_FIXTURES = {"gate", "session", "store"}
REMOTE_FIXTURES = {"bare", "github"}


def pytest_configure():
    # Under `nohup` or `&` these start out ignored, and the commands that tests send them to would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def pytest_itemcollected(item):
    fixtures = set(item.fixturenames)
    direct = "sandbox" not in fixtures or (fixtures & QUICK_FIXTURES and not fixtures & REMOTE_FIXTURES)
    if direct and not item.get_closest_marker("trial"):
        item.add_marker("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.getuid() != 0:
        pytest.skip("needs root")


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


@pytest.fixture
def github(sandbox):
    """A stand-in for GitHub, which the sandbox's `gh` is logged in to."""
    with StandIn(sandbox).serving() as server:
        yield server
