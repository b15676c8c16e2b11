"""Score a method that has learnt from every row, by fitting it again without some of them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from operator import eq
from pathlib import Path
from typing import Any, cast

import numpy as np

from cbmbench.accounting.usage import Tracker, calls_models
from cbmbench.api.concepts import Concept
from cbmbench.api.method import ConceptMethod, Method, Task
from cbmbench.data.concept_sheets import text_id
from cbmbench.metrics.calibration import Calibration, unsure_causes
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.results.schema import CROSS_VALIDATION, HELD_OUT, Result
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_metrics import measure_final_concepts
from cbmbench.runner.measure import CALIBRATION_PHASE, model_info, score
from cbmbench.runner.refit import note_held_out
from cbmbench.runner.rows import write_final_rows
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import expand, make_settings
from cbmbench.workspace.fitting import Predicted, cross_predict, fit_method, predict_rows, without_rows
from cbmbench.workspace.folds import all_folds, chosen_folds
from cbmbench.workspace.model_files import save_model
from cbmbench.workspace.refusals import Refusals
from cbmbench.workspace.settings import FitSettings

log = logging.getLogger(__name__)

BLACK_BOX = "probe"


def measure_final_model(cell: Cell, result: Result, folder: Path, context: CellContext) -> None:
    """Fit on every row, score by cross-validation, and save the model. It is a `Cell.measure`."""
    settings = cast(FitSettings, cell.settings)
    sample, tracker = cell.sample, context.tracker
    refusals = Refusals(sample.task, sample.train_numbers, {}, context)

    def fit_and_hold_out() -> tuple[Method[Any], Method[Any] | None, list[list[int]], Predicted]:
        task, first = refusals.task, None
        if cell.method_says("keeps_concepts"):  # so that they are searched for once, and never in the scored rows
            task = scored_task = replace(task, earlier_concepts=_kept_concepts(cell, result))
            with tracker.repeating("fit"):
                first = fit_method(cell.variant, without_rows(task, all_folds(task, settings.folds)[0]), context)
            found = task.earlier_concepts or tuple(cast(ConceptMethod[Any], first).concepts)
            task = replace(task, earlier_concepts=found, concept_labels=_peoples_answers(cell))
        else:
            scored_task = task
        method = fit_method(cell.variant, task, context)
        with tracker.repeating("fit"):
            folds = chosen_folds(method, refusals.task, settings.folds, context, tracker.phases["fit"].models)
            held_out = cross_predict(cell.variant, scored_task, folds, context, first)
        return method, first if task.concept_labels else method, folds, held_out

    method, untaught, folds, held_out = refusals.retrying(fit_and_hold_out)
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
        measure_final_concepts(learnt, method, cast(ConceptMethod[Any], untaught), result, context)
        context.require_usable_answers()
        result.metrics.black_box_accuracy = _black_box_accuracy(task, folds, context)

    with tracker.phase(CALIBRATION_PHASE):
        known, is_novel = KnownTexts.of(task, context.embedder.unreported())
    labels, gold = held_out.predictions.labels, [task.labels[at] for at in places]
    calibration = Calibration.fit(held_out.predictions, gold, task.classes)
    confidences = calibration.probabilities(held_out.predictions, task.classes).max(axis=1)
    causes = unsure_causes(labels, confidences, is_novel[places], held_out.is_cut, settings.unsure_below)
    is_sure = np.array([cause is None for cause in causes])
    result.notes["not_read_whole"] = float(held_out.is_cut.mean())
    is_right = np.array([label == wanted for label, wanted in zip(labels, gold, strict=True)])
    result.metrics.unsure_share = float(1 - is_sure.mean())
    result.metrics.accuracy_when_sure = float(is_right[is_sure].mean()) if is_sure.any() else None
    _note_changes(learnt, method, [task.texts[at] for at in places], gold, labels, result, context)
    info = model_info(learnt, result.concept_checks, context, known, calibration)
    save_model(folder / "model", method, info.model_copy(update={"unsure_below": settings.unsure_below}), known)


def _kept_concepts(cell: Cell, result: Result) -> tuple[Concept, ...]:
    """Those of the earlier model, where it is fitted again on other rows."""
    earlier = cell.earlier
    if earlier is None or cell.concept_list:
        return ()
    is_refit = earlier.result.data_fingerprint != cell.data_fingerprint or earlier.result.notes.get("kept_concepts")
    if concepts := earlier.concepts_for(result) if is_refit else ():
        log.info("The earlier model's concepts are kept. To look for new ones, add --overwrite.")
        result.notes["kept_concepts"] = True
    return concepts


def _peoples_answers(cell: Cell) -> dict[str, tuple[bool | None, ...]]:
    """From the second sheet of the workbook of concepts, as `Task.concept_labels` has them."""
    if not (given := cell.concept_list) or not given.checked or not cell.method_says("takes_concept_labels"):
        return {}
    answers = {
        text: tuple(given.checked.get(concept.name, {}).get(key) for concept in given.concepts)
        for text in cell.sample.task.texts
        for key in [text_id(text)]
    }
    return {text: row for text, row in answers.items() if set(row) != {None}}


def _black_box_accuracy(task: Task, folds: Sequence[list[int]], context: CellContext) -> float:
    """On the same folds, with accounts of its own."""
    (variant,) = expand(make_settings(None, {"methods": BLACK_BOX}))
    apart, right = CellContext(context.seed, context.models, context.store, Tracker(quiet=True)), 0
    for fold in folds:
        method = fit_method(variant, without_rows(task, fold), apart)
        labels = method.predict([task.texts[at] for at in fold], apart).labels
        right += sum(label == task.labels[at] for label, at in zip(labels, fold, strict=True))
    return right / sum(map(len, folds))


def _note_changes(
    cell: Cell,
    method: Method[Any],
    texts: Sequence[str],
    gold: Sequence[str],
    predicted: Sequence[str | None],
    result: Result,
    context: CellContext,
) -> None:
    """From the held-out rows. Corrected ones are no fair test, since they were chosen for being wrong."""
    task = cell.sample.task
    corrected = {text: label for text, label in zip(task.texts, task.labels, strict=True) if text in task.corrected}
    if corrected and not calls_models(context.tracker.phases["predict"].models):
        with context.tracker.phase(CALIBRATION_PHASE):
            labels = predict_rows(method, list(corrected), task.classes, context).predictions.labels
        result.notes |= {"corrections": len(corrected), "corrections_learnt": sum(map(eq, labels, corrected.values()))}
    if cell.earlier and (cell.earlier.result.data_fingerprint, cell.earlier.result.file_fingerprints) != (
        result.data_fingerprint,
        result.file_fingerprints,
    ):
        rows = [row for row in zip(texts, gold, predicted, strict=True) if row[0] not in corrected]
        result.notes |= cell.earlier.changes(result, rows)
    note_held_out(context.store.cache_dir, result, texts, predicted)
