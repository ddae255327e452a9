import itertools
import time

import pytest

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Spec, Sprint
from devspace.supervisor.spend.meter import Payer, record


@pytest.fixture
def store(project):
    store = Store(connect(project.repo))
    store.save_sprint(Sprint("s", str(project.root), None, "sprint/s", "main", ""))
    yield store
    store.db.close()


@pytest.fixture
def task(store):
    return store.add("s", Spec("T-1", "One"), 0)


@pytest.fixture
def spend(store):
    """Records one response. On the default model, 25,000 input tokens are $0.10."""
    numbers = itertools.count()

    def spend(task, model="claude-opus-5-6", attempt=0, ago=0, **tokens):
        usage = Usage(f"r{next(numbers)}", model, time.time() - ago, **tokens)
        record(store.db, Payer(task.sprint, task.id, task.serial, "worker", "claude", attempt), [usage], {})

    return spend
