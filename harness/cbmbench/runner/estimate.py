"""What a run would ask of its models with an empty cache, worked out without a call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.concepts import Concept
from cbmbench.api.llm import Estimate, Work
from cbmbench.cache.store import Store
from cbmbench.metrics.concept_check import HIGHEST, MOST_TEXTS
from cbmbench.models.annotator import CONCEPTS_PER_CALL
from cbmbench.models.backend import THINKING_ROOMS, expected_thinking
from cbmbench.runner.concept_figures import CHECK_STEP, JUDGE_STEP, checked_rows, judged_rows
from cbmbench.runner.context import CellContext
from cbmbench.runner.models import LLM_ROLES, Models
from cbmbench.runner.plan import Cell, controls_of, plan
from cbmbench.runner.settings import Settings
from cbmbench.runner.typical import (
    Typical,
    local_minutes,
    step_shares,
    typical_concepts,
    typical_dollars,
    typical_use,
    whole_use,
)
from cbmbench.tables.costs import COST_FORMATS, COUNTS, price_notes
from cbmbench.tables.formats import Table, as_json, check_format, dollars

LONG_DESCRIPTION, TYPICAL_DESCRIPTION = "word " * 80, "word " * 25
SETTINGS = {"shots": "Shots", "llm": "LLM", "embedder": "Embedder"}


@dataclass(frozen=True)
class Forecast:
    """`works` is None where the method gives no estimate."""

    cell: Cell
    part: str
    works: Sequence[Work] | None
    prices: dict[str, Price | None]
    thinking: Mapping[str, int] = field(default_factory=dict)  # by hosted model, the tokens a call counted for it
    models: Sequence[ModelIdentity] = ()
    typical: Sequence[Typical] | None = None
    n_concepts: tuple[int, int] | None = None


def forecast(settings: Settings) -> list[Forecast]:
    with Store(settings.cache_dir) as store:
        cells = plan(settings, store, Models(settings, store.answers), will_call=False)
        return [part for cell in cells for part in forecast_cell(cell, store)]


def forecast_cell(cell: Cell, store: Store, fits: tuple[int, int] = (1, 1)) -> list[Forecast]:
    """With several `fits`, as (least, most), each text is predicted at most once."""
    models = Models(cell.settings, store.answers)
    context = CellContext(cell.seed, models, store, Tracker())
    texts = [row.text for row in cell.sample.evaluation]
    estimate = cell.variant.create().estimate(cell.sample.task, texts, context)
    parts: dict[str, list[Work] | None] = {"method": None}
    typical: dict[str, list[Typical] | None] = {}
    n_concepts = estimate.n_concepts if estimate else None
    if estimate is not None:
        predicting = [work.times(int(fits == (1, 1)), 1) for work in estimate.predict]
        parts["method"] = fitting = [work.times(*fits) for work in estimate.fit] + predicting
        typical["method"] = typical_use(fitting, step_shares(cell.variant.method))
    if cell.is_judged:
        parts["judge"] = None
    if cell.is_judged and estimate and n_concepts:
        parts["judge"] = _judge_work(cell, estimate, *n_concepts, LONG_DESCRIPTION, context)
        if count := typical_concepts(cell.variant.method, *n_concepts):
            typical["judge"] = whole_use(_judge_work(cell, estimate, count, count, TYPICAL_DESCRIPTION, context))
    hosted = [models.identity(role) for role in LLM_ROLES if cell.settings.model_for(role) in models.hosted]
    thinking = {identity.name: expected_thinking(identity, store.answers) for identity in hosted}
    forecasts = []
    for part, works in parts.items():
        prices = {work.model: models.price(work.model) for work in works or ()}
        roles = ["judge"] if part == "judge" else ["llm", "annotator"]
        used = [models.identity(role) for role in roles if cell.settings.model_for(role) in prices]
        forecasts.append(Forecast(cell, part, works, prices, thinking, used, typical.get(part), n_concepts))
    if cell.settings.controls and not cell.control:
        # The concepts that it will fit are not known yet, so its controls are counted with the most that it may have.
        classes, most = cell.sample.task.classes, estimate.n_concepts[1] if estimate and estimate.n_concepts else 0
        stand_ins = [
            Concept(name=str(at), description=f"{at} {LONG_DESCRIPTION}", label=classes[at % len(classes)])
            for at in range(max(most, len(classes)))
        ]
        forecasts += [part for control in controls_of(cell, stand_ins, None) for part in forecast_cell(control, store)]
    return forecasts


def _judge_work(
    cell: Cell, estimate: Estimate, least: int, most: int, longest: str, context: CellContext
) -> list[Work]:
    texts = [row.text for row in judged_rows(cell)]

    def work(count: int, description: str) -> Work:
        return context.judge.estimate([(texts, [f"{n} {description}" for n in range(count)])], JUDGE_STEP)

    # One call's worth of concepts, multiplied up: a range may reach tens of thousands of them.
    spare = () if estimate.predict else cell.sample.spare
    pool = sorted((row.text for row in checked_rows(cell.sample.task, spare)), key=len, reverse=True)
    rounds = [(pool[:HIGHEST], [longest]), (pool[HIGHEST:MOST_TEXTS], [longest])]
    return [
        context.judge.estimate([(pool[-HIGHEST:], ["a"])], CHECK_STEP).times(least, 0),
        context.judge.estimate(rounds, CHECK_STEP).times(0, most),
        work(min(least, CONCEPTS_PER_CALL), "").times(max(least // CONCEPTS_PER_CALL, 1), 0),
        work(min(most, CONCEPTS_PER_CALL), longest).times(0, ceil(most / CONCEPTS_PER_CALL)),
        *(one_text.times(0, len(texts)) for one_text in estimate.bank_labels),
    ]


def forecast_report(forecasts: Sequence[Forecast], format: str) -> str:
    check_format(format, COST_FORMATS)
    records = [_forecast_record(forecast) for forecast in forecasts]
    if format == "json":
        return as_json(records)
    varying = [name for name in SETTINGS if len({record[name] for record in records}) > 1]
    rows = [
        [*(str(r[name]) for name in ("dataset", "variant", *varying, "seed", "part")), *_figure_texts([r])]
        for r in records
    ]
    for part in dict.fromkeys(record["part"] for record in records):
        totals = _figure_texts([record for record in records if record["part"] == part])
        rows.append(["Total", "", *("" for _ in varying), "", part, *totals])
    notes = [
        "The estimate assumes an empty cache. Cached answers make a run cheaper, and retries make it dearer.",
        "Typical figures follow the project's stored runs. Local minutes are the typical time of local language "
        "models on this machine; embedding and training come on top.",
        *_thinking_notes(forecasts),
        *price_notes({name: price for forecast in forecasts for name, price in forecast.prices.items()}),
    ]
    named = ["Data set", "Method", *(SETTINGS[name] for name in varying), "Seed", "Part"]
    return Table(
        [*named, *COUNTS.values(), "Cost", "Typical cost", "Local minutes"], rows, len(named), notes
    ).markdown()


def _figure_texts(records: Sequence[dict[str, Any]]) -> list[str]:
    return [
        *range_texts(records),
        _total_text(records, "typical_cost_usd", lambda known: dollars(sum(known))),
        _total_text(records, "local_minutes", lambda known: f"{ceil(sum(known)):,}"),
    ]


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


def _forecast_record(forecast: Forecast) -> dict[str, Any]:
    cell = forecast.cell
    record: dict[str, Any] = {"method": cell.variant.method, "variant": cell.variant.name}
    record |= {"dataset": cell.dataset.name, "seed": cell.seed, "part": forecast.part}
    record |= cell.settings.model_dump(include=set(SETTINGS))
    record |= work_record(forecast.works, forecast.prices) | dict.fromkeys(["typical_cost_usd", "local_minutes"])
    if (use := forecast.typical) is not None:
        record["typical_cost_usd"] = typical_dollars(use, forecast.prices)
        # A replay runs no model, and may not have its config.
        running = () if cell.settings.replay else forecast.models
        record["local_minutes"] = local_minutes(use, running, cell.settings.device)
    return record


def work_record(works: Sequence[Work] | None, prices: Mapping[str, Price | None]) -> dict[str, Any]:
    """The least and the most of each count, and of the dollars."""
    record: dict[str, Any] = dict.fromkeys([*COUNTS, "cost_usd"])
    if works is not None:
        record |= {name: [sum(getattr(work, name)[end] for work in works) for end in (0, 1)] for name in COUNTS}
        priced = [(price, work) for work in works if (price := prices[work.model])]
        if len(priced) == len(works):
            record["cost_usd"] = [
                sum(price.of(work.input_tokens[end], work.output_tokens[end]) for price, work in priced)
                for end in (0, 1)
            ]
    return record


def range_texts(records: Sequence[dict[str, Any]]) -> list[str]:
    def span(show: Callable[[Any], str], known: list[Any]) -> str:
        return " to ".join(dict.fromkeys(show(sum(ends[end] for ends in known)) for end in (0, 1)))

    counts = [_total_text(records, name, partial(span, "{:,}".format)) for name in COUNTS]
    return [*counts, _total_text(records, "cost_usd", partial(span, dollars))]


def _total_text(records: Sequence[dict[str, Any]], name: str, show: Callable[[list[Any]], str]) -> str:
    known = [record[name] for record in records if record[name] is not None]
    return show(known) + " + unknown" * (len(known) < len(records)) if known else "unknown"
