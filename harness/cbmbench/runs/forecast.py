"""What a run would ask of its models from cold, worked out without a call."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from cbmbench.contract.context import Context
from cbmbench.contract.estimate import Estimate, Work
from cbmbench.llm.annotation import CONCEPTS_PER_CALL
from cbmbench.llm.prices import Price
from cbmbench.runs.judging import JUDGE_STEP, judge_of, judged_rows
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.plan import Cell, plan
from cbmbench.runs.settings import Settings
from cbmbench.store.store import Store

LONG_DESCRIPTION = "word " * 80


@dataclass(frozen=True)
class Forecast:
    """`works` is None where the method gives no estimate."""

    cell: Cell
    part: str
    works: Sequence[Work] | None
    prices: dict[str, Price | None]


def forecast(settings: Settings) -> list[Forecast]:
    with Store(settings.cache_dir) as store:
        cells = plan(settings, store, Models(settings, store.answers), will_call=False)
        return [part for cell in cells for part in forecast_cell(cell, store)]


def forecast_cell(cell: Cell, store: Store) -> list[Forecast]:
    models = Models(cell.settings, store.answers)
    context = Context(cell.seed, models, store, Meter())
    texts = [row.text for row in cell.sample.evaluation]
    estimate = cell.variant.create().estimate(cell.sample.task, texts, context)
    parts = {"method": None if estimate is None else [*estimate.fit, *estimate.predict]}
    if cell.is_judged:
        parts["judge"] = _judge_work(cell, estimate, context) if estimate else None
    return [
        Forecast(cell, part, works, {work.model: models.price(work.model) for work in works or ()})
        for part, works in parts.items()
    ]


def _judge_work(cell: Cell, estimate: Estimate, context: Context) -> list[Work] | None:
    if estimate.n_concepts is None:
        return None
    texts = [row.text for row in judged_rows(cell)]

    def work(count: int, description: str) -> Work:
        return judge_of(context).estimate([(texts, [f"{n} {description}" for n in range(count)])], JUDGE_STEP)

    # One call's worth of concepts, multiplied up: a range may reach tens of thousands of them.
    least, most = estimate.n_concepts
    return [
        work(min(least, CONCEPTS_PER_CALL), "").times(max(least // CONCEPTS_PER_CALL, 1), 0),
        work(min(most, CONCEPTS_PER_CALL), LONG_DESCRIPTION).times(0, ceil(most / CONCEPTS_PER_CALL)),
        *(one_text.times(0, len(texts)) for one_text in estimate.bank_labels),
    ]
