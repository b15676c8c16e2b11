"""The concept metrics of one cell. What they ask of models is billed apart from the method."""

from typing import Any

import numpy as np

from cbmbench.contract.context import Context
from cbmbench.contract.method import ConceptMethod
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import stratified
from cbmbench.llm.annotation import Annotator, annotator_for
from cbmbench.metrics import concepts, faithfulness
from cbmbench.metrics.task import accuracy
from cbmbench.runs.plan import Cell
from cbmbench.runs.record import Result

JUDGE_STEP = "judge concepts"


def judge_of(context: Context) -> Annotator:
    return annotator_for(context._purchaser("judge"))


def judged_rows(cell: Cell) -> list[Row]:
    return stratified(cell.sample.evaluation, cell.settings.concept_sample)


def judge_concepts(
    cell: Cell, method: ConceptMethod[Any], all_activations: np.ndarray, result: Result, context: Context
) -> None:
    task, scored, rows, metrics = cell.sample.task, cell.sample.evaluation, judged_rows(cell), result.metrics
    places = {row.position: place for place, row in enumerate(scored)}
    activations = all_activations[[places[row.position] for row in rows]]
    texts, gold = [row.text for row in rows], [row.label for row in rows]
    descriptions = [concept.description for concept in method.concepts]
    truth = judge_of(context).annotate([(texts, descriptions)], JUDGE_STEP)[0] == 1

    scores = concepts.concept_scores(method, activations, truth, gold)
    result.concept_sample, result.concept_scores = len(rows), scores
    metrics.concept_f1 = concepts.mean_of_defined(score.f1 for score in scores)
    metrics.concept_auc = concepts.mean_of_defined(score.auc for score in scores)
    metrics.concept_auc_within_classes = concepts.mean_of_defined(score.auc_within_classes for score in scores)
    if (labelled := method.bank_labels(texts, context)) is not None:
        metrics.bank_f1 = concepts.two_sided_f1(labelled, concepts.detections(method, activations))
    metrics.diversity = concepts.diversity(context.embedder.encode([concept.name for concept in method.concepts]))

    curves = faithfulness.intervention_curves(method, activations, truth, gold, cell.seed)
    metrics.accuracy_by_interventions, metrics.accuracy_by_interventions_on_errors = curves
    if (edited := method.intervene(texts, activations, truth, context)) is not None:
        metrics.accuracy_after_own_intervention = accuracy(gold, method.decide(edited).labels)
    train = method.activations(task.texts, context), task.labels
    metrics.leakage = faithfulness.leakage(method, train, (all_activations, [row.label for row in scored]))
