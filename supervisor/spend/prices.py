"""What tokens cost: the configuration's price for the model, or else that of genai-prices."""

import contextlib
import functools
import gc
import hashlib
import importlib.util
import json
import operator
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.schema import NANO
from devspace.supervisor.system.repo import file_stamp, runtime_dir

Rates = list[float]
"""Billionths of a dollar a token, for each of `schema.KINDS`."""
Tiers = list[tuple[int, Rates]]
"""The rates for a prompt above each size, largest first. Empty where no price is listed."""
Schedule = list[tuple[int, list[Tiers]]]
"""From each date on, newest first: the tiers in each slot of a day."""

_DAY = 86_400
_SLOT = 1800
"""Off-peak prices begin and end on the half hour."""
FAST = ":fast"
"""Ends a model's name when it ran in its dearer fast mode."""
FLEX = ":flex"
"""Likewise for OpenAI's cheaper, slower service tier."""
_VARIANTS = {FAST: {"speed": "fast", "service_tier": "priority"}, FLEX: {"service_tier": "flex"}}
_looking_up: dict[str, threading.Lock] = {}


def cost(model: str, time: float, tokens: Sequence[int], prices: Mapping[str, Price]) -> list[int] | None:
    """One request's cost for each of `schema.KINDS`, in billionths of a dollar. None for an unknown model."""
    if price := prices.get(model):
        rates = _rates(*msgspec.structs.astuple(price))
    elif not (rates := _list_rates(model, time, prompt=sum(tokens) - tokens[1])):
        return None
    return [*map(round, map(operator.mul, tokens, rates))]


def has_price(model: str, prices: Mapping[str, Price]) -> bool:
    return model in prices or bool(_listed(model))


def load_price(model: str) -> None:
    """The slow part of `cost`, which a thread can do ahead of it."""
    _listed(model)


def kept_file(model: str) -> Path:
    """Where the model's list price is kept. The name changes with the price list, and with this module."""
    library = importlib.util.find_spec("genai_prices")
    sources = [file_stamp(Path(file)) for file in (__file__, (library and library.origin) or "")]
    return runtime_dir() / f"{hashlib.sha256(json.dumps([model, sources]).encode()).hexdigest()[:24]}.price"


def _rates(
    input: float, output: float, cache_read: float | None, cache_write: float | None, cache_write_1h: float | None
) -> Rates:
    """From dollars per million tokens."""
    read = input if cache_read is None else cache_read
    write = input if cache_write is None else cache_write
    write_1h = write if cache_write_1h is None else cache_write_1h
    return [rate * (NANO / 1_000_000) for rate in (input, output, read, write, write_1h)]


def _list_rates(model: str, time: float, prompt: int) -> Rates:
    """Empty where no price is listed."""
    for since, slots in _listed(model):
        if time >= since:
            # Past a tier's start, the whole request pays that tier's rate.
            for start, rates in slots[int(time) % _DAY // _SLOT]:
                if prompt > start:
                    return rates
            break
    return []


@functools.cache
def _listed(model: str) -> Schedule:
    """Asked of another process, since the library would keep 19 MB in this one all night. That takes 0.25 s, so the
    answer is kept for the next supervisor or job."""
    file = kept_file(model)
    # Workers that start together would each start such a process.
    with _looking_up.setdefault(model, threading.Lock()):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(file.read_bytes(), type=Schedule)
        argv, question = [sys.executable, "-E", "-P", "-m", __name__], json.dumps(model).encode()
        answer = subprocess.run(argv, input=question, stdout=subprocess.PIPE, check=True, cwd="/").stdout
        with contextlib.suppress(OSError):
            file.write_bytes(answer)  # Half of it does not decode, and so is asked for again.
    return msgspec.json.decode(answer, type=Schedule)


def _look_up(model: str) -> Schedule:
    """The library's own sum does not split by kind of token."""
    suffix = next(filter(model.endswith, _VARIANTS), "")
    if not (known := _find(model.removesuffix(suffix))):
        return []
    variant = _VARIANTS.get(suffix)
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")

    def tiers(time: int) -> Tiers:
        listed = vars(known.get_prices(datetime.fromtimestamp(time, UTC), variant))
        return _tiers([listed.get(name) for name in names])

    conditional = [*(known.prices if isinstance(known.prices, list) else ()), *(known.price_variants or ())]
    dates = filter(None, (getattr(price.constraint, "start_date", None) for price in conditional))
    starts = sorted(
        {0, *(int(datetime.combine(date, datetime.min.time(), UTC).timestamp()) for date in dates)}, reverse=True
    )
    return [(since, [tiers(since + second) for second in range(0, _DAY, _SLOT)]) for since in starts]


def _find(name: str) -> Any:
    """The library tells a model's maker from its name, but not a reseller, whose price may be higher."""
    import genai_prices

    # Vertex's paths and Bedrock's ARNs end in the model's name.
    (seller, _, rest), last = name.partition("/"), name.rpartition("/")[2]
    sold = [(name, "openrouter"), (rest, seller)] if rest else []
    sample = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    for places in ([(name, None)], sold, [(last, None)], [(last, "aws")] * ("." in last)):
        found = []
        for model, provider in places:
            with contextlib.suppress(LookupError):
                found.append(genai_prices.calc_price(sample, model, provider_id=provider))
        if found:
            # `maker/model` may be sold by OpenRouter or by its maker. The dearer keeps a cap safe.
            return max(found, key=lambda price: price.total_price).model
    return None


def _tiers(prices: list[Any]) -> Tiers:
    """From the library's price for each kind of token: None, a number, or a base with tiers of its own."""
    if None in prices[:2]:
        return []
    starts = sorted({-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}, reverse=True)
    return [(start, _rates(*(_rate_above(start, price) for price in prices))) for start in starts]


def _rate_above(start: int, price: Any) -> Any:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return None if price is None else float(reached[-1] if reached else getattr(price, "base", price))


if __name__ == "__main__":
    gc.disable()  # The price list is thousands of objects, and no garbage.
    print(json.dumps(_look_up(json.load(sys.stdin))), flush=True)
    os._exit(0)  # Nor is it worth taking apart.
