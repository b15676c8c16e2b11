"""Fit a cell's method, predict, and score it. The judge's work is billed apart from the method's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, Method, Predictions, can_save, checked
from cbmbench.data.sampling import commonest
from cbmbench.errors import CannotFitError, CbmbenchError, UnusableAnswersError
from cbmbench.files import compact_json, write_text
from cbmbench.metrics.scores import accuracy, macro_f1
from cbmbench.results import PREDICTIONS_FILE, Result, lead_needing_meaning
from cbmbench.runner.concept_figures import measure_concepts
from cbmbench.runner.context import CellContext
from cbmbench.runner.model_files import save_model
from cbmbench.runner.plan import Cell
from cbmbench.runner.refusals import Refusals
from cbmbench.runner.rows import write_row_hashes


def measure(cell: Cell, result: Result, folder: Path, context: CellContext) -> None:
    task, rows = cell.sample.task, cell.sample.evaluation
    write_row_hashes(cell.sample, folder)
    scored = dict(zip(cell.sample.scored_numbers, (row.text for row in rows), strict=True))
    refusals = Refusals(task, cell.sample.train_numbers, scored, context)

    gold = [row.label for row in rows]
    majority = [commonest(gold)] * len(gold)

    def fit_and_predict() -> tuple[Method[Any] | None, Predictions, np.ndarray | None]:
        method = cell.variant.create()
        with context.tracker.phase("fit"):
            try:
                method.check(refusals.task, context)
                method.fit(refusals.task, context)
            except CannotFitError as refusal:
                if not cell.control:
                    raise
                cause = str(refusal).partition(". ")[0].removesuffix(".")
                context.warn(f"It refused to fit, which counts as guessing the majority class. {cause}.")
                return None, Predictions(majority), None
        context.require_usable_answers()
        with context.tracker.phase("predict"):
            return method, *_predict(method, [row.text for row in rows], context)

    method, predictions, activations = refusals.retrying(fit_and_predict)
    context.require_usable_answers()
    labels = checked(predictions, len(rows), task.classes).labels
    if 2 * (unparsed := list(labels).count(None)) > len(labels):
        raise UnusableAnswersError(f"The method gave no class for {unparsed:,} of {len(labels):,} texts.")
    _write_predictions(cell, predictions, activations, folder)

    if isinstance(method, ConceptMethod) and activations is not None:
        measure_concepts(cell, method, activations, result, context)
        context.require_usable_answers()
    if method is not None and can_save(method):
        save_model(folder / "model", method, cell, context.tracker, result.concept_checks)

    metrics = result.metrics
    metrics.accuracy, metrics.macro_f1, metrics.unparsed = accuracy(gold, labels), macro_f1(gold, labels), unparsed
    metrics.majority_accuracy = accuracy(gold, majority)
    if cell.control and (real := cell.control.accuracy) is not None:
        metrics.lead_needing_meaning = lead_needing_meaning(real, metrics.accuracy, metrics.majority_accuracy)


def _write_predictions(cell: Cell, predictions: Predictions, activations: np.ndarray | None, folder: Path) -> None:
    arrays = {"scores": predictions.scores, "activations": activations}
    lines = (
        {"index": row.position, "gold": row.label, "predicted": predictions.labels[at]}
        | {name: [float(f"{value:.5g}") for value in rows[at]] for name, rows in arrays.items() if rows is not None}
        for at, row in enumerate(cell.sample.evaluation)
    )
    write_text(folder / PREDICTIONS_FILE, "".join(compact_json(line) + "\n" for line in lines))


def _predict(method: Method[Any], texts: Sequence[str], context: Context) -> tuple[Predictions, np.ndarray | None]:
    if not isinstance(method, ConceptMethod):
        return method.predict(texts, context), None
    # Through `decide`, so that nothing but the concepts can reach the prediction.
    activations = np.asarray(method.activations(texts, context))
    if activations.shape != (len(texts), len(method.concepts)) or not np.isfinite(activations).all():
        raise CbmbenchError("The method's activations must be finite, with one row a text and one column a concept.")
    return method.decide(activations), activations
