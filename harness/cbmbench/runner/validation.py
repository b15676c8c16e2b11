"""Score a method that has learnt from every row, by fitting it again without some of them."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.method import ConceptMethod, Method, Predictions, Task, checked
from cbmbench.data.dataset import family_key
from cbmbench.data.sampling import fold_numbers
from cbmbench.errors import InputError, ReplayMissError
from cbmbench.metrics.calibration import Calibration, are_unsure
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.results import CROSS_VALIDATION, HELD_OUT, Result
from cbmbench.runner.concept_figures import measure_final_concepts
from cbmbench.runner.context import CellContext
from cbmbench.runner.experiment import Variant
from cbmbench.runner.measure import CALIBRATION_PHASE, model_info, predict_rows, score
from cbmbench.runner.model_files import save_model
from cbmbench.runner.plan import Cell
from cbmbench.runner.refusals import Refusals
from cbmbench.runner.rows import write_row_hashes
from cbmbench.runner.settings import FitSettings

log = logging.getLogger(__name__)

FOLDS = 5
# What the folds after the first may take together, unless their number is given.
AFFORDABLE_SECONDS, AFFORDABLE_DOLLARS = 180, 0.05
ENOUGH_ROWS = 2000


@dataclass(frozen=True)
class HeldOut:
    """The predictions for the task's rows at these `places`, each from a fit without that row."""

    places: list[int]
    predictions: Predictions
    folds: int

    def calibration(self, task: Task) -> Calibration:
        return Calibration.fit(self.predictions, [task.labels[at] for at in self.places], task.classes)


def planned_folds(labels: Sequence[str], keys: Sequence[object], folds: int | None) -> list[list[int]]:
    """Rows with one key stay together. A single fold holds out a fifth of the rows."""
    count = folds if folds and folds > 1 else FOLDS
    numbers = fold_numbers(labels, keys, count)
    filled = [rows for fold in range(count) if (rows := [at for at, number in enumerate(numbers) if number == fold])]
    if not filled:
        raise InputError("No class has two different labelled texts, so none can be held out. Label more rows.")
    return filled[:folds]


def folds_of(cell: Cell, folds: int | None) -> list[list[int]]:
    rows = cell.sample.evaluation
    annotations = dict(zip(rows, cell.sample.scored_annotations, strict=False))
    return planned_folds(cell.sample.task.labels, [family_key(row, annotations) for row in rows], folds)


def hold_out(
    variant: Variant, task: Task, folds: Sequence[list[int]], context: CellContext, must_finish: bool
) -> HeldOut:
    """The first fold is always run, and the others as far as they are affordable, unless it `must_finish`."""
    budget, done = context.store.budget, list[Predictions]()
    seconds, dollars = list[float](), list[float]()
    for number, fold in enumerate(folds, start=1):
        log.info("Fitting without part %d of %d of the rows, to score that part", number, len(folds))
        start, spent, calls = time.monotonic(), budget.spent, budget.calls
        try:
            done.append(_predict_fold(variant, task, fold, context))
        except ReplayMissError:
            if must_finish or not done:
                raise
            log.info("That part would need new answers from the local LLM, so it is left out. --folds 5 scores all.")
            break
        seconds.append(time.monotonic() - start)
        dollars.append(inf if budget.has_unpriced and budget.calls > calls else budget.spent - spent)
        if must_finish:
            continue
        # The folds after the first, and one more like the last.
        if sum(seconds[1:]) + seconds[-1] > AFFORDABLE_SECONDS or sum(dollars[1:]) + dollars[-1] > AFFORDABLE_DOLLARS:
            break
        if sum(len(predictions.labels) for predictions in done) >= ENOUGH_ROWS:
            break
        if number == 1 and budget.calls == calls:
            context = _without_surprises(context)
    labels = [label for predictions in done for label in predictions.labels]
    scores = [predictions.scores for predictions in done if predictions.scores is not None]
    joined = Predictions(labels, np.concatenate(scores) if len(scores) == len(done) else None)
    return HeldOut([at for fold in folds[: len(done)] for at in fold], joined, len(done))


def _without_surprises(context: CellContext) -> CellContext:
    """A fold that had its answers from the cache does not show that the next would take a local LLM minutes."""
    used = context.tracker.phases["fit"].models
    if "llm" not in used or not used["llm"].is_local:
        return context
    return CellContext(context.seed, context.models.replaying("llm"), context.store, context.tracker)


def _predict_fold(variant: Variant, task: Task, fold: list[int], context: CellContext) -> Predictions:
    held_out = set(fold)
    kept = [at for at in range(len(task.texts)) if at not in held_out]
    rest = replace(task, texts=tuple(task.texts[at] for at in kept), labels=tuple(task.labels[at] for at in kept))
    method = variant.create()
    with context.tracker.phase("fit"):
        method.check(rest, context)
        method.fit(rest, context)
    with context.tracker.phase("predict"):
        predictions = predict_rows(method, [task.texts[at] for at in fold], context)[0]
    context.require_usable_answers()
    return checked(predictions, len(fold), task.classes)


def measure_final_model(cell: Cell, result: Result, folder: Path, context: CellContext, settings: FitSettings) -> None:
    """What `measure` is for a run's cell."""
    sample, tracker = cell.sample, context.tracker
    refusals = Refusals(sample.task, sample.train_numbers, {}, context)

    def fit_and_hold_out() -> tuple[Method[Any], Cell, HeldOut]:
        kept = set(refusals.task.texts)
        readable = sample.scoring([at for at, text in enumerate(sample.task.texts) if text in kept])
        learnt, method = replace(cell, sample=replace(readable, task=refusals.task)), cell.variant.create()
        with tracker.phase("fit"):
            method.check(refusals.task, context)
            method.fit(refusals.task, context)
        context.require_usable_answers()
        with tracker.repeating("fit"):
            folds = folds_of(learnt, settings.folds)
            return method, learnt, hold_out(cell.variant, refusals.task, folds, context, bool(settings.folds))

    method, learnt, held_out = refusals.retrying(fit_and_hold_out)
    task, scored = learnt.sample.task, replace(learnt, sample=learnt.sample.scoring(held_out.places))
    result.n_train, result.n_test = len(task.texts), len(held_out.places)
    result.eval_split, result.notes["folds"] = CROSS_VALIDATION if held_out.folds > 1 else HELD_OUT, held_out.folds
    write_row_hashes(scored.sample, folder)
    score(scored, result, held_out.predictions, None, folder)
    if isinstance(method, ConceptMethod):
        measure_final_concepts(learnt, method, result, context)
        context.require_usable_answers()

    with tracker.phase(CALIBRATION_PHASE):
        known, is_novel = KnownTexts.of(task.texts, context.embedder)
    calibration, labels = held_out.calibration(task), held_out.predictions.labels
    confidences = calibration.probabilities(held_out.predictions, task.classes).max(axis=1)
    is_sure = ~are_unsure(labels, confidences, is_novel[held_out.places], settings.unsure_below)
    is_right = np.array([label == row.label for label, row in zip(labels, scored.sample.evaluation, strict=True)])
    result.metrics.unsure_share = float(1 - is_sure.mean())
    result.metrics.accuracy_when_sure = float(is_right[is_sure].mean()) if is_sure.any() else None
    info = model_info(learnt, result, context, known, calibration)
    save_model(folder / "model", method, info.model_copy(update={"unsure_below": settings.unsure_below}), known)
