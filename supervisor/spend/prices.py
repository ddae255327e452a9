"""What tokens cost: the configuration's price for the model, or else that of genai-prices."""

import calendar
import contextlib
import functools
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.schema import NANO

Tiers = list[tuple[int, float]]
"""Dollars per million tokens for a prompt above each size, largest first. Empty where no price is listed."""
Schedule = list[tuple[int, list[list[Tiers]]]]
"""From each date on, newest first: for each slot of a day, the rates for each kind of token."""

_DAY = 86_400
_SLOT = 1800
"""Off-peak prices begin and end on the half hour."""
FAST = ":fast"
"""Ends a model's name when it ran in its dearer fast mode."""
FLEX = ":flex"
"""Likewise for OpenAI's cheaper, slower service tier."""
_VARIANTS = {FAST: {"speed": "fast", "service_tier": "priority"}, FLEX: {"service_tier": "flex"}}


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


def has_price(model: str, prices: Mapping[str, Price]) -> bool:
    return model in prices or bool(_listed(model))


def load_price(model: str) -> None:
    """The slow part of `cost`, which a thread can do ahead of it."""
    _listed(model)


def _list_price(model: str, time: float, prompt: int) -> Price | None:
    if not (slots := next((slots for since, slots in _listed(model) if time >= since), None)):
        return None
    # Past a tier's start, the whole request pays that tier's rate.
    rates = (
        next((rate for start, rate in tiers if prompt > start), None) for tiers in slots[int(time % _DAY // _SLOT)]
    )
    input_rate, output_rate, *cache_rates = rates
    return None if input_rate is None or output_rate is None else Price(input_rate, output_rate, *cache_rates)


@functools.cache
def _listed(model: str) -> Schedule:
    """Asked of another process, since the library would keep 19 MB in this one all night."""
    argv = [sys.executable, "-E", "-P", "-m", __name__]
    answer = subprocess.run(argv, input=json.dumps(model).encode(), stdout=subprocess.PIPE, check=True, cwd="/")
    schedule: Schedule = json.loads(answer.stdout)
    return schedule


def _look_up(model: str) -> Schedule:
    """The library's own sum does not split by kind of token."""
    suffix = next(filter(model.endswith, _VARIANTS), "")
    if not (known := _find(model.removesuffix(suffix))):
        return []
    variant = _VARIANTS.get(suffix)
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")

    def rates(time: int) -> list[Tiers]:
        listed = vars(known.get_prices(datetime.fromtimestamp(time, UTC), variant))
        return [_tiers(listed.get(name)) for name in names]

    conditional = [*(known.prices if isinstance(known.prices, list) else ()), *(known.price_variants or ())]
    dates = filter(None, (getattr(price.constraint, "start_date", None) for price in conditional))
    starts = sorted({0, *(calendar.timegm(date.timetuple()) for date in dates)}, reverse=True)
    return [(since, [rates(since + second) for second in range(0, _DAY, _SLOT)]) for since in starts]


def _find(name: str) -> Any:
    """The library tells a model's maker from its name, but not a reseller, whose price may be higher."""
    import genai_prices

    # Vertex's paths and Bedrock's ARNs end in the model's name.
    last = name.rpartition("/")[2]
    places = [(name, None), *[(name, "openrouter")] * ("/" in name), (last, None), *[(last, "aws")] * ("." in last)]
    for model, provider in places:
        with contextlib.suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider).model
    return None


def _tiers(listed: Any) -> Tiers:
    if listed is None:
        return []
    higher = [(tier.start, float(tier.price)) for tier in reversed(getattr(listed, "tiers", ()))]
    return [*higher, (-1, float(getattr(listed, "base", listed)))]


if __name__ == "__main__":
    print(json.dumps(_look_up(json.load(sys.stdin))))
