import itertools
import random
import threading
import time

import pytest

from devspace.supervisor.agents.events import Kind, Why
from devspace.supervisor.config.schema import Config, Price
from tests.supervisor.agents.claude.transcripts import OPUS, START, Reader, closing, encoded, reply

COMPACTED = {"type": "system", "subtype": "compact_boundary"}


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    reader.hook("SessionStart", source="startup")
    return reader


def test_each_response_counts_once_at_its_final_size(reader):
    reader.append(reply("a", output=1), reply("a", output=100), reply("limit", model="<synthetic>"))
    reader.append(reply("b"), file="c/subagents/agent-1.jsonl")
    reader.append(reply("a", input=0, output=0), reply("c"), file="c/subagents/workflows/w/agent-2.jsonl")
    reader.hook("SessionStart", "forked", source="fork")
    reader.append(reply("a"), reply("d"), closing(4000, 400), file="forked.jsonl")

    totals = reader.totals()

    assert (totals.turns, totals.input, totals.output) == (4, 4000, 400)


@pytest.mark.parametrize("seed", range(5))
def test_any_way_of_cutting_a_damaged_transcript_gives_the_same_totals(reader, seed):
    chance = random.Random(seed)
    rubbish = [
        b"\n",
        b'{"type":"assistant","message":{"id":"cut","usage":{"input_tok\n',
        b'\xff\x00"usage"\n',
        b'["usage"]\n',
        b'{"usage":' + b"[" * 100_000 + b"\n",
        encoded({"type": "assistant", "message": "usage"}),
        encoded({"type": "new-kind", "usage": {"input_tokens": 5}}),
        encoded({"type": "user", "toolUseResult": {"usage": {"input_tokens": 5}}}),
        encoded({"type": "cost-state", "totalCostUSD": "much", "modelUsage": {"m": 3}}),
        encoded(reply("r0", input="many", output=10**30) | {"timestamp": 7}),
    ]
    lines = [*rubbish, *(encoded(reply(f"r{n}", content=[{"text": "é\u2028"}])) for n in range(30) for _ in range(2))]
    chance.shuffle(lines)
    data = b"".join(lines)
    ends = list(itertools.accumulate(map(len, lines)))
    cuts = sorted({0, len(data), *(max(0, chance.choice(ends) - chance.randrange(100)) for _ in range(40))})
    for start, end in itertools.pairwise(cuts):
        reader.append(data[start:end])
        reader.follow()

    totals = reader.totals()
    assert (totals.turns, totals.input, totals.output) == (30, 30_000, 3000)


