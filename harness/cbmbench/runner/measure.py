"""Fit a cell's method, predict, and score it. The judge's work is billed apart from the method's."""

from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.accounting.usage import calls_models
from cbmbench.api.method import ConceptMethod, Method, Predictions, Reading, can_save
from cbmbench.data.sampling import Sample, commonest
from cbmbench.errors import CannotFitError, UnusableAnswersError
from cbmbench.files import compact_json, write_text
from cbmbench.metrics.calibration import Calibration
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.metrics.scores import accuracy, macro_f1
from cbmbench.results.cells import lead_needing_meaning
from cbmbench.results.schema import METHOD_PHASES, PREDICTIONS_FILE, Result
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_metrics import measure_concepts
from cbmbench.runner.rows import write_row_hashes
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.fitting import fit_method, predict_rows
from cbmbench.workspace.model_files import ModelInfo, save_model
from cbmbench.workspace.refusals import Refusals

CALIBRATION_PHASE = "calibrate"
LEAST_CALIBRATION_ROWS = 5


def measure(cell: Cell, result: Result, folder: Path, context: CellContext) -> None:
    task, rows = cell.sample.task, cell.sample.evaluation
    write_row_hashes(cell.sample, folder)
    scored = dict(zip(cell.sample.scored_numbers, (row.text for row in rows), strict=True))
    refusals = Refusals(task, cell.sample.train_numbers, scored, context)

    gold = [row.label for row in rows]
    majority = [commonest(gold)] * len(gold)

    def fit_and_predict() -> tuple[Method[Any] | None, Predictions, Reading | None]:
        try:
            method = fit_method(cell.variant, refusals.task, context)
        except CannotFitError as refusal:
            if not cell.control:
                raise
            with context.tracker.phase("fit"):
                context.warn(f"It refused to fit, which counts as guessing the majority class. {refusal.cause}")
            return None, Predictions(majority), None
        with context.tracker.phase("predict"):
            return method, *predict_rows(method, [row.text for row in rows], task.classes, context)[:2]

    method, predictions, reading = refusals.retrying(fit_and_predict)
    context.require_usable_answers()
    score(cell, result, predictions, reading.activations if reading else None, folder)

    if isinstance(method, ConceptMethod) and reading:
        measure_concepts(cell, method, reading, result, context)
        context.require_usable_answers()
    if method is not None and can_save(method):
        # A method that has no use for the embedder is not made to load one.
        has_embedder = any("embedder" in context.tracker.phases[phase].models for phase in METHOD_PHASES)
        with context.tracker.phase(CALIBRATION_PHASE):
            # Never on scored rows, and never where it would cost calls.
            calibration = None
            if len(cell.sample.spare) >= LEAST_CALIBRATION_ROWS and not calls_models(
                context.tracker.phases["predict"].models
            ):
                calibration = calibrate_on_spare_rows(method, cell.sample, context)
            known, _ = KnownTexts.of(task, context.embedder if has_embedder else None)
        save_model(
            folder / "model", method, model_info(cell, result.concept_checks, context, known, calibration), known
        )

    metrics = result.metrics
    if cell.control and (real := cell.control.accuracy) is not None:
        level = accuracy(gold, majority)
        metrics.lead_needing_meaning = lead_needing_meaning(real, accuracy(gold, predictions.labels), level)


def score(cell: Cell, result: Result, predictions: Predictions, activations: np.ndarray | None, folder: Path) -> None:
    """Store the predictions of the cell's scored rows, and their figures."""
    gold, labels, metrics = [row.label for row in cell.sample.evaluation], predictions.labels, result.metrics
    if 2 * (unparsed := list(labels).count(None)) > len(labels):
        raise UnusableAnswersError(f"The method gave no class for {unparsed:,} of {len(labels):,} texts.")
    _write_predictions(cell, predictions, activations, folder)
    metrics.accuracy, metrics.macro_f1, metrics.unparsed = accuracy(gold, labels), macro_f1(gold, labels), unparsed
    metrics.majority_accuracy = accuracy(gold, [commonest(gold)] * len(gold))


def model_info(
    cell: Cell, checks: list[ConceptCheck], context: CellContext, known: KnownTexts, calibration: Calibration | None
) -> ModelInfo:
    for_novelty = {"embedder": context.models.identity("embedder")} if known.vectors.size else {}
    code, settings = cell.variant.code, cell.settings
    return ModelInfo(
        method=cell.variant.method,
        params=cell.variant.portable_params,
        classes=cell.sample.task.classes,
        seed=cell.seed,
        settings=settings.model_dump(include=settings.shaping("saved")),
        models=context.tracker.phases["predict"].models | for_novelty,
        text_column=cell.dataset.text_columns if cell.dataset.files else "text",
        no_header=cell.dataset.no_header,
        training_files=list(cell.data_file_hashes),
        checks=checks,
        checked_by=settings.judge if checks else None,
        user_code=code.key if code else None,
        user_source=code.own_source if code else None,
        calibration=calibration,
    )


def calibrate_on_spare_rows(method: Method[Any], sample: Sample, context: CellContext) -> Calibration:
    rows, classes = sample.calibration_rows, sample.task.classes
    gold = [row.label for row in rows]
    predictions = predict_rows(method, [row.text for row in rows], classes, context).predictions
    # The classes took turns, so each is weighted back to its share.
    weights = np.array([sample.class_shares[label] / gold.count(label) for label in gold])
    return Calibration.fit(predictions, gold, classes, weights)


def _write_predictions(cell: Cell, predictions: Predictions, activations: np.ndarray | None, folder: Path) -> None:
    arrays = {"scores": predictions.scores, "activations": activations}
    lines = (
        {"index": row.position, "gold": row.label, "predicted": predictions.labels[at]}
        | {name: [float(f"{value:.5g}") for value in rows[at]] for name, rows in arrays.items() if rows is not None}
        for at, row in enumerate(cell.sample.evaluation)
    )
    write_text(folder / PREDICTIONS_FILE, "".join(compact_json(line) + "\n" for line in lines))
