"""Score a method that has learnt from every row, by fitting it again without some of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from cbmbench.api.method import ConceptMethod, Method
from cbmbench.metrics.calibration import Calibration, unsure_causes
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.results.schema import CROSS_VALIDATION, HELD_OUT, Result
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_metrics import measure_final_concepts
from cbmbench.runner.measure import CALIBRATION_PHASE, model_info, score
from cbmbench.runner.rows import write_final_rows
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.fitting import Predicted, cross_predict, fit_method, without_rows
from cbmbench.workspace.folds import all_folds, chosen_folds
from cbmbench.workspace.model_files import save_model
from cbmbench.workspace.refusals import Refusals
from cbmbench.workspace.settings import FitSettings


def measure_final_model(cell: Cell, result: Result, folder: Path, context: CellContext) -> None:
    """Fit on every row, score by cross-validation, and save the model. It is a `Cell.measure`."""
    settings = cast(FitSettings, cell.settings)
    sample, tracker = cell.sample, context.tracker
    refusals = Refusals(sample.task, sample.train_numbers, {}, context)

    def fit_and_hold_out() -> tuple[Method[Any], list[list[int]], Predicted]:
        task, first = refusals.task, None
        if cell.method_says("keeps_concepts"):  # so that they are searched for once, and never in the scored rows
            with tracker.repeating("fit"):
                first = fit_method(cell.variant, without_rows(task, all_folds(task, settings.folds)[0]), context)
            task = replace(task, earlier_concepts=tuple(cast(ConceptMethod[Any], first).concepts))
        method = fit_method(cell.variant, task, context)
        with tracker.repeating("fit"):
            folds = chosen_folds(method, refusals.task, settings.folds, context, tracker.phases["fit"].models)
            return method, folds, cross_predict(cell.variant, refusals.task, folds, context, first)

    method, folds, held_out = refusals.retrying(fit_and_hold_out)
    task, places, kept = refusals.task, [at for fold in folds for at in fold], set(refusals.task.texts)
    readable = sample.scoring([at for at, text in enumerate(sample.task.texts) if text in kept])
    learnt = replace(cell, sample=replace(readable, task=task))
    scored = replace(learnt, sample=learnt.sample.scoring(places))
    result.n_train, result.n_test = len(task.texts), len(places)
    result.eval_split, result.notes["folds"] = CROSS_VALIDATION if len(folds) > 1 else HELD_OUT, len(folds)
    write_final_rows(scored.sample, sample.evaluation, folder)
    result.unsure_below = settings.unsure_below
    score(scored, result, held_out.predictions, None, folder)
    if isinstance(method, ConceptMethod):
        measure_final_concepts(learnt, method, result, context)
        context.require_usable_answers()

    with tracker.phase(CALIBRATION_PHASE):
        known, is_novel = KnownTexts.of(task, context.embedder)
    labels, gold = held_out.predictions.labels, [task.labels[at] for at in places]
    calibration = Calibration.fit(held_out.predictions, gold, task.classes)
    confidences = calibration.probabilities(held_out.predictions, task.classes).max(axis=1)
    causes = unsure_causes(labels, confidences, is_novel[places], held_out.is_cut, settings.unsure_below)
    is_sure = np.array([cause is None for cause in causes])
    result.notes["not_read_whole"] = float(held_out.is_cut.mean())
    is_right = np.array([label == wanted for label, wanted in zip(labels, gold, strict=True)])
    result.metrics.unsure_share = float(1 - is_sure.mean())
    result.metrics.accuracy_when_sure = float(is_right[is_sure].mean()) if is_sure.any() else None
    info = model_info(learnt, result.concept_checks, context, known, calibration)
    save_model(folder / "model", method, info.model_copy(update={"unsure_below": settings.unsure_below}), known)
