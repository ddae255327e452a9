"""What tokens cost: the configuration's price for the model, or else that of genai-prices."""

import functools
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.schema import NANO

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

FAST = ":fast"
"""Ends a model's name when it ran in its dearer fast mode."""


def cost(model: str, time: float, tokens: Sequence[int], prices: Mapping[str, Price]) -> list[int] | None:
    """One request's cost for each of `schema.KINDS`, in billionths of a dollar. None for an unknown model."""
    price = prices.get(model) or _list_price(model, time, prompt=sum(tokens) - tokens[1])
    if price is None:
        return None
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    write_1h = write if price.cache_write_1h is None else price.cache_write_1h
    rates = (price.input, price.output, read, write, write_1h)
    return [round(count * rate * (NANO / 1_000_000)) for count, rate in zip(tokens, rates, strict=True)]


def load_price(model: str) -> None:
    """The slow part of `cost`, which a thread can do ahead of it."""
    _find(model.removesuffix(FAST))


def _list_price(model: str, time: float, prompt: int) -> Price | None:
    """The library's own sum does not split by kind of token, so this takes its rates."""
    if (known := _find(model.removesuffix(FAST))) is None:
        return None
    variant = {"speed": "fast"} if model.endswith(FAST) else None
    listed = vars(known.get_prices(datetime.fromtimestamp(time, UTC), variant))
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
    input_rate, output_rate, *cache_rates = (_rate(listed.get(name), prompt) for name in names)
    return None if input_rate is None or output_rate is None else Price(input_rate, output_rate, *cache_rates)


def _rate(listed: Any, prompt: int) -> float | None:
    """Past a tier's start, the whole request pays that tier's rate."""
    if listed is None:
        return None
    if not hasattr(listed, "tiers"):
        return float(listed)
    return float(next((tier.price for tier in reversed(listed.tiers) if prompt > tier.start), listed.base))


@functools.cache
def _find(model: str) -> "ModelInfo | None":
    # Tens of megabytes, which a supervisor with no usage to price never pays.
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model).model
    except LookupError:
        return None
