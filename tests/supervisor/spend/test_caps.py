import pytest

from devspace.supervisor.config.schema import Budget, Config, Price
from devspace.supervisor.core.store import read_log
from devspace.supervisor.core.task import Spec
from devspace.supervisor.spend import caps
from devspace.supervisor.system.errors import DevspaceError

CONFIG = Config(budget=Budget(task_usd=1, task_turns=20, sprint_usd=5))


def alerts(store):
    return [entry.text for entry in read_log(store.db) if entry.alert]


def test_one_warning_at_80_percent_then_the_cap_then_the_same_again_after_a_grant(store, task, spend):
    for cycle in range(2):
        for dimes in range(1, 11):
            assert caps.over_cap(store, task, CONFIG) == ""
            spend(task, input=25_000)
            caps.warn(store, task, Config(budget=Budget(task_usd=1)))
            assert len(alerts(store)) == cycle + (dimes >= (6 if cycle else 8))
        assert f"cap of ${cycle + 1}.00" in caps.over_cap(store, task, CONFIG)
        assert "$1.00 more" in caps.grant(store, task, CONFIG)


def test_a_grant_is_not_used_up_by_an_overshoot_and_raises_only_what_is_reached(store, task, spend):
    spend(task, input=750_000)

    assert caps.grant(store, task, CONFIG, usd=0.5) == "Granted $0.50 more (cap $3.50)."
    assert caps.grant(store, task, CONFIG) == ""
    store.reload()
    assert caps.task_cap(store.find("T-1"), CONFIG) == caps.Cap(3.5, 20)
    assert store.sprints["s"].extra_usd == 0


def test_the_sprints_cap_counts_every_task_and_machine(store, task, spend):
    generous = store.add("s", Spec("T-2", "Two", budget=50), 1)
    spend(generous, input=1_000_000)
    assert caps.over_cap(store, generous, CONFIG) == ""
    store.sprints["s"].remote_usd = 1

    assert "the sprint reached its cap of $5.00" in caps.over_cap(store, task, CONFIG)
    assert caps.grant(store, task, CONFIG) == "Granted $1.00 more for the sprint (cap $6.00)."
    assert caps.sprint_over_cap(store.db, store.sprints["s"], CONFIG) == ""


def test_a_model_with_no_price_reaches_the_caps_of_its_task_and_sprint(store, task, spend):
    spend(task, "house-model", input=60_000)
    assert caps.over_cap(store, task, CONFIG) == ""
    spend(task, input=25_000)
    assert "cap of $1.00 (~$1.00 spent, at a high estimate" in caps.over_cap(store, task, CONFIG)

    spend(task, "house-model", output=60_000)
    assert "cap of $5.00 (~$5.50 spent" in caps.sprint_over_cap(store.db, store.sprints["s"], CONFIG)
    caps.grant(store, task, CONFIG)
    assert caps.over_cap(store, task, CONFIG) == ""


def test_turns_that_no_log_shows_reach_the_dollar_cap(store, task, spend):
    for _ in range(4):
        assert caps.over_cap(store, task, CONFIG) == ""
        spend(task, "unknown")
    assert "~$1.00 spent" in caps.over_cap(store, task, CONFIG)


def test_a_price_added_later_replaces_the_estimate(store, task, spend):
    spend(task, "house-model", input=2_000_000)
    assert "~$30.00 spent" in caps.over_cap(store, task, CONFIG)

    assert "($2.00 spent)" in caps.over_cap(
        store, task, Config(budget=CONFIG.budget, prices={"house-model": Price(1, 1)})
    )


@pytest.mark.parametrize("usd", [0, -1, float("nan"), float("inf")])
def test_a_grant_that_would_lower_or_remove_a_cap_is_refused(store, task, usd):
    with pytest.raises(DevspaceError, match="above zero"):
        caps.grant(store, task, CONFIG, usd=usd)
