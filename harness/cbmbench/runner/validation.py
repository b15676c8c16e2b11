"""Score a method that has learnt from every row, by fitting it again without some of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.method import ConceptMethod, Method, Predictions, Task
from cbmbench.metrics.calibration import Calibration, unsure_causes
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.results import CROSS_VALIDATION, HELD_OUT, Result
from cbmbench.runner.concept_figures import measure_final_concepts
from cbmbench.runner.context import CellContext
from cbmbench.runner.experiment import Variant
from cbmbench.runner.folds import chosen_folds
from cbmbench.runner.measure import CALIBRATION_PHASE, Predicted, model_info, predict_rows, score
from cbmbench.runner.model_files import save_model
from cbmbench.runner.plan import Cell
from cbmbench.runner.refusals import Refusals
from cbmbench.runner.rows import write_final_rows
from cbmbench.runner.settings import FitSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    """The predictions for the task's rows at these `places`, each from a fit without that row."""

    places: list[int]
    predictions: Predictions
    is_cut: np.ndarray
    folds: int

    def calibration(self, task: Task) -> Calibration:
        return Calibration.fit(self.predictions, [task.labels[at] for at in self.places], task.classes)


def hold_out(variant: Variant, task: Task, folds: Sequence[list[int]], context: CellContext) -> HeldOut:
    done = []
    for number, fold in enumerate(folds, start=1):
        log.info("Fitting without part %d of %d of the rows, to score that part", number, len(folds))
        done.append(_predict_fold(variant, task, fold, context))
    labels = [label for part in done for label in part.predictions.labels]
    scores = [part.predictions.scores for part in done if part.predictions.scores is not None]
    joined = Predictions(labels, np.concatenate(scores) if len(scores) == len(done) else None)
    return HeldOut(
        [at for fold in folds for at in fold], joined, np.concatenate([part.is_cut for part in done]), len(done)
    )


def _predict_fold(variant: Variant, task: Task, fold: list[int], context: CellContext) -> Predicted:
    held_out = set(fold)
    kept = [at for at in range(len(task.texts)) if at not in held_out]
    rest = replace(task, texts=tuple(task.texts[at] for at in kept), labels=tuple(task.labels[at] for at in kept))
    method = variant.create()
    with context.tracker.phase("fit"):
        method.check(rest, context)
        method.fit(rest, context)
    with context.tracker.phase("predict"):
        predicted = predict_rows(method, [task.texts[at] for at in fold], task.classes, context)
    context.require_usable_answers()
    return predicted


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
            folds = chosen_folds(method, refusals.task, settings.folds, context, tracker.phases["fit"].models)
            return method, learnt, hold_out(cell.variant, refusals.task, folds, context)

    method, learnt, held_out = refusals.retrying(fit_and_hold_out)
    task, scored = learnt.sample.task, replace(learnt, sample=learnt.sample.scoring(held_out.places))
    result.n_train, result.n_test = len(task.texts), len(held_out.places)
    result.eval_split, result.notes["folds"] = CROSS_VALIDATION if held_out.folds > 1 else HELD_OUT, held_out.folds
    write_final_rows(scored.sample, sample.evaluation, folder)
    result.unsure_below = settings.unsure_below
    score(scored, result, held_out.predictions, None, folder)
    if isinstance(method, ConceptMethod):
        measure_final_concepts(learnt, method, result, context)
        context.require_usable_answers()

    with tracker.phase(CALIBRATION_PHASE):
        known, is_novel = KnownTexts.of(task, context.embedder)
    calibration, labels = held_out.calibration(task), held_out.predictions.labels
    confidences = calibration.probabilities(held_out.predictions, task.classes).max(axis=1)
    causes = unsure_causes(labels, confidences, is_novel[held_out.places], held_out.is_cut, settings.unsure_below)
    is_sure = np.array([cause is None for cause in causes])
    result.notes["not_read_whole"] = float(held_out.is_cut.mean())
    is_right = np.array([label == row.label for label, row in zip(labels, scored.sample.evaluation, strict=True)])
    result.metrics.unsure_share = float(1 - is_sure.mean())
    result.metrics.accuracy_when_sure = float(is_right[is_sure].mean()) if is_sure.any() else None
    info = model_info(learnt, result, context, known, calibration)
    save_model(folder / "model", method, info.model_copy(update={"unsure_below": settings.unsure_below}), known)
