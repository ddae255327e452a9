import itertools
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest import mock

import genai_prices
import pytest

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.config.schema import Price
from devspace.supervisor.spend import prices
from devspace.supervisor.spend.meter import Payer, record, reprice
from devspace.supervisor.spend.prices import cost
from devspace.supervisor.spend.totals import grouped, job_totals, sprint_totals, task_totals, totals_by_task

WORKER = Payer("s", "T-1", 1, "worker", "claude")
MODELS = ["claude-opus-5-6", "claude-haiku-5-5", "claude-sonnet-4-5", "gpt-6.3-astra", "gpt-5.5", "gemini-2.5-pro"]


@pytest.mark.parametrize("model", MODELS)
def test_the_kinds_add_up_to_the_librarys_own_price_across_tiers_and_dates(model):
    chance = random.Random(model)
    for _ in range(50):
        fresh, output, read, write_5m, write_1h = tokens = [
            chance.randrange(10 ** chance.randint(1, 6)) for _ in "12345"
        ]
        when = chance.uniform(1.74e9, 1.81e9)
        usage = genai_prices.Usage(
            input_tokens=fresh + read + write_5m + write_1h,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=write_5m + write_1h,
            cache_write_1h_tokens=write_1h,
        )
        listed = genai_prices.calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(when, UTC))
        assert sum(cost(model, when, tokens, {})) / 1e9 == pytest.approx(float(listed.total_price), abs=1e-8)


def test_sums_match_the_responses_however_often_and_in_whatever_order_they_are_seen(store):
    chance = random.Random(1)
    payers = [WORKER, Payer("s", "T-2", 2, "worker", "codex", 1), Payer("s", "plan", None, "planner", "claude")]
    final = {f"r{number}": chance.randrange(1, 5000) for number in range(60)}
    sightings = [(name, size) for name, full in final.items() for size in (0, 1, full, full)]
    chance.shuffle(sightings)
    paying = itertools.cycle(payers)
    while sightings:
        together = [sightings.pop() for _ in sightings[: chance.choice([1, 1, 3, 90])]]
        usages = [Usage(name, "m", 1e9, output=size) for name, size in together]
        record(store.db, next(paying), usages, {"m": Price(1, 10)})

    total = sprint_totals(store.db, "s")
    assert (total.turns, total.output, total.usd) == (60, sum(final.values()), sum(final.values()) / 1e5)
    parts = [*totals_by_task(store.db).values(), job_totals(store.db, "plan")]
    assert [part.turns > 0 for part in parts] == [True] * 3
    assert sum(part.output for part in parts) == total.output
    assert grouped(store.db, ["serial"]) == grouped(store.db, ["serial"], table="usage")


def test_an_unknown_model_is_unpriced_until_the_configuration_prices_it(store):
    record(store.db, WORKER, [Usage("a", "claude-opus-5-6", 1.8e9, input=25_000)], {})
    record(store.db, WORKER, [Usage("b", "house-model", 1.8e9, 10**6, 10**6, 10**6, 10**6, 10**6)], {})
    assert (task_totals(store.db, 1).usd, task_totals(store.db, 1).priced_usd) == (None, 0.1)

    reprice(store.db, {"house-model": Price(input=1, output=20, cache_write=300), "claude-opus-5-6": Price(0, 0)})

    assert task_totals(store.db, 1).usd == 0.1 + 1 + 20 + 1 + 300 + 300


def test_only_the_responses_without_a_price_are_estimated(store):
    record(store.db, WORKER, [Usage("a", "house-model", 1.8e9, input=10**6)], {"house-model": Price(1, 1)})
    record(store.db, WORKER, [Usage("b", "house-model", 1.8e9, input=10**5)], {})

    totals = task_totals(store.db, 1)
    assert (totals.usd, totals.priced_usd, totals.estimated_usd, totals.counted_usd) == (None, 1, 1.5, 2.5)
    assert grouped(store.db, ["serial"]) == grouped(store.db, ["serial"], table="usage")


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("us.anthropic.claude-sonnet-4-6", 3.3),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-5-6", 4),
        ("publishers/anthropic/models/claude-sonnet-4-5@20250929", 3),
        ("anthropic/claude-sonnet-4.5", 3),
        ("groq/openai/gpt-oss-120b", 0.33),
        ("openrouter/qwen/qwen3-coder", 0.3),
        ("google/gemini-3.8-flash", 1.5),
        ("deepseek/deepseek-chat", 0.2574),
        ("gpt-6-sol:fast", 4),
        ("gpt-6-sol:flex", 1),
    ],
)
def test_resellers_names_and_service_tiers_are_priced(model, rate):
    assert cost(model, 1.8e9, [1000, 0, 0, 0, 0], {})[0] == round(rate * 1e6)


def test_what_an_earlier_version_could_not_price_is_priced_from_the_list(store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("devspace.supervisor.spend.meter.cost", lambda *_: None)
        record(store.db, WORKER, [Usage("a", "us.anthropic.claude-sonnet-4-6", 1.8e9, input=10**5)], {})

    reprice(store.db, {})

    assert (task_totals(store.db, 1).usd, task_totals(store.db, 1).estimated_usd) == (0.33, 0)


def test_the_price_list_is_not_loaded_before_there_is_usage():
    modules = ["daemon.main", "spend.caps", "spend.meter", "spend.explain", "agents.claude.adapter"]
    program = f"import sys, {', '.join(f'devspace.supervisor.{name}' for name in modules)}; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert not {"genai_prices", "pydantic"} & set(loaded)


@pytest.mark.parametrize("damage", [b"[[0,[[", b'{"not": "a schedule"}'])
def test_a_list_price_is_kept_for_the_next_process_and_asked_for_again_if_damaged(monkeypatch, tmp_path, damage):
    def asked_anew():
        prices._listed.cache_clear()
        return cost("claude-opus-5-6", 1.8e9, [25_000, 0, 0, 0, 0], {})

    monkeypatch.setattr(prices, "runtime_dir", lambda: tmp_path)
    prices.kept_file("claude-opus-5-6").write_bytes(damage)
    assert asked_anew() == [10**8, 0, 0, 0, 0]
    monkeypatch.delattr(prices, "subprocess")
    assert asked_anew() == [10**8, 0, 0, 0, 0]


def test_threads_that_need_a_price_together_ask_for_it_once(monkeypatch, tmp_path):
    monkeypatch.setattr(prices, "runtime_dir", lambda: tmp_path)
    prices._listed.cache_clear()

    with mock.patch.object(subprocess, "run", wraps=subprocess.run) as run, ThreadPoolExecutor() as pool:
        assert all(pool.map(prices.has_price, ["claude-opus-5-6"] * 4, [{}] * 4))

    assert run.call_count == 1
