"""Dollars for tokens: the user's price, else genai-prices, else unknown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from cbmbench import plugins
from cbmbench.api.llm import Completion, Provider
from cbmbench.errors import InputError, unambiguous, unknown_name

MILLION = 1_000_000
CACHE_WRITE_SURCHARGE, FLEX_SHARE = 0.25, 0.5  # as OpenAI bills them, for a price that the user gives


@dataclass(frozen=True)
class Price:
    """The list price in dollars a million tokens, without discounts for cached input or quiet hours."""

    input: float
    output: float
    source: str
    listed_as: tuple[str, str] | None = None  # provider and model in genai-prices

    @property
    def rates(self) -> tuple[float, float]:
        return self.input, self.output

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / MILLION

    def paid_for(self, completion: Completion) -> float:
        """What the provider bills at this moment. Reasoning tokens are already among the output tokens."""
        used, is_flex = (completion.input_tokens, completion.output_tokens), completion.service_tier == "flex"
        cached = min(completion.cached_input_tokens, completion.input_tokens)
        written = min(completion.cache_write_tokens, completion.input_tokens - cached)
        if self.listed_as is None:
            amount = self.of(*used) + self.of(written, 0) * CACHE_WRITE_SURCHARGE
            return amount * FLEX_SHARE if is_flex else amount
        return float(_calculate(self.listed_as, datetime.now(UTC), *used, cached, written, is_flex).total_price)

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """Also covers writing the prompt to the provider's cache, and the dearer tier for long prompts."""
        longest = Completion(text="", input_tokens=input_tokens, output_tokens=output_tokens)
        return max(
            self.of(input_tokens, output_tokens), self.paid_for(replace(longest, cache_write_tokens=input_tokens))
        )


FREE = Price(0.0, 0.0, "local")


def parse_prices(given: Sequence[str], hosted: Sequence[str]) -> dict[str, Price]:
    """Each is IN,OUT for the first hosted model, or PROVIDER:MODEL=IN,OUT."""
    prices = []
    for text in given:
        name, _, numbers = text.rpartition("=")
        try:
            dollars_in, dollars_out = map(float, numbers.split(","))
            if not (0 <= dollars_in < math.inf and 0 <= dollars_out < math.inf):
                raise ValueError
        except ValueError:
            raise InputError(
                f"--price takes IN,OUT in dollars a million tokens, such as 2.5,10; not '{text}'."
            ) from None
        if not hosted:
            raise InputError("--price is for hosted models. To price a local run, use 'cost RUN --price-as'.")
        if name and name not in hosted:
            raise unknown_name("model in --price", name, hosted)
        prices.append((name or hosted[0], Price(dollars_in, dollars_out, "--price")))
    return unambiguous(prices, "--price")


@cache
def find_price(name: str) -> Price | None:
    if (listed_as := _listing(name)) is None:
        return None
    from genai_prices import __version__

    now = datetime.now(UTC)
    # Quiet hours and weekends are discounts, so the list price is the dearest hour of the week.
    week = [_calculate(listed_as, now + timedelta(hours=hours), 1000, 1000) for hours in range(7 * 24)]
    peak = max(week, key=lambda calculation: calculation.total_price)
    source = f"genai-prices {__version__} on {now.date()}"
    return Price(float(peak.input_price * 1000), float(peak.output_price * 1000), source, listed_as)


def known_context_window(name: str) -> int | None:
    listed_as = _listing(name)
    return listed_as and _calculate(listed_as, datetime.now(UTC), 1, 1).model.context_window


def _listing(name: str) -> tuple[str, str] | None:
    provider, _, model = name.partition(":")
    # Without a provider, genai-prices guesses, and would price a self-hosted model as its maker's API.
    price_id = plugins.load_class("LLM provider", provider, Provider).price_id
    try:
        return (price_id, model) if price_id and _calculate((price_id, model), datetime.now(UTC), 1, 1) else None
    except LookupError:
        return None


def _calculate(
    listed_as: tuple[str, str],
    when: datetime,
    tokens_in: int,
    tokens_out: int,
    cached: int = 0,
    written: int = 0,
    is_flex: bool = False,
) -> Any:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens_in, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=tokens_out
    )
    tier: Any = {"service_tier": "flex"} if is_flex else None
    return calc_price(usage, listed_as[1], provider_id=listed_as[0], genai_request_timestamp=when, price_context=tier)


def stand_in_price(model: str | None, rates: str | None) -> tuple[str, Price] | None:
    """For `--price-as` and the `--price` beside it: a name and its price."""
    if not model and not rates:
        return None
    name = model or "the given price"
    if model and not rates and (model.startswith("local:") or ":" not in model):
        raise InputError(f"--price-as needs a hosted PROVIDER:MODEL, and {model} is none. Or give --price IN,OUT.")
    found = parse_prices([rates], [name])[name] if rates else find_price(name)
    if found is None:
        raise InputError(f"No price is known for {name}. Check its name, or add --price IN,OUT.")
    return name, found
