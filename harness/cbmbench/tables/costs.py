"""A run's costs: by step, paid against saved, and one-time against recurring."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from math import floor
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from cbmbench.accounting.ledger import Ledger, LedgerEntry
from cbmbench.accounting.prices import Price
from cbmbench.formats import NOT_APPLICABLE, Table, as_json, dollars
from cbmbench.metrics.registry import METRICS, NEEDS
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import METHOD_PHASES, StepUsage, result_files, total

AMOUNTS = ("cost_usd", "paid_usd", "saved_usd", "unconfirmed_usd")
STEP = ["cell", "phase", "step", "model"]

Record = dict[str, Any]


@dataclass(frozen=True)
class Costs:
    """`steps` and `outlooks` are the objects of `cost --format json`. `baseline` is the method to break even with."""

    steps: list[Record]
    outlooks: list[Record]
    prices: dict[str, Price | None]
    priced_as: str | None
    baseline: str
    priced_role: str | None

    def totals(self, judge: bool) -> dict[str, float | None]:
        steps = [step for step in self.steps if (step["phase"] not in METHOD_PHASES) == judge]
        return {name: total(step[name] for step in steps) for name in AMOUNTS}

    def as_record(self) -> Record:
        return asdict(self) | {"totals": {"methods": self.totals(judge=False), "judge": self.totals(judge=True)}}


def run_costs(run: Path, baseline: str, price_as: tuple[str, Price] | None = None, role: str | None = None) -> Costs:
    """With `price_as`, the tokens of one `role` or of all are priced as that model's; what was paid stays as it was."""
    entries = Ledger(unpacked(run)).entries()
    # An interrupted run has a bill before it has a result.
    no_results = entries and not result_files(unpacked(run))
    cells = {cell.folder.name: cell for cell in ([] if no_results else read_cells(run))}
    in_role = {(name, model.name) for name, cell in cells.items() if (model := cell.result.models.get(role or ""))}
    steps = [
        _step(row, cells.get(row["cell"]), price_as if not role or (row["cell"], row["model"]) in in_role else None)
        for row in _needed_and_paid(cells, entries)
    ]
    finished = [cell for cell in cells.values() if cell.result.status == "ok"]
    outlooks = [_outlook(cell, finished, steps, baseline) for cell in finished]
    prices = {name: price for cell in cells.values() for name, price in cell.result.prices.items()}
    if price_as:
        prices = (prices if role else {}) | dict([price_as])
    return Costs(steps, outlooks, prices, price_as and price_as[0], baseline, role)


def break_even(method: tuple[float, float], baseline: tuple[float, float]) -> int | None:
    """From how many texts on `method` stays cheaper, each being (one-time, per text); None if it never does."""
    if method[1] >= baseline[1]:
        return None
    return max(floor((method[0] - baseline[0]) / (baseline[1] - method[1])) + 1, 1)


def _needed_and_paid(cells: Mapping[str, StoredCell], entries: Sequence[LedgerEntry]) -> list[Record]:
    """Each step's usage from the results, joined with its sums from the ledger."""
    usage = [{"cell": name} | step.model_dump() for name, cell in cells.items() for step in cell.result.usage]
    needed = pd.DataFrame(usage, columns=["cell", *StepUsage.model_fields]).reset_index(names="place")
    ledger = pd.DataFrame(map(vars, entries), columns=[field.name for field in fields(LedgerEntry)])
    usd, is_confirmed = ledger["usd"].astype(float), ledger["status"] == "confirmed"
    sums = {
        "paid_usd": usd.fillna(0),
        "unconfirmed_usd": usd.fillna(0) * (ledger["status"] == "unconfirmed"),
        "unpriced": usd.isna(),
        "unconfirmed_unpriced": usd.isna() & (ledger["status"] == "unconfirmed"),
        "bought_input": ledger["input_tokens"] * is_confirmed,
        "bought_output": ledger["output_tokens"] * is_confirmed,
    }
    paid = ledger[STEP].assign(**sums).groupby(STEP, as_index=False).sum()
    joined = needed.astype(dict.fromkeys(STEP, str)).merge(paid.astype(dict.fromkeys(STEP, str)), how="outer", on=STEP)
    joined = joined.assign(is_interrupted=~joined["cell"].isin(cells)).sort_values(["is_interrupted", "cell", "place"])
    return joined.fillna(0).to_dict("records")


