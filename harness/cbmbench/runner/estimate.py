"""What a run would ask of its models with an empty cache, worked out without a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.api.concepts import Concept
from cbmbench.api.llm import Estimate, Work
from cbmbench.metrics.concept_check import FEWEST_HIGH, ROUNDS
from cbmbench.models.annotator import CONCEPTS_PER_CALL
from cbmbench.models.backend import expected_thinking
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_metrics import CHECK_STEP, JUDGE_STEP, REASON_STEP, searched_texts
from cbmbench.runner.plan import Planner, controls_of
from cbmbench.runner.typical import (
    Typical,
    step_shares,
    typical_concepts,
    typical_use,
    whole_use,
)
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.roles import LLM_ROLES
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

LONG_DESCRIPTION, TYPICAL_DESCRIPTION = "word " * 80, "word " * 25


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
    with Workspace(settings) as workspace:
        cells = Planner(workspace, will_call=False).cells(settings)
        return [part for cell in cells for part in forecast_cell(cell, workspace)]


def forecast_cell(cell: Cell, workspace: Workspace, fits: tuple[int, int] = (1, 1)) -> list[Forecast]:
    """The method's and the judge's work. With several `fits`, as (least, most), each text is predicted at most once."""
    context = cell.context(workspace)
    models = context.models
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
    thinking = {identity.name: expected_thinking(identity, workspace.store.answers) for identity in hosted}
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
        forecasts += [
            part for control in controls_of(cell, stand_ins, None) for part in forecast_cell(control, workspace)
        ]
    return forecasts


def _judge_work(
    cell: Cell, estimate: Estimate, least: int, most: int, longest: str, context: CellContext
) -> list[Work]:
    texts = [row.text for row in cell.judged_rows]

    def work(count: int, description: str) -> Work:
        return context.judge.estimate([(texts, [f"{n} {description}" for n in range(count)])], JUDGE_STEP)

    sample, searched = cell.settings.judge_sample, searched_texts(cell.sample, costs_calls=bool(estimate.predict))
    pool, scored = (
        sorted(rows, key=len, reverse=True) for rows in (searched, (r.text for r in cell.sample.evaluation))
    )
    rounds = [(pool[2 * start : 2 * end], [longest]) for start, end in pairwise([0, *(this.texts for this in ROUNDS)])]
    reasons = min(sample.reasons, len(scored))
    a_reason = context.judge.estimate([(scored[: -(-2 * reasons // most)], [longest])], REASON_STEP)
    judged_least, judged_most = (min(count, sample.concepts or count) for count in (least, most))
    # One call's worth of concepts, multiplied up: a range may reach tens of thousands of them.
    return [
        context.judge.estimate([(pool[-FEWEST_HIGH:], ["a"])], CHECK_STEP).times(least, 0),
        context.judge.estimate(rounds, CHECK_STEP).times(0, most),
        a_reason.times(0, min(2 * most, 2 * reasons)),
        work(min(judged_least, CONCEPTS_PER_CALL), "").times(max(judged_least // CONCEPTS_PER_CALL, 1), 0),
        work(min(judged_most, CONCEPTS_PER_CALL), longest).times(0, ceil(judged_most / CONCEPTS_PER_CALL)),
        *(one_text.times(0, len(texts)) for one_text in estimate.bank_labels),
    ]