def test_usage_that_is_quoted_is_none_and_a_reply_that_quotes_a_tool_result_counts(reader):
    quoted = reply("quoted", input=7)
    result = {"type": "tool_result", "content": encoded(quoted).decode()}
    returned = {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": quoted}
    reader.append(returned, {"attachment": quoted, "type": "attachment"}, quoted | {"type": "api-request-blob"})
    reader.append({"type": "user", "message": quoted["message"]}, {"type": "progress", "data": quoted})
    for number, bulk in enumerate([returned, {"attachment": {}}, {"type": "api-request"}]):
        reader.append({"cwd": encoded(bulk).decode()} | reply(f"text-{number}"))
        reader.append(reply(f"call-{number}", content=[{"type": "tool_use", "input": bulk}]))

    assert (reader.totals().turns, reader.totals().input) == (6, 6000)


def test_an_odd_field_spoils_no_other(reader):
    split = {"ephemeral_1h_input_tokens": 30, "ephemeral_5m_input_tokens": -1}
    reader.append(reply("a", input=True, cache_creation_input_tokens=50, cache_creation=split, speed=3))
    reader.append(reply("b\ud83d", output=1.5, cache_read_input_tokens=None, cache_creation=None))

    totals = reader.totals()
    assert (totals.turns, totals.input, totals.output, totals.cache_write, totals.cache_write_1h) == (
        2,
        1000,
        100,
        50,
        30,
    )


def test_a_rewritten_transcript_is_read_again_and_an_unchanged_one_is_not(reader):
    reader.append(reply("a"), reply("b"), reply("c"))
    assert len(reader.follow()) == 3
    assert reader.follow() == []

    (reader.folder / "c.jsonl").write_bytes(encoded(reply("a")) + encoded(reply("d")))

    assert reader.totals().turns == 4


@pytest.mark.parametrize("prices", [{}, {OPUS: Price(1, 1)}])
@pytest.mark.parametrize("order", list(itertools.permutations(["main", "subagent", "status"])))
def test_compaction_counts_once_whatever_arrives_first(tmp_path, order, prices):
    reader = Reader(tmp_path, Config(prices=prices))
    reader.hook("SessionStart", source="startup")
    arrivals = {
        "main": lambda: reader.append(reply("a", at=1), COMPACTED, reply("b", at=3), reply("later", at=9)),
        "subagent": lambda: reader.append(reply("s", at=2), file="c/subagents/agent-1.jsonl"),
        "status": lambda: reader.status(3 * 0.006 + 0.3, at=5),
    }
    for name in order:
        arrivals[name]()
        reader.follow()
    replies = 4 * (0.0011 if prices else 0.006)
    assert reader.totals().usd == pytest.approx(replies + 0.3)

    reader.append(closing(5000 + 50_000, 500 + 5000))
    reader.follow()
    reader.append(reply("flushed late", at=10), file="c/subagents/agent-1.jsonl")

    totals = reader.totals()
    assert (totals.turns, totals.input, totals.output, totals.reported_usd) == (5, 55_000, 5500, 0)
    assert totals.usd == pytest.approx(0.0605 if prices else 0.33)


def test_a_killed_run_keeps_its_compaction_and_the_next_starts_from_the_last_total_written(reader):
    reader.append(reply("a"), closing(1000, 100))
    reader.hook("SessionStart", source="resume")
    reader.append(reply("b", at=1), COMPACTED)
    reader.status(2 * 0.006 + 0.3, at=2)
    reader.follow()

    reader.hook("SessionStart", source="resume")
    reader.append(reply("c", at=3), closing(2000 + 7, 200 + 3))

    totals = reader.totals()
    assert (totals.turns, totals.input, totals.output) == (3, 3007, 303)
    assert totals.reported_usd == pytest.approx(0.3)


def test_a_total_under_another_name_for_the_model_adds_nothing(reader):
    reader.append(reply("a"), closing(1000, 100, model="opus-by-gateway"))

    assert reader.totals().usd == pytest.approx(0.006)


def test_fast_mode_has_its_own_price(reader):
    reader.append(reply("a", speed="fast"), closing(1000, 100))

    assert reader.totals().usd == pytest.approx(0.012)


def test_a_quick_tool_loop_cannot_outrun_the_transcript(reader):
    def call(name):
        return reply(name, content=[{"type": "tool_use", "id": f"tool-{name}"}])

    reader.hook("PostToolBatch", tool_calls=[{"tool_use_id": "tool-a"}])
    flush = threading.Timer(0.02, reader.append, [call("a")])
    flush.start()

    events = reader.hook("PostToolBatch", tool_calls=[{"tool_use_id": "tool-b"}])

    flush.join()
    assert [event.usage.id for event in events if event.usage] == ["a"]


def test_turns_that_are_never_logged_still_count_as_unpriced(reader, monkeypatch):
    monkeypatch.setattr("devspace.supervisor.agents.claude.transcript._LONGEST_FLUSH", 0)

    def turn(name, **fields):
        reader.hook("PostToolBatch", tool_calls=[{"tool_use_id": name}], **fields)
        return reader.totals().turns

    assert [turn(f"side-{number}", agent_id=f"a{number}") for number in range(5)] == [0] * 5
    assert [turn(f"late-{number}") for number in range(3)] == [0] * 3
    reader.append(reply("a"))
    assert reader.totals().usd
    assert [turn(f"lost-{number}") for number in range(5)] == [1, 1, 1, 5, 6]
    assert reader.totals().usd is None


def test_the_end_of_a_turn_comes_with_its_last_reply(reader):
    flush = threading.Timer(0.02, reader.append, [reply("last", at=time.time() + 1 - START)])
    flush.start()

    events = reader.hook("Stop")

    flush.join()
    assert [event.kind for event in events] == [Kind.COMPLETED, Kind.USAGE]


def test_a_limit_is_reported_with_the_reset_time_that_is_logged_after_its_hook(reader):
    assert reader.hook("StopFailure", error="rate_limit", last_assistant_message="Limit reached") == []

    reader.append(reply("e", model="<synthetic>") | {"isApiErrorMessage": True, "quotaLimits": {"resetsAt": 1234}})

    (event,) = reader.follow()
    assert (event.kind, event.why, event.text, event.resets_at) == (Kind.FAILED, Why.LIMIT, "Limit reached", 1234)


@pytest.mark.parametrize("content", [[{"text": "cut short \ud83d"}], ["a block of a new kind", 7]])
def test_a_reply_counts_whatever_its_content(reader, content):
    reader.append(reply("odd", content=content))
    assert (reader.totals().turns, reader.totals().output) == (1, 100)
