"""What a run would ask of its models with an empty cache, worked out without a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.api.concepts import Concept
from cbmbench.api.llm import Estimate, Work
from cbmbench.metrics.concept_check import FEWEST_HIGH, ROUNDS
from cbmbench.metrics.registry import NEEDS
from cbmbench.models.annotator import CONCEPTS_PER_CALL
from cbmbench.models.backend import expected_thinking
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_metrics import CHECK_STEP, JUDGE_STEP, REASON_STEP, searched_texts
from cbmbench.runner.plan import Planner, controls_of
from cbmbench.runner.typical import (
    Shares,
    Typical,
    encoder_minutes,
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
TYPICAL_ROUNDS = 2  # of the check
CHARACTERS_A_TOKEN, USUAL_TOKEN_LIMIT = 4.5, 256


@dataclass(frozen=True)
class Forecast:
    """`works` is None where the method gives no estimate. `to_pay` is what no cache or earlier cell has."""

    cell: Cell
    part: str
    works: Sequence[Work] | None
    prices: dict[str, Price | None]
    thinking: Mapping[str, int] = field(default_factory=dict)  # by hosted model, the tokens a call counted for it
    models: Sequence[ModelIdentity] = ()
    typical: Sequence[Typical] | None = None
    n_concepts: tuple[int, int] | None = None
    encoder_minutes: float = 0.0
    shares: Shares | None = None  # None where the most work is also the typical
    typical_works: Sequence[Work] | None = None
    to_pay: Sequence[Work] | None = None
    typical_to_pay: Sequence[Typical] | None = None


def forecast(settings: Settings) -> list[Forecast]:
    with Workspace(settings) as workspace:
        cells = Planner(workspace, will_call=False).cells(settings)
        return with_what_is_left([part for cell in cells for part in forecast_cell(cell, workspace)], workspace)


def with_what_is_left(forecasts: Sequence[Forecast], workspace: Workspace) -> list[Forecast]:
    """Each with the work that is still to do. Equal work counts once, and that of a finished cell not at all."""
    answers, seen = workspace.store.answers, set[object]()
    is_finished = [answers.has_finished(forecast.cell.answers_key) for forecast in forecasts]

    def left(works: Sequence[Work] | None, seed: int, use: str) -> list[Work] | None:
        found = []
        for work in works or ():
            # Where the requests only stand in for those of later rounds, each seed will ask its own.
            if work.calls[0] == work.calls[1] and work.judgements[0] == work.judgements[1] and work.keys:
                keys = [key for key in work.keys if (use, key) not in seen]
                seen.update((use, key) for key in keys)
                found.append(_share_of(work, (len(keys) - len(answers.get_many(keys))) / len(work.keys)))
            elif (name := (use, work.step, seed, work.calls, work.keys)) not in seen:
                seen.add(name)
                found.append(work)
        return None if works is None else found

    updated = list(forecasts)
    for at in sorted(range(len(forecasts)), key=lambda at: not is_finished[at]):
        this = forecasts[at]
        to_pay, typical = left(this.works, this.cell.seed, "most"), left(this.typical_works, this.cell.seed, "typical")
        to_pay, typical = ([], []) if is_finished[at] else (to_pay, typical)
        updated[at] = replace(this, to_pay=to_pay, typical_to_pay=_typical(typical, this.shares))
    return updated


def _share_of(work: Work, share: float) -> Work:
    ranges: Any = {name: tuple(ceil(share * end) for end in getattr(work, name)) for name in NEEDS}
    counts = {name: ceil(share * getattr(work, name)) for name in ("unshared_tokens", "thinking_tokens")}
    return replace(work, **ranges, **counts)


def _typical(works: Sequence[Work] | None, shares: Shares | None) -> list[Typical] | None:
    return None if works is None else whole_use(works) if shares is None else typical_use(works, shares)


def _encoder_minutes(cell: Cell, fits: int, context: CellContext) -> float:
    """To train the method's embedder or backbone, and to read the scored texts and those of the check."""
    roles = sorted(role for role in cell.required_roles if role == "embedder" or role.startswith("checkpoint:"))
    if not roles:
        return 0.0
    task, limit = cell.sample.task, getattr(cell.variant.params, "max_tokens", USUAL_TOKEN_LIMIT)
    training, read = [*task.texts, *task.unlabelled_texts], [row.text for row in cell.sample.evaluation]
    read += (
        searched_texts(cell.sample, costs_calls=False)
        if cell.is_checked
        else [row.text for row in cell.sample.calibration_rows]
    )
    trained, predicted = (sum(min(len(text) / CHARACTERS_A_TOKEN, limit) for text in part) for part in (training, read))
    tokens = fits * cell.variant.params.passes(len(training)) * trained + predicted
    return encoder_minutes(context.models.identity(roles[0]), tokens, context.precision, cell.settings.device)