def _step(row: Record, cell: StoredCell | None, price_as: tuple[str, Price] | None) -> Record:
    """Without a `cell`, it was interrupted before it stored a result."""
    price = price_as[1] if price_as else cell.result.prices.get(row["model"]) if cell else None
    cost = price.of(row["input_tokens"], row["output_tokens"]) if price else None if row["input_tokens"] else 0.0
    return {
        "cell": row["cell"],
        **{name: getattr(cell.result, name) if cell else None for name in ("variant", "dataset", "seed")},
        **{name: row[name] for name in STEP},
        **{name: int(row[name]) for name in NEEDS},
        "cost_usd": cost,
        "paid_usd": None if row["unpriced"] else row["paid_usd"],
        # In tokens at list price, so that a provider's discount does not pass for a saving of the cache.
        "saved_usd": max(cost - price.of(row["bought_input"], row["bought_output"]), 0.0) if price and cost else cost,
        "unconfirmed_usd": None if row["unconfirmed_unpriced"] else row["unconfirmed_usd"],
    }


def _outlook(cell: StoredCell, others: Sequence[StoredCell], steps: Sequence[Record], baseline: str) -> Record:
    def rates(of: StoredCell) -> tuple[Any, Any]:
        fit, predict = (
            total(step["cost_usd"] for step in steps if (step["cell"], step["phase"]) == (of.folder.name, phase))
            for phase in METHOD_PHASES
        )
        return fit, None if predict is None else predict / of.result.n_test

    def same_rows(other: StoredCell) -> bool:
        names = ("data_fingerprint", "shots", "seed")
        return all(getattr(other.result, name) == getattr(cell.result, name) for name in names)

    rival = next((other for other in others if other.result.method == baseline and same_rows(other)), None)
    unknown: tuple[Any, Any] = None, None
    ours, theirs = rates(cell), rates(rival) if rival else unknown
    return {
        **{name: getattr(cell.result, name) for name in ("variant", "dataset", "seed")},
        "one_time_usd": ours[0],
        "per_text_usd": ours[1],
        _break_even_key(baseline): None if None in (*ours, *theirs) else break_even(ours, theirs),
    }


def _break_even_key(baseline: str) -> str:
    return f"overtakes_{baseline.replace('-', '_')}_at"


def cost_report(costs: Costs, format: str) -> str:
    if format == "json":
        return as_json(costs.as_record())
    names = {
        "Data set": lambda row: row["dataset"] or NOT_APPLICABLE,
        "Method": lambda row: row["variant"] or f"{row['cell']} (interrupted)",
    }
    seed = {"Seed": lambda row: NOT_APPLICABLE if row["seed"] is None else str(row["seed"])}
    place = names | seed | {"Phase": itemgetter("phase"), "Step": itemgetter("step")}
    by_step = Table.of(costs.steps, place, metric_columns([*NEEDS, "cost_usd", "paid_usd"]))
    notes = price_notes(costs.prices)
    if costs.priced_as:
        notes.append(
            f"This is an estimate, which prices {f'the {costs.priced_role}' if costs.priced_role else 'this run'}'s "
            f"tokens as those of {costs.priced_as}. That model would count and answer differently, "
            "and would annotate many pairs in one call, with fewer tokens."
        )
    totals = Table(
        ["Total", "Cost without the cache", "Paid", "Saved by the cache", "Unconfirmed part of paid"],
        [[name, *map(dollars, costs.totals(judge).values())] for name, judge in (("Methods", False), ("Judge", True))],
        text_columns=1,
        notes=notes,
    )
    key = _break_even_key(costs.baseline)
    rates = {
        "One-time": lambda row: dollars(row["one_time_usd"]),
        "Per 1,000 texts": lambda row: dollars(row["per_text_usd"] and row["per_text_usd"] * 1000),
        f"Cheaper than {costs.baseline} from": lambda row: f"{row[key]:,} texts" if row[key] else NOT_APPLICABLE,
    }
    note = f"The last column needs a priced {costs.baseline} cell with the same data, shots and seed."
    outlook = Table.of(costs.outlooks, names, seed | rates, [note])
    return "\n\n".join(table.markdown() for table in (by_step, totals, outlook) if table.rows)


def metric_columns(keys: Sequence[str]) -> dict[str, Callable[[Record], str]]:
    return {METRICS[key].title: partial(lambda key, row: METRICS[key].show(row[key]), key) for key in keys}


def price_notes(prices: Mapping[str, Price | None]) -> list[str]:
    return [
        f"{name} costs ${price.input:g} in and ${price.output:g} out per million tokens ({price.source})."
        if price
        else f"The price of {name} is unknown. Give the run --price {name}=IN,OUT."
        for name, price in prices.items()
    ]
