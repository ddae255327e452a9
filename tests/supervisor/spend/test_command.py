import csv
import io
import re

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Spec
from devspace.supervisor.spend.explain import Scope, burn_rate, dollars, explain, series
from tests.support.sandbox import DEVSPACE
from tests.support.tasks import put, status_of
from tests.tui.cli.dialogue import Dialogue


def test_the_report_puts_each_kind_beside_its_cost_and_names_the_driver(project, store, task, spend):
    project.configure(prices={"m": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}})
    spend(task, "m", cache_read=12_642, cache_write_5m=74_064, output=14_451)
    for _ in range(19):
        spend(task, "m", cache_read=1_000_000 // 19)
    spend(task, "m", cache_read=1_000_000 % 19, attempt=1)

    lines = [" ".join(line.split()) for line in project.devspace("spend").stdout.splitlines()]

    assert {"cache read 1,012,642 $0.30", "cache write 74,064 $0.28", "output 14,451 $0.22"} <= set(lines)
    text = "\n".join(lines)
    assert "at 38% of the cost, is context size times turns: re-reading 52k tokens of context a turn over 21" in text
    assert all(words in text for words in ("Burn rate", "Hand-backs cost <$0.0001 in 1 turn", "API equivalent"))


def test_json_rolls_up_every_way_and_compares_models_by_cost_per_landed_task(project, store, spend):
    outcomes = [("opus-5-6", State.LANDED), ("sonnet-5-6", State.LANDED), ("sonnet-5-6", State.FAILED)]
    for number, (model, state) in enumerate([*outcomes, ("sonnet-5-6", State.RUNNING)]):
        task = store.add("s", Spec(f"T-{number}", "A task"), number)
        spend(task, f"claude-{model}", input=1_000_000, ago=number % 2 * 2 * 86_400)
        put(store, task, status_of(state))
    spend(store.find("T-0"), "claude-sonnet-5-6", input=500_000)

    report = project.json("spend")

    assert report["total"]["usd"] == 11
    for name, rows in {"tasks": 4, "workers": 4, "sprints": 1, "models": 2, "days": 2}.items():
        assert (len(report[name]), sum(row["usd"] for row in report[name])) == (rows, 11)
    compared = {row["model"]: row["usd_per_landed"] for row in report["cost_per_landed_task"]}
    assert compared == {"claude-opus-5-6": 5, "claude-sonnet-5-6": 4}
    assert [row["usd"] for row in project.json("spend", "T-0", "--by", "request")["requests"]] == [4, 1]


def test_a_terminal_gets_the_newest_requests_with_the_whole_total_and_a_pipe_gets_all(project, task, spend):
    for number in range(1002):
        spend(task, input=25_000, ago=2000 - number)

    (terminal := Dialogue(project, DEVSPACE, "spend", "--by", "request")).finish()
    piped = project.devspace("spend", "--by", "request").stdout

    assert re.findall(r" r(\d+) ", terminal.unread) == [str(number) for number in range(2, 1002)]
    assert "$100.20" in terminal.unread and "newest 1,000 requests" in terminal.unread
    assert len(re.findall(r" r(\d+) ", piped)) == 1002 and "newest" not in piped


def test_an_unknown_model_is_never_free_and_its_name_stays_text(project, task, spend):
    spend(task, "=HYPERLINK(1,\x1b[31m2)", input=5)

    (row,) = csv.DictReader(io.StringIO(project.devspace("spend", "--csv", "--by", "model").stdout))
    text = project.devspace("spend", "--sprint", "sprints/s.md").stdout

    assert (row["model"], row["input"], row["usd"], row["input_usd"]) == ("'=HYPERLINK(1,2)", "5", "", "")
    assert "unpriced" in text
    assert "$0" not in text.replace("~$0.01", "")
    assert "caps count it at a high estimate, $15 per million tokens in and $75 out: ~$0.01 in all" in text
    assert (row["priced_usd"], row["estimated_usd"]) == ("0.000000000", "0.000075000")
    assert "\x1b" not in text


def test_one_unpriced_model_does_not_hide_what_drives_the_rest(project, task, spend):
    spend(task, "house-model", input=5)
    spend(task, output=100_000)

    text = " ".join(project.devspace("spend").stdout.split())

    assert "input 5 unpriced output 100,000 $2.00 + unpriced" in text
    assert "at 100% of the priced cost, is output" in text


def test_before_any_run_it_says_so_and_writes_nothing(project):
    assert project.devspace("spend").stdout == "Nothing has been spent.\n"
    assert "There is no sprint 'x'" in project.devspace("spend", "--sprint", "x", expect=2).stderr
    assert not project.repo.state_dir.exists()


def test_the_burn_rate_and_the_series_cover_recent_spend_only(store, task, spend):
    for ago in (4000, 330, 90, 70):
        spend(task, input=25_000, ago=ago)

    assert burn_rate(store.db) == pytest.approx(0.3 * 3600 / 330, rel=0.05)
    assert series(store.db, Scope(serial=task.serial), points=3) == [0, 0.2, 0]
    assert burn_rate(store.db, Scope(sprint="other")) == 0


@pytest.mark.parametrize(
    ("usage", "driver"),
    [
        ({"output": 90_000}, "output"),
        ({"cache_write_1h": 90_000}, "new context"),
        ({"input": 90_000}, "uncached"),
        ({"input": 90_000, "attempt": 1}, "rework"),
    ],
)
def test_the_driver_is_the_largest_cause(store, task, spend, usage, driver):
    spend(task, cache_read=100_000)
    spend(task, **usage)

    assert driver in explain(store.db).driver


def test_a_small_cost_never_reads_as_nothing():
    amounts = [None, 0, 0.00004, 0.0008, 0.005, 0.00999, 1234.5]
    assert list(map(dollars, amounts)) == ["unpriced", "$0.00", "<$0.0001", "$0.0008", "$0.005", "$0.01", "$1,234.50"]