def forecast_cell(cell: Cell, workspace: Workspace, fits: tuple[int, int] = (1, 1)) -> list[Forecast]:
    """The method's and the judge's work. With several `fits`, as (least, most), each text is predicted at most once."""
    context = cell.context(workspace)
    models = context.models
    texts = [row.text for row in cell.sample.evaluation]
    estimate = cell.variant.create().estimate(cell.sample.task, texts, context)
    parts: dict[str, list[Work] | None] = {"method": None}
    typical: dict[str, list[Work]] = {}
    n_concepts = estimate.n_concepts if estimate else None
    if estimate is not None:
        predicting = [work.times(int(fits == (1, 1)), 1) for work in estimate.predict]
        parts["method"] = [work.times(*fits) for work in estimate.fit] + predicting
        typical["method"] = [*estimate.fit, *predicting]  # further fits find most of their answers in the cache
    if cell.is_judged:
        parts["judge"] = None
    if cell.is_judged and estimate and n_concepts:
        parts["judge"] = _judge_work(cell, estimate, *n_concepts, LONG_DESCRIPTION, context)
        if count := typical_concepts(cell.variant.method, *n_concepts):
            typical["judge"] = _judge_work(cell, estimate, count, count, TYPICAL_DESCRIPTION, context, TYPICAL_ROUNDS)
    hosted = [models.identity(role) for role in LLM_ROLES if cell.settings.model_for(role) in models.hosted]
    thinking = {identity.name: expected_thinking(identity, workspace.store.answers) for identity in hosted}
    forecasts = []
    for part, works in parts.items():
        prices = {work.model: models.price(work.model) for work in works or ()}
        roles = ["judge"] if part == "judge" else ["llm", "annotator"]
        used = [models.identity(role) for role in roles if cell.settings.model_for(role) in prices]
        shares, minutes = (
            (None, 0.0)
            if part == "judge"
            else (step_shares(cell.variant.method), _encoder_minutes(cell, fits[1], context))
        )
        use = _typical(typical.get(part), shares)
        forecasts.append(
            Forecast(cell, part, works, prices, thinking, used, use, n_concepts, minutes, shares, typical.get(part))
        )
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
    cell: Cell,
    estimate: Estimate,
    least: int,
    most: int,
    longest: str,
    context: CellContext,
    rounds_read: int = len(ROUNDS),
) -> list[Work]:
    texts = [row.text for row in cell.judged_rows]

    def work(count: int, description: str) -> Work:
        return context.judge.estimate([(texts, [f"{n} {description}" for n in range(count)])], JUDGE_STEP)

    sample, searched = cell.settings.judge_sample, searched_texts(cell.sample, costs_calls=bool(estimate.predict))
    pool, scored = (
        sorted(rows, key=len, reverse=True) for rows in (searched, (r.text for r in cell.sample.evaluation))
    )
    rounds = [
        (pool[2 * start : 2 * end], [longest])
        for start, end in pairwise([0, *(this.texts for this in ROUNDS[:rounds_read])])
    ]
    reasons = min(sample.reasons, len(scored))
    a_reason = context.judge.estimate([(scored[: -(-2 * reasons // most)], [longest])], REASON_STEP)
    judged_least, judged_most = (min(count, sample.concepts or count) for count in (least, most))
    # One call's worth of concepts, multiplied up: a range may reach tens of thousands of them.
    checking = [
        context.judge.estimate([(pool[-FEWEST_HIGH:], ["a"])], CHECK_STEP).times(least, 0),
        context.judge.estimate(rounds, CHECK_STEP).times(0, most),
        a_reason.times(0, min(2 * most, 2 * reasons)),
    ]
    return [
        *(checking if cell.is_checked else ()),
        work(min(judged_least, CONCEPTS_PER_CALL), "").times(max(judged_least // CONCEPTS_PER_CALL, 1), 0),
        work(min(judged_most, CONCEPTS_PER_CALL), longest).times(0, ceil(judged_most / CONCEPTS_PER_CALL)),
        *(one_text.times(0, len(texts)) for one_text in estimate.bank_labels),
    ]
