"""Turns a transcript's replies into usage, and adds what the CLI spent without logging a reply.

Compaction and other side requests appear only in the CLI's running total. That total is written to the transcript,
with its tokens, when a process ends or the conversation is cleared. The next process starts from the last one written.
So for one run, from a SessionStart to the next: unlogged = closing total - opening total - logged replies.
Until the closing total is there, the dollars on the status line stand in for it.
Both are worked out again whenever an input changes, under the same ids, so the order of arrival does not matter.
"""

import time
from collections.abc import Iterator, Mapping

from devspace.supervisor.agents.claude.entries import NO_COUNTS, Entry, Message, storable
from devspace.supervisor.agents.events import Usage
from devspace.supervisor.agents.logs import Json, as_object, token_count
from devspace.supervisor.core.schema import KINDS, NANO
from devspace.supervisor.spend.prices import FAST, cost

Tokens = list[int]
"""A count for each of KINDS."""
_NOTHING = [0] * len(KINDS)


def is_billed(message: Message) -> bool:
    """Not so one that the CLI has made up, to show an error."""
    return message.id != "" and message.model != "<synthetic>" and message.usage != NO_COUNTS


def reply_usage(message: Message, when: float) -> Usage:
    usage, split = message.usage, message.usage.cache_creation
    write_1h = split.ephemeral_1h_input_tokens or 0
    write_5m = (usage.cache_creation_input_tokens or 0) - write_1h
    return Usage(
        message.id,
        (message.model or "unknown") + (FAST if usage.speed == "fast" else ""),
        when,
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_input_tokens or 0,
        max(write_5m, split.ephemeral_5m_input_tokens or 0),
        write_1h,
    )


def running_total(entry: Entry) -> Json:
    """From a `cost-state` line."""
    models: dict[str, Tokens] = {}
    for model, value in as_object(entry.model_usage).items():
        used = as_object(value)
        write_1h = token_count(used, "cacheCreationEphemeral1hInputTokens")
        write_5m = max(0, token_count(used, "cacheCreationInputTokens") - write_1h)
        plain = [token_count(used, name) for name in ("inputTokens", "outputTokens", "cacheReadInputTokens")]
        # "[1m]" asks for the long context window. Replies name the model without it.
        name = storable(model.partition("[")[0])
        models[name] = _add(models.get(name, _NOTHING), [*plain, write_5m, write_1h])
    return {"usd": amount(entry.total_cost), "models": models}


def amount(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 < value < 10**6 else 0.0


class Run:
    """A view of one run's notes in the session's memory."""

    def __init__(self, notes: Json) -> None:
        self.notes = notes

    @classmethod
    def begin(cls, name: str, opening: Json | None) -> "Run":
        notes = {"name": name, "opening": opening or running_total(Entry()), "closing": None, "compacted": False}
        return cls(notes | {"logged": {}, "last": {}, "list_cost": 0, "latest": [], "status": None, "reported": {}})

    def log(self, file: str, usage: Usage) -> None:
        """A reply has a line for each of its blocks, and no other reply of that file comes between them."""
        notes, tokens, earlier_cost = self.notes, usage.tokens, 0
        earlier = _NOTHING
        if (last := notes["last"].get(file)) and last[0] == usage.id:
            _, earlier, earlier_cost = last
            tokens = [max(pair) for pair in zip(tokens, earlier, strict=True)]
        model = usage.model.removesuffix(FAST)
        notes["logged"][model] = _add(notes["logged"].get(model, _NOTHING), _less(tokens, earlier))
        costs = cost(usage.model, usage.time, tokens, {})
        # What the CLI charges for a model that has no list price is unknown, and with it the rest of its dollars.
        notes["unlisted"] = notes.get("unlisted", False) or costs is None
        list_cost = sum(costs or ())
        notes["last"][file] = [usage.id, tokens, list_cost]
        notes["list_cost"] += list_cost - earlier_cost
        notes["latest"] = [*notes["latest"][-7:], [usage.time, list_cost - earlier_cost]]
        if (status := notes["status"]) and usage.time <= status["time"]:
            status["logged"] += list_cost - earlier_cost

    def see_status(self, usd: float, written: float) -> None:
        """The figure covers the replies that began before it was written, whether or not they have been read."""
        later = sum(list_cost for began, list_cost in self.notes["latest"] if began > written)
        self.notes["status"] = {"usd": usd, "time": written, "logged": self.notes["list_cost"] - later}

    def unlogged(self) -> Iterator[Usage]:
        """The entries that have changed."""
        notes = self.notes
        entries: dict[str, list[float]] = {model: [*_NOTHING, 0] for model in notes["reported"]}
        if notes["closing"]:
            entries |= {model: [*tokens, 0] for model, tokens in self._unlogged_tokens().items()}
        elif notes["compacted"] and notes["logged"] and not notes.get("unlisted") and (status := notes["status"]):
            usd = round(status["usd"] - notes["opening"]["usd"] - status["logged"] / NANO, 6)
            entries[next(iter(notes["logged"]))] = [*_NOTHING, max(0, usd)]
        for model, entry in entries.items():
            if entry != notes["reported"].get(model, [*_NOTHING, 0]):
                notes["reported"][model] = entry
                tokens = dict(zip(KINDS, map(int, entry), strict=False))
                yield Usage(f"unlogged {notes['name']} {model}", model, time.time(), **tokens, usd=entry[-1])

    def _unlogged_tokens(self) -> dict[str, Tokens]:
        opening, closing = (self.notes[name]["models"] for name in ("opening", "closing"))
        logged = self.notes["logged"]
        # A gateway may answer under another name than the one asked for, so the sum over all models is the bound.
        left = _less(_less(_sum(closing), _sum(opening)), _sum(logged))
        unlogged = {}
        for model, total in closing.items():
            excess = _less(_less(total, opening.get(model, _NOTHING)), logged.get(model, _NOTHING))
            unlogged[model] = [min(pair) for pair in zip(excess, left, strict=True)]
            left = _less(left, unlogged[model])
        return unlogged


def _add(one: Tokens, other: Tokens) -> Tokens:
    return [first + second for first, second in zip(one, other, strict=True)]


def _less(one: Tokens, other: Tokens) -> Tokens:
    return [max(0, first - second) for first, second in zip(one, other, strict=True)]


def _sum(models: Mapping[str, Tokens]) -> Tokens:
    return [sum(counts) for counts in zip(_NOTHING, *models.values(), strict=True)]
