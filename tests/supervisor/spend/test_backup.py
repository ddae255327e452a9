import shutil
from contextlib import closing

import pytest

from devspace.supervisor.config.schema import Budget, Config, Price
from devspace.supervisor.core.store import connect, store_file
from devspace.supervisor.core.task import Spec, Sprint
from devspace.supervisor.daemon.recovery import open_store
from devspace.supervisor.spend import caps
from devspace.supervisor.spend.backup import backup_file
from devspace.supervisor.spend.meter import Payer, Usage
from devspace.supervisor.spend.totals import sprint_totals, task_totals
from tests.support.agents import PATIENT

CONFIG = Config(budget=Budget(task_usd=1), prices={"m": Price(1, 1)})
LOSSES = {
    "damaged": lambda repo: store_file(repo).write_bytes(b"not a database" * 100),
    "deleted": lambda repo: store_file(repo).unlink(),
    "folder deleted": lambda repo: shutil.rmtree(repo.state_dir),
}


def opened(project, *names, ledger="s.md"):
    store = open_store(project.repo)
    store.save_sprint(Sprint("s", str(project.root), ledger, "sprint/s", "main", ""))
    return store, *(store.add("s", Spec(name, "A task"), 0) for name in names)


def pay(store, task, tokens, name="a"):
    caps.task_allowance(store, task, CONFIG).spend(Usage(name, "m", 1.8e9, input=tokens))


@pytest.mark.parametrize("loss", LOSSES)
def test_spend_goes_back_to_its_task_and_counts_once(project, loss):
    store, spender, _ = opened(project, "T-1", "T-2")
    pay(store, spender, 1)
    with backup_file(project.repo.common).open("a") as file:
        file.write('\n["cut sh')
    pay(store, spender, 10**6)

    for _ in range(2):
        store.db.close()
        LOSSES[loss](project.repo)
        store, other, spender = opened(project, "T-2", "T-1")
        assert "($1.00 spent)" in caps.over_cap(store, spender, CONFIG)
        assert task_totals(store.db, other.serial).turns == 0
        pay(store, spender, 10**6)
        assert sprint_totals(store.db, "s").usd == 1
    store.db.close()


def test_a_store_without_a_backup_gets_one_and_a_new_spawned_task_inherits_nothing(project):
    store, task = opened(project, "A-1", ledger=None)
    pay(store, task, 10**6)
    store.db.close()
    backup_file(project.repo.common).unlink()
    open_store(project.repo).db.close()
    shutil.rmtree(project.repo.state_dir)

    assert project.json("spend")["total"]["usd"] == 1
    store, task = opened(project, "A-1", ledger=None)
    assert (task_totals(store.db, task.serial).usd, sprint_totals(store.db, "s").usd) == (0, 1)
    store.db.close()


def test_a_planner_that_comes_first_after_the_loss_is_held_to_the_sprints_cap(project):
    store, task = opened(project, "T-1")
    pay(store, task, 100 * 10**6)
    store.db.close()
    shutil.rmtree(project.repo.state_dir)

    with closing(connect(project.repo)) as db:
        planner = Payer("s", "plan", None, "planner", "claude")
        allowance = caps.Allowance(db, planner, CONFIG, caps.Cap(10, 10), store.sprints["s"])
        assert allowance.reached() is caps.Limit.SPRINT


@pytest.mark.trial
def test_a_sprint_at_its_cap_on_a_model_with_no_price_stays_there_without_its_store(project):
    reports = """echo '{"id": "'$$'", "model": "new", "output": 100000}' >> "$DEVSPACE_USAGE_FILE"\n"""
    project.shell_agent(reports + PATIENT)
    ledger = project.ledger("- [ ] [T-1] Dear | budget: 1\n")
    project.devspace("run", ledger, expect=4)
    project.devspace("stop")
    shutil.rmtree(project.repo.state_dir)

    project.devspace("run", ledger, expect=4)

    assert "cap of $1.00 (~$7.50 spent" in project.task("T-1").reason
    assert project.json("spend")["total"]["turns"] == 1 and project.task("T-1").worker is None
    project.shell_agent("echo work > file")
    project.devspace("resume", "T-1", "--usd", "20")
    project.wait("T-1", "landed")
