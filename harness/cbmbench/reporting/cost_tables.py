"""Print a run's costs, and a dry run's forecast."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cbmbench.llm.prices import Price
from cbmbench.reporting.costs import BASELINE, Costs
from cbmbench.reporting.formats import NOT_APPLICABLE, Table, as_json, check_format, dollars

if TYPE_CHECKING:
    from cbmbench.runs.forecast import Forecast

COUNTS = {
    "calls": "Calls",
    "judgements": "Judgements",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
}
SETTINGS = {"shots": "Shots", "llm": "LLM", "embedder": "Embedder"}
COST_FORMATS = ("markdown", "json")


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
        notes=_price_notes(costs.prices) + _estimate_note(costs),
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


def forecast_report(forecasts: Sequence["Forecast"], format: str) -> str:
    check_format(format, COST_FORMATS)
    records = [_forecast_record(forecast) for forecast in forecasts]
    if format == "json":
        return as_json(records)
    varying = [name for name in SETTINGS if len({record[name] for record in records}) > 1]
    rows = [
        [*(str(r[name]) for name in ("dataset", "variant", *varying, "seed", "part")), *_ranges([r])] for r in records
    ]
    for part in dict.fromkeys(record["part"] for record in records):
        totals = _ranges([record for record in records if record["part"] == part])
        rows.append(["Total", "", *("" for _ in varying), "", part, *totals])
    notes = [
        "From cold: cached answers make a run cheaper, and retries of unusable answers dearer.",
        *_price_notes({name: price for forecast in forecasts for name, price in forecast.prices.items()}),
    ]
    named = ["Data set", "Method", *(SETTINGS[name] for name in varying), "Seed", "Part"]
    return Table([*named, *COUNTS.values(), "Cost"], rows, len(named), notes).markdown()


def _forecast_record(forecast: "Forecast") -> dict[str, Any]:
    cell, works = forecast.cell, forecast.works
    record: dict[str, Any] = {"method": cell.variant.method, "variant": cell.variant.name}
    record |= {"dataset": cell.dataset.name, "seed": cell.seed, "part": forecast.part}
    record |= cell.settings.model_dump(include=set(SETTINGS))
    record |= dict.fromkeys([*COUNTS, "cost_usd"])
    if works is not None:
        record |= {name: [sum(getattr(work, name)[end] for work in works) for end in (0, 1)] for name in COUNTS}
        priced = [(price, work) for work in works if (price := forecast.prices[work.model])]
        if len(priced) == len(works):
            record["cost_usd"] = [
                sum(price.of(work.input_tokens[end], work.output_tokens[end]) for price, work in priced)
                for end in (0, 1)
            ]
    return record


def _ranges(records: Sequence[dict[str, Any]]) -> list[str]:
    texts = []
    for name in [*COUNTS, "cost_usd"]:
        known = [record[name] for record in records if record[name] is not None]
        show = dollars if name == "cost_usd" else "{:,}".format
        amount = " to ".join(dict.fromkeys(show(sum(ends[end] for ends in known)) for end in (0, 1)))
        texts.append(amount + " + unknown" * (len(known) < len(records)) if known else "unknown")
    return texts


def _price_notes(prices: dict[str, Price | None]) -> list[str]:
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
