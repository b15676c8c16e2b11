"""What a cell typically needs: the share of its upper bound that each step took in the project's stored runs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.api.llm import Work
from cbmbench.files import read_json

# By step: the shares of the `amount` of calls or judgements, and of the `input` and `output` tokens.
Shares = Mapping[str, Mapping[str, float]]

SHARES_FILE = Path(__file__).with_name("typical.json")
REAL_SHARE_OF_TOKENS = 0.7  # of `most_tokens`
# A local LLM reads a later round's request from its hints on, and writes a token in the time of reading several.
TOKENS_FROM_THE_HINTS, READ_FOR_ONE_WRITTEN = 80, 7
ENCODER_EFFICIENCY = 0.5  # against a language model, whose layers are wider
SECONDS_A_HOSTED_CALL = 3


@dataclass(frozen=True)
class Typical:
    """One step's use of one model. `tokens_read` is what a local model would read in that time."""

    model: str
    input_tokens: float
    output_tokens: float
    tokens_read: float
    calls: float


def step_shares(method: str) -> Shares:
    return _stored()["steps"].get(method, {})


def typical_concepts(method: str, least: int, most: int) -> int | None:
    share = 1 if least == most else _stored()["concepts"].get(method)
    return None if share is None else max(round(share * most), least)


def whole_use(works: Sequence[Work]) -> list[Typical] | None:
    """For work whose amount is already the typical one."""
    whole = {"amount": 1, "input": REAL_SHARE_OF_TOKENS, "output": 1}
    return typical_use(works, {work.step: whole for work in works})


def by_step(works: Iterable[Work]) -> dict[tuple[str, str], Work]:
    steps: dict[tuple[str, str], list[Work]] = {}
    for work in works:
        steps.setdefault((work.step, work.model), []).append(work)
    return {key: _total(alike) for key, alike in steps.items()}


def most_amount(work: Work) -> int:
    return work.judgements[1] or work.calls[1]


def typical_use(works: Iterable[Work], shares: Shares) -> list[Typical] | None:
    """None if a step is in no stored run."""
    steps = [work for work in by_step(works).values() if most_amount(work)]
    if any(work.step not in shares for work in steps):
        return None
    return [_typical(work, shares[work.step]) for work in steps]


def typical_dollars(use: Sequence[Typical], prices: Mapping[str, Price | None]) -> float | None:
    priced = [(price, step) for step in use if (price := prices[step.model])]
    amounts = (price.of(round(step.input_tokens), round(step.output_tokens)) for price, step in priced)
    return sum(amounts) if len(priced) == len(use) else None


def local_minutes(use: Sequence[Typical], models: Iterable[ModelIdentity], device: str) -> float:
    seconds = 0.0
    for model in {model.name: model for model in models if model.is_local}.values():
        from cbmbench.models.local.demands import seconds_to_read

        tokens = sum(step.tokens_read for step in use if step.model == model.name)
        seconds += seconds_to_read(tokens, model.model, model.revision, str(model.precision), device)
    return seconds / 60


def encoder_minutes(encoder: ModelIdentity, tokens: float, precision: str, device: str) -> float:
    """For an embedder or a backbone to read so many tokens."""
    from cbmbench.models.local.demands import seconds_to_read

    with suppress(OSError, ValueError):  # an embedder that is no transformer takes no time to speak of
        return seconds_to_read(tokens, encoder.model, encoder.revision, precision, device) / ENCODER_EFFICIENCY / 60
    return 0.0


@cache
def _stored() -> dict[str, Any]:
    return read_json(SHARES_FILE)


def _total(works: Sequence[Work]) -> Work:
    ranges: Any = {
        name: (sum(getattr(work, name)[0] for work in works), sum(getattr(work, name)[1] for work in works))
        for name in ("calls", "judgements", "input_tokens", "output_tokens")
    }
    unshared = sum(work.unshared_tokens for work in works if work.calls[1])
    thinking = sum(work.thinking_tokens for work in works)
    return replace(works[0], unshared_tokens=unshared, thinking_tokens=thinking, keys=(), **ranges)


def _typical(work: Work, share: Mapping[str, float]) -> Typical:
    if work.calls[1] and work.judgements[1]:  # a hosted annotator's tables, whose tokens are not those of local pairs
        share = dict.fromkeys(share, share["amount"] * REAL_SHARE_OF_TOKENS)
    read = tokens_in = max(share["input"] * work.input_tokens[1], work.input_tokens[0])
    tokens_out = max(share["output"] * (work.output_tokens[1] - work.thinking_tokens), work.output_tokens[0])
    if work.calls[1]:
        rounds = share["amount"] * work.calls[1] * (work.calls[0] < work.calls[1])
        read = min(read, REAL_SHARE_OF_TOKENS * work.unshared_tokens + rounds * TOKENS_FROM_THE_HINTS)
        read += READ_FOR_ONE_WRITTEN * tokens_out
    return Typical(work.model, tokens_in, tokens_out, read, max(share["amount"] * work.calls[1], work.calls[0]))
