"""A run's costs: by step, paid against saved, and one-time against recurring."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import floor
from pathlib import Path
from typing import TYPE_CHECKING

from cbmbench.accounting.ledger import Ledger, LedgerEntry
from cbmbench.accounting.prices import Price
from cbmbench.results import CELLS_FOLDER, METHOD_PHASES, RESULT_FILE, StepUsage, StoredCell, read_cells, total
from cbmbench.tables.formats import NOT_APPLICABLE, Table, as_json, check_format, dollars

BASELINE = "llm-icl"

if TYPE_CHECKING:
    pass

COUNTS = {
    "calls": "Calls",
    "judgements": "Judgements",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
}
COST_FORMATS = ("markdown", "json")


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
    ledger_entries = Ledger(run).entries()
    # An interrupted run has a bill before it has a result.
    no_results = ledger_entries and not any((run / CELLS_FOLDER).glob(f"*/{RESULT_FILE}"))
    cells = [] if no_results else read_cells(run)
    steps = [step for cell in cells for step in _steps(cell.folder.name, cell, cell.ledger_entries, price_as)]
    for name in sorted({entry.cell for entry in ledger_entries} - {cell.folder.name for cell in cells}):
        steps += _steps(name, None, [entry for entry in ledger_entries if entry.cell == name], price_as)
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
    name: str, cell: StoredCell | None, ledger_entries: Sequence[LedgerEntry], price_as: tuple[str, Price] | None
) -> list[StepCost]:
    result = cell.result if cell else None
    needed = {(usage.phase, usage.step, usage.model): usage for usage in (result.usage if result else [])}
    booked: dict[tuple[str, str, str], list[LedgerEntry]] = {place: [] for place in needed}
    for entry in ledger_entries:
        booked.setdefault((entry.phase, entry.step, entry.model), []).append(entry)
    steps = []
    for (phase, step, model), own in booked.items():
        usage = needed.get((phase, step, model)) or StepUsage(phase=phase, step=step, model=model)
        price = price_as[1] if price_as else result.prices.get(model) if result else None
        confirmed = [entry for entry in own if entry.status == "confirmed"]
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
                paid_usd=total(entry.usd for entry in own),
                saved_usd=max(cost - price.of(*bought), 0.0) if price and cost else cost,
                unconfirmed_usd=total(entry.usd for entry in own if entry.status == "unconfirmed"),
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


def cost_report(costs: Costs, format: str) -> str:
    check_format(format, COST_FORMATS)
    if format == "json":
        return as_json(costs.as_record())
    by_step = Table(
        ["Data set", "Method", "Seed", "Phase", "Step", *COUNTS.values(), "Cost", "Paid"],
        [
            [step.dataset or NOT_APPLICABLE, step.variant or f"{step.cell} (interrupted)"]
            + [NOT_APPLICABLE if step.seed is None else str(step.seed), step.phase, step.step]
            + [f"{getattr(step, name):,}" for name in COUNTS]
            + [dollars(step.cost_usd), dollars(step.paid_usd)]
            for step in costs.steps
        ],
        text_columns=5,
    )
    totals = Table(
        ["Total", "Cost from cold", "Paid", "Saved by the cache", "Unconfirmed, within paid"],
        [[name, *map(dollars, costs.totals(judge).values())] for name, judge in (("Methods", False), ("Judge", True))],
        text_columns=1,
        notes=price_notes(costs.prices) + _estimate_note(costs),
    )
    outlook = Table(
        ["Data set", "Method", "Seed", "One-time", "Per 1,000 texts", f"Cheaper than {BASELINE} from"],
        [
            [row.dataset, row.variant, str(row.seed), dollars(row.one_time_usd)]
            + [dollars(row.per_text_usd and row.per_text_usd * 1000)]
            + [f"{row.overtakes_llm_icl_at:,} texts" if row.overtakes_llm_icl_at else NOT_APPLICABLE]
            for row in costs.outlooks
        ],
        text_columns=2,
        notes=[f"The last column needs a priced {BASELINE} cell with the same data set, shots and seed."],
    )
    return "\n\n".join(table.markdown() for table in (by_step, totals, outlook) if table.rows)


def price_notes(prices: dict[str, Price | None]) -> list[str]:
    return [
        f"{name}: ${price.input:g} in and ${price.output:g} out, a million tokens ({price.source})."
        if price
        else f"{name}: price unknown; give the run --price {name}=IN,OUT."
        for name, price in prices.items()
    ]


def _estimate_note(costs: Costs) -> list[str]:
    if costs.priced_as is None:
        return []
    return [
        f"An estimate: this run's own tokens at the price of {costs.priced_as}. That model would count, answer "
        "and accept differently, and would annotate many pairs in one call, with fewer tokens."
    ]
