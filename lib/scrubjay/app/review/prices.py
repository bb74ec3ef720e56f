"""What a model's tokens cost, by the price list that the package genai-prices carries. No I/O.

Only tokens are stored, and they are priced when they are shown. So no turn loads the list, and a newer list
also prices the days before it was installed. A day's calls are summed, which leaves out the prices that
depend on one call: a surcharge for a very long prompt, and a discount at night.
"""

from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices import Usage, calc_price
from genai_prices.types import TieredPrices

from scrubjay.models.usage import Tokens

_ANY_SERVER = ("-compatible", "-proxy", "lmstudio_openai")
"""A provider whose name ends so is whatever server the operator chose, which has prices of its own."""


def dollars_for(tokens: Tokens, model: str, date: str) -> float | None:
    """Price a day's tokens of a model, named as PROVIDER/NAME. Returns None if the list lacks the model."""
    if not (rates := _rates(model, date)):
        return None
    fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    counts = fresh, tokens.cache_read, tokens.cache_write, tokens.output
    return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6


@lru_cache(4096)
def _rates(model: str, date: str) -> tuple[float, ...] | None:
    """Return the dollars for a million tokens of input, cache reads, cache writes and output."""
    provider, _, name = model.partition("/")
    if not name or provider.endswith(_ANY_SERVER):
        return None
    noon = datetime.fromisoformat(f"{date}T12:00Z")
    try:
        price = calc_price(Usage(), name, provider_id=provider, genai_request_timestamp=noon).model_price
    except LookupError:
        return None
    fresh = _rate(price.input_mtok, 0)
    cached = _rate(price.cache_read_mtok, fresh), _rate(price.cache_write_mtok, fresh)
    return fresh, *cached, _rate(price.output_mtok, 0)


def _rate(price: Decimal | TieredPrices | None, if_unlisted: float) -> float:
    if price is None:
        return if_unlisted
    return float(price.base if isinstance(price, TieredPrices) else price)
