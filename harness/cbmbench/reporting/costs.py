"""A run's costs: by step, paid against saved, and one-time against recurring."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import floor
from pathlib import Path

from cbmbench.llm.prices import Price
from cbmbench.runs.record import METHOD_PHASES, RESULT_FILE, Usage
from cbmbench.runs.results import CELLS_FOLDER, StoredCell, read_cells, total
from cbmbench.store.ledger import Booking, Ledger

BASELINE = "llm-icl"


@dataclass(frozen=True)
class StepCost:
    """`variant`, `dataset` and `seed` are None for a cell that was interrupted before it stored a result."""

    cell: str
    variant: str | None
    dataset: str | None
    seed: int | None
    phase: str
    step: str
    model: str
    calls: int
    judgements: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    paid_usd: float | None
    saved_usd: float | None
    unconfirmed_usd: float | None


@dataclass(frozen=True)
class Outlook:
    variant: str
    dataset: str
    seed: int
    one_time_usd: float | None
    per_text_usd: float | None
    overtakes_llm_icl_at: int | None


@dataclass(frozen=True)
class Costs:
    steps: list[StepCost]
    outlooks: list[Outlook]
    prices: dict[str, Price | None]
    priced_as: str | None

    def totals(self, judge: bool) -> dict[str, float | None]:
        steps = [step for step in self.steps if (step.phase not in METHOD_PHASES) == judge]
        amounts = ("cost_usd", "paid_usd", "saved_usd", "unconfirmed_usd")
        return {name: total(getattr(step, name) for step in steps) for name in amounts}

    def as_record(self) -> dict[str, object]:
        return asdict(self) | {"totals": {"methods": self.totals(judge=False), "judge": self.totals(judge=True)}}


def run_costs(run: Path, price_as: tuple[str, Price] | None = None) -> Costs:
    """With `price_as`, every model's tokens are priced as that one's; what was paid stays as it was."""
    bookings = Ledger(run).bookings()
    # An interrupted run has a bill before it has a result.
    no_results = bookings and not any((run / CELLS_FOLDER).glob(f"*/{RESULT_FILE}"))
    cells = [] if no_results else read_cells(run)
    steps = [step for cell in cells for step in _steps(cell.folder.name, cell, cell.bookings, price_as)]
    for name in sorted({booking.cell for booking in bookings} - {cell.folder.name for cell in cells}):
        steps += _steps(name, None, [booking for booking in bookings if booking.cell == name], price_as)
    prices = {name: price for cell in cells for name, price in cell.result.prices.items()}
    finished = [cell for cell in cells if cell.result.status == "ok"]
    outlooks = [_outlook(cell, finished, steps) for cell in finished]
    return Costs(steps, outlooks, dict([price_as]) if price_as else prices, price_as[0] if price_as else None)


def break_even(own: tuple[float, float], baseline: tuple[float, float]) -> int | None:
    """From how many texts on `own` stays cheaper, each being (one-time, per text); None if it never does."""
    if own[1] >= baseline[1]:
        return None
    return max(floor((own[0] - baseline[0]) / (baseline[1] - own[1])) + 1, 1)


def _steps(
    name: str, cell: StoredCell | None, bookings: Sequence[Booking], price_as: tuple[str, Price] | None
) -> list[StepCost]:
    result = cell.result if cell else None
    needed = {(usage.phase, usage.step, usage.model): usage for usage in (result.usage if result else [])}
    booked: dict[tuple[str, str, str], list[Booking]] = {place: [] for place in needed}
    for booking in bookings:
        booked.setdefault((booking.phase, booking.step, booking.model), []).append(booking)
    steps = []
    for (phase, step, model), own in booked.items():
        usage = needed.get((phase, step, model)) or Usage(phase=phase, step=step, model=model)
        price = price_as[1] if price_as else result.prices.get(model) if result else None
        confirmed = [booking for booking in own if booking.status == "confirmed"]
        # In tokens at list price, so that a provider's discount does not pass for a saving of the cache.
        bought = sum(b.input_tokens for b in confirmed), sum(b.output_tokens for b in confirmed)
        cost = price.of(usage.input_tokens, usage.output_tokens) if price else None if usage.input_tokens else 0.0
        steps.append(
            StepCost(
                cell=name,
                variant=result.variant if result else None,
                dataset=result.dataset if result else None,
                seed=result.seed if result else None,
                **usage.model_dump(exclude={"cached_calls"}),
                cost_usd=cost,
                paid_usd=total(booking.usd for booking in own),
                saved_usd=max(cost - price.of(*bought), 0.0) if price and cost else cost,
                unconfirmed_usd=total(booking.usd for booking in own if booking.status == "unconfirmed"),
            )
        )
    return steps


def _outlook(cell: StoredCell, others: Sequence[StoredCell], steps: Sequence[StepCost]) -> Outlook:
    def rates(of: StoredCell) -> tuple[float | None, float | None]:
        fit, predict = (
            total(step.cost_usd for step in steps if (step.cell, step.phase) == (of.folder.name, phase))
            for phase in METHOD_PHASES
        )
        return fit, None if predict is None else predict / of.result.n_test

    def same_rows(other: StoredCell) -> bool:
        return all(getattr(other.result, name) == getattr(cell.result, name) for name in ("dataset", "shots", "seed"))

    baseline = next((other for other in others if other.result.method == BASELINE and same_rows(other)), None)
    fit, per_text = rates(cell)
    baseline_fit, baseline_per_text = rates(baseline) if baseline else (None, None)
    overtakes = None
    if fit is not None and per_text is not None and baseline_fit is not None and baseline_per_text is not None:
        overtakes = break_even((fit, per_text), (baseline_fit, baseline_per_text))
    return Outlook(cell.result.variant, cell.result.dataset, cell.result.seed, fit, per_text, overtakes)
