"""Fit a cell's method, predict, and score it. The judge's work is billed apart from the method's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, Method, Predictions, can_save, checked
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import stratified
from cbmbench.errors import CbmbenchError, UnusableAnswersError
from cbmbench.files import compact_json, write_text
from cbmbench.metrics.scores import (
    accuracy,
    concept_scores,
    detections,
    diversity,
    intervention_curves,
    leakage,
    macro_f1,
    mean_of_defined,
    two_sided_f1,
)
from cbmbench.results import PREDICTIONS_FILE, Result
from cbmbench.runner.context import CellContext
from cbmbench.runner.model_files import save_model
from cbmbench.runner.plan import Cell
from cbmbench.runner.refusals import Refusals
from cbmbench.runner.rows import write_row_hashes

JUDGE_STEP = "judge concepts"


def measure(cell: Cell, result: Result, folder: Path, context: CellContext) -> None:
    task, rows = cell.sample.task, cell.sample.evaluation
    write_row_hashes(cell.sample, folder)
    scored = dict(zip(cell.sample.scored_numbers, (row.text for row in rows), strict=True))
    refusals = Refusals(task, cell.sample.train_numbers, scored, context)

    def fit_and_predict() -> tuple[Method[Any], Predictions, np.ndarray | None]:
        method = cell.variant.create()
        with context.tracker.phase("fit"):
            method.check(refusals.task, context)
            method.fit(refusals.task, context)
        context.require_usable_answers()
        with context.tracker.phase("predict"):
            return method, *_predict(method, [row.text for row in rows], context)

    method, predictions, activations = refusals.retrying(fit_and_predict)
    context.require_usable_answers()
    labels = checked(predictions, len(rows), task.classes).labels
    if 2 * (unparsed := list(labels).count(None)) > len(labels):
        raise UnusableAnswersError(f"The method gave no class for {unparsed:,} of {len(labels):,} texts.")
    gold = [row.label for row in rows]
    write_text(
        folder / PREDICTIONS_FILE,
        "".join(
            compact_json({"index": row.position, "gold": row.label, "predicted": label}) + "\n"
            for row, label in zip(rows, labels, strict=True)
        ),
    )
    if can_save(method):
        save_model(folder / "model", method, cell, context.tracker)

    metrics = result.metrics
    if isinstance(method, ConceptMethod) and activations is not None:
        metrics.n_concepts = len(method.concepts)
        if cell.is_judged:
            with context.tracker.phase("judge"):
                judge_concepts(cell, method, activations, result, context)
            context.require_usable_answers()
    metrics.accuracy, metrics.macro_f1 = accuracy(gold, labels), macro_f1(gold, labels)
    metrics.unparsed = unparsed


def _predict(method: Method[Any], texts: Sequence[str], context: Context) -> tuple[Predictions, np.ndarray | None]:
    if not isinstance(method, ConceptMethod):
        return method.predict(texts, context), None
    # Through `decide`, so that nothing but the concepts can reach the prediction.
    activations = np.asarray(method.activations(texts, context))
    if activations.shape != (len(texts), len(method.concepts)) or not np.isfinite(activations).all():
        raise CbmbenchError("The method's activations must be finite, with one row a text and one column a concept.")
    return method.decide(activations), activations


def judged_rows(cell: Cell) -> list[Row]:
    return stratified(cell.sample.evaluation, cell.settings.concept_sample)


def judge_concepts(
    cell: Cell, method: ConceptMethod[Any], all_activations: np.ndarray, result: Result, context: CellContext
) -> None:
    task, scored, rows, metrics = cell.sample.task, cell.sample.evaluation, judged_rows(cell), result.metrics
    places = {row.position: place for place, row in enumerate(scored)}
    activations = all_activations[[places[row.position] for row in rows]]
    texts, gold = [row.text for row in rows], [row.label for row in rows]
    descriptions = [concept.description for concept in method.concepts]
    truth = context.judge.annotate([(texts, descriptions)], JUDGE_STEP)[0] == 1

    scores = concept_scores(method, activations, truth, gold)
    result.concept_sample, result.concept_scores = len(rows), scores
    metrics.concept_f1 = mean_of_defined(score.f1 for score in scores)
    metrics.concept_auc = mean_of_defined(score.auc for score in scores)
    metrics.concept_auc_within_classes = mean_of_defined(score.auc_within_classes for score in scores)
    if (labelled := method.bank_labels(texts, context)) is not None:
        metrics.bank_f1 = two_sided_f1(labelled, detections(method, activations))
    metrics.diversity = diversity(context.embedder.encode([concept.name for concept in method.concepts]))

    curves = intervention_curves(method, activations, truth, gold, cell.seed)
    metrics.accuracy_by_interventions, metrics.accuracy_by_interventions_on_errors = curves
    if (edited := method.intervene(texts, activations, truth, context)) is not None:
        metrics.accuracy_after_own_intervention = accuracy(gold, method.decide(edited).labels)
    train = method.activations(task.texts, context), task.labels
    metrics.leakage = leakage(method, train, (all_activations, [row.label for row in scored]))
