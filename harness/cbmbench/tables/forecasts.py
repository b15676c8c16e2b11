"""The table of a dry run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.api.llm import Work
from cbmbench.formats import Columns, Table, as_json, dollars
from cbmbench.inference.predict import Survey
from cbmbench.metrics.registry import METRICS, NEEDS
from cbmbench.models.backend import THINKING_ROOMS
from cbmbench.runner.estimate import Forecast
from cbmbench.runner.typical import (
    SECONDS_A_HOSTED_CALL,
    Typical,
    local_minutes,
    typical_dollars,
)
from cbmbench.tables.costs import Record, price_notes

SETTINGS = {"shots": "Shots", "llm": "LLM", "embedder": "Embedder"}


def forecast_report(forecasts: Sequence[Forecast], format: str, left_out: Mapping[str, int] | None = None) -> str:
    """`left_out` counts the figures that cannot be run, by the reason."""
    records = [_forecast_record(forecast) for forecast in forecasts]
    if format == "json":
        return as_json(records)
    varying = [name for name in SETTINGS if len({record[name] for record in records}) > 1]
    # A row is a list of records: one, or all that a total covers.
    parts = dict.fromkeys(record["part"] for record in records)
    gaps = [f"{count:,} figures are not run: {reason}" for reason, count in (left_out or {}).items()]
    gaps += [f"{record['variant']} gives no estimate." for record in records if record["calls"] is None]
    gaps += [f"{name} has no price." for forecast in forecasts for name, price in forecast.prices.items() if not price]
    mark = " (incomplete)" if gaps else ""
    totals = [[record | {"total": f"Total{mark}"} for record in records if record["part"] == part] for part in parts]
    totals.append([record | record["to_pay"] | {"total": f"Still to pay{mark}", "part": "all"} for record in records])

    def name(key: str, of_total: str | None = "") -> Callable[[Sequence[Record]], str]:
        return lambda row: of_total if "total" in row[0] and of_total is not None else str(row[0][key])

    left = {
        "Data set": lambda row: row[0].get("total", row[0]["dataset"]),
        "Method": name("variant"),
        **{SETTINGS[key]: name(key) for key in varying},
    }
    typical: Columns[Sequence[Record]] = {
        "Typical cost": partial(_total_text, "typical_cost_usd", lambda known: dollars(sum(known))),
        "Minutes": partial(_total_text, "minutes", lambda known: f"{ceil(sum(known)):,}"),
    }
    notes = [
        *(f"Incomplete: {gap}" for gap in dict.fromkeys(gaps)),
        "Each row and total assumes an empty cache. 'Still to pay' leaves out what this cache holds, and counts work "
        "that cells share once. Retries make a run dearer.",
        "Typical figures follow the project's stored runs, and count no thinking. Minutes are those of local models on "
        f"this machine, training included, and {SECONDS_A_HOSTED_CALL} seconds for each hosted call in flight.",
        *_thinking_notes(forecasts),
        *price_notes({name: price for forecast in forecasts for name, price in forecast.prices.items()}),
    ]
    rows = [*([record] for record in records), *totals]
    return Table.of(
        rows, left | {"Seed": name("seed"), "Part": name("part", None)}, {**RANGES, **typical}, notes
    ).markdown()


def labelling_report(
    method: str, survey: Survey, works: Sequence[Work], prices: Mapping[str, Price | None], format: str
) -> str:
    record = {"rows": survey.rows, "texts": survey.rows - len(survey.without_text)} | work_record(works, prices)
    if format == "json":
        return as_json(record)
    assumption = "The estimate assumes an empty cache. Cached answers make it cheaper, and retries make it dearer."
    notes = [assumption, *price_notes(prices)] if works else [f"{method} calls no LLM to predict."]
    counts: Columns[Sequence[Record]] = {
        "Rows": lambda _: f"{survey.rows:,}",
        "Texts": lambda _: f"{record['texts']:,}",
    }
    return Table.of([[record]], {}, {**counts, **RANGES}, notes).markdown()


def _thinking_notes(forecasts: Sequence[Forecast]) -> list[str]:
    notes = []
    for name, tokens in {name: tokens for forecast in forecasts for name, tokens in forecast.thinking.items()}.items():
        calls = sum(work.calls[1] for forecast in forecasts for work in forecast.works or () if work.model == name)
        price = next((forecast.prices[name] for forecast in forecasts if name in forecast.prices), None)
        if calls and tokens:
            notes.append(f"The upper figures allow {name} {tokens:,} tokens of thinking a call.")
        elif calls:
            more = f", or {dollars(price.of(0, calls * THINKING_ROOMS[0]))} in all" if price else ""
            notes.append(
                f"{name} is not known to think. If it does, allow {THINKING_ROOMS[0]:,} more tokens a call{more}."
            )
    return notes


def _forecast_record(forecast: Forecast) -> Record:
    cell = forecast.cell
    record: Record = {"method": cell.variant.method, "variant": cell.variant.name}
    record |= {"dataset": cell.dataset.name, "seed": cell.seed, "part": forecast.part}
    record |= cell.settings.model_dump(include=set(SETTINGS))
    to_pay = _amounts(forecast, forecast.to_pay, forecast.typical_to_pay)
    return record | _amounts(forecast, forecast.works, forecast.typical) | {"to_pay": to_pay}


def _amounts(forecast: Forecast, works: Sequence[Work] | None, use: Sequence[Typical] | None) -> Record:
    record = work_record(works, forecast.prices) | dict.fromkeys(["typical_cost_usd", "local_minutes", "minutes"])
    if use is not None:
        settings = forecast.cell.settings
        record["typical_cost_usd"] = typical_dollars(use, forecast.prices)
        # A replay runs no model, and may not have its config.
        record["local_minutes"] = local = local_minutes(
            use, () if settings.replay else forecast.models, settings.device
        )
        hosted_calls = sum(step.calls for step in use if not step.model.startswith("local:"))
        waiting = hosted_calls * SECONDS_A_HOSTED_CALL / settings.concurrency / 60
        record["minutes"] = local + forecast.encoder_minutes + waiting
    return record


def work_record(works: Sequence[Work] | None, prices: Mapping[str, Price | None]) -> Record:
    """The least and the most of each count, and of the dollars."""
    record: Record = dict.fromkeys([*NEEDS, "cost_usd"])
    if works is not None:
        record |= {name: [sum(getattr(work, name)[end] for work in works) for end in (0, 1)] for name in NEEDS}
        priced = [(price, work) for work in works if (price := prices[work.model])]
        if len(priced) == len(works):
            record["cost_usd"] = [
                sum(price.of(work.input_tokens[end], work.output_tokens[end]) for price, work in priced)
                for end in (0, 1)
            ]
    return record


def _span(show: Callable[[Any], str], known: list[Any]) -> str:
    return " to ".join(dict.fromkeys(show(sum(ends[end] for ends in known)) for end in (0, 1)))


def _total_text(key: str, show: Callable[[list[Any]], str], records: Sequence[Record]) -> str:
    if not (known := [record[key] for record in records if record[key] is not None]):
        return "unknown"
    return show(known) if len(known) == len(records) else f"{show(known)} + unknown"


RANGES: Columns[Sequence[Record]] = {
    METRICS[key].title: partial(_total_text, key, partial(_span, METRICS[key].show)) for key in (*NEEDS, "cost_usd")
}
