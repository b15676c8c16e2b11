"""Hold a fitted method's concepts against people's labels and the judge's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbmbench.accounting.usage import calls_models
from cbmbench.api.method import ConceptMethod, Intervenes, Task
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import JUDGE_SEED, Sample, in_turns, spare_count, stratified
from cbmbench.errors import ReplayMissError, SpendLimitError
from cbmbench.metrics.concept_check import ConceptCheck, check_concepts, unmatched_share
from cbmbench.metrics.interventions import counterfactuals, intervention_curves, leakage, with_reference
from cbmbench.metrics.scores import (
    ConceptScore,
    accuracy,
    concept_margins,
    concept_scores,
    detections,
    diversity,
    mean_scores,
    two_sided_f1,
)
from cbmbench.results.schema import Result
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_lists import people_labels
from cbmbench.runner.rows import text_ids
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.fitting import checked_activations

JUDGE_STEP = "judge concepts"
CHECK_STEP = "check concepts"
FINAL_MODEL_ROWS = 300


def measure_concepts(
    cell: Cell, method: ConceptMethod[Any], activations: np.ndarray, result: Result, context: CellContext
) -> None:
    result.concepts, result.metrics.n_concepts = list(method.concepts), len(method.concepts)
    scorer = _Scorer(cell, method, activations, result, context)
    with context.tracker.phase("judge"):
        by_judge = scorer.add_judge_scores() if cell.is_judged and not cell.control else None
        if (by_people := scorer.add_people_scores()) is not None:
            result.metrics.reference_labels = "people"
            scorer.add_interventions(by_people)
            scorer.add_counterfactuals(by_people)
        elif by_judge is not None:
            result.metrics.reference_labels = "judge"
            scorer.add_interventions(by_judge)
        if cell.is_judged:
            scorer.add_check()


def measure_final_concepts(cell: Cell, method: ConceptMethod[Any], result: Result, context: CellContext) -> None:
    """Of a model that has learnt every row's class, but not people's concept labels. No metric is about classes."""
    result.concepts, result.metrics.n_concepts = list(method.concepts), len(method.concepts)
    sample = cell.sample
    with context.tracker.phase("judge"):
        is_labelled = ~np.isnan(_people_labels(cell, method)).all(axis=1)
        drawn = set(stratified(sample.evaluation, FINAL_MODEL_ROWS))
        sample = sample.scoring([at for at, row in enumerate(sample.evaluation) if is_labelled[at] or row in drawn])
        spare = []
        if cell.is_judged and sample.unlabelled and not _calls_models(context):
            guesses = zip(sample.unlabelled, method.predict(sample.unlabelled, context).labels, strict=True)
            spare = [Row(at, text, label) for at, (text, label) in enumerate(guesses) if label]
        activations = checked_activations(method, [row.text for row in sample.evaluation], context)
        scorer = _Scorer(replace(cell, sample=replace(sample, spare=spare)), method, activations, result, context)
        if scorer.add_people_scores() is not None:
            result.metrics.reference_labels = "people"
        if cell.is_judged:
            scorer.add_check()


def _people_labels(cell: Cell, method: ConceptMethod[Any]) -> np.ndarray:
    texts = [row.text for row in cell.sample.evaluation]
    return people_labels(method.concepts, cell.dataset, cell.concept_list, texts, cell.sample.scored_annotations)


def _calls_models(context: CellContext) -> bool:
    return calls_models(context.tracker.phases["predict"].models)


class _Scorer:
    """Reference labels are (scored rows, concepts): 1, 0, or NaN where they are unknown."""

    def __init__(
        self, cell: Cell, method: ConceptMethod[Any], activations: np.ndarray, result: Result, context: CellContext
    ) -> None:
        self._cell = cell
        self._method = method
        self._activations = activations
        self._result = result
        self._context = context
        self._names = [concept.name for concept in method.concepts]
        self._detected = detections(method, activations)

    def add_check(self) -> None:
        try:
            self._result.concept_checks = checks = run_check(self._method, self._cell.sample, self._context)
        except ReplayMissError:
            self._context.warn("The cache lacks the judge's answers for the concept check, so the model is unchecked.")
            return
        except SpendLimitError:  # the cell is whole without it, and the next run tries again
            self._context.warn("The spend limit left the concepts unchecked. Repeat the run with a higher limit.")
            return
        passed, metrics = [check.passed for check in checks], self._result.metrics
        metrics.concepts_passed, metrics.called_present = sum(passed), float((self._detected & passed).mean())
        if self._gives_scores():
            margins = concept_margins(self._method, self._cell.sample.task.classes, self._activations)
            metrics.unmatched_share = float(unmatched_share(margins, checks).mean())

    def add_judge_scores(self) -> np.ndarray:
        method, context, result, metrics = self._method, self._context, self._result, self._result.metrics
        places = {row.position: place for place, row in enumerate(self._cell.sample.evaluation)}
        rows = self._cell.judged_rows
        judged, texts = [places[row.position] for row in rows], [row.text for row in rows]
        descriptions = [concept.description for concept in method.concepts]
        reference = np.full(self._activations.shape, np.nan)
        reference[judged] = context.judge.annotate([(texts, descriptions)], JUDGE_STEP)[0] == 1
        result.concept_sample, result.concept_scores = len(rows), self._scores(reference, "concept")
        if (labelled := method.bank_labels(texts, context)) is not None:
            metrics.bank_f1 = two_sided_f1(labelled, self._detected[judged])
            result.bank_outcomes = ["".join(map(str, column)) for column in (2 * labelled + self._detected[judged]).T]
        metrics.diversity = diversity(context.embedder.encode(self._names))
        return reference

    def add_people_scores(self) -> np.ndarray | None:
        cell = self._cell
        if cell.control and cell.control.kind == "irrelevant":
            return None
        reference = _people_labels(cell, self._method)
        if np.isnan(reference).all():
            return None
        self._result.human_concept_scores = self._scores(reference, "human_concept")
        return reference

    def add_interventions(self, all_reference: np.ndarray) -> None:
        method, sample, metrics = self._method, self._cell.sample, self._result.metrics
        known = np.flatnonzero(~np.isnan(all_reference).all(axis=1)).tolist()
        activations, reference, ids = self._activations[known], all_reference[known], text_ids(sample)
        texts, gold = [sample.evaluation[at].text for at in known], [sample.evaluation[at].label for at in known]
        curves = intervention_curves(method, activations, reference, gold, self._cell.seed)
        metrics.accuracy_by_interventions, metrics.accuracy_by_interventions_on_errors = curves
        all_set = method.decide(with_reference(method, activations, reference))
        metrics.accuracy_with_reference_labels = accuracy(gold, all_set.labels)
        truth = np.where(np.isnan(reference), self._detected[known], reference == 1)
        edited = method.intervene(texts, activations, truth, self._context) if isinstance(method, Intervenes) else None
        if edited is not None:
            metrics.accuracy_after_own_intervention = accuracy(gold, method.decide(edited).labels)
        metrics.leakage = leakage(activations, reference, gold, [ids[at] for at in known])

    def add_counterfactuals(self, reference: np.ndarray) -> None:
        rows = list(enumerate(self._cell.sample.scored_annotations))
        originals = {row.family: at for at, row in rows if row.family and not row.is_edit}
        pairs = [(originals[row.family], at) for at, row in rows if row.is_edit and row.family in originals]
        if self._gives_scores() and (found := counterfactuals(self._method, self._activations, reference, pairs)):
            for name, value in found._asdict().items():
                setattr(self._result.metrics, f"counterfactual_{name}", value)

    def _gives_scores(self) -> bool:
        decision = self._method.decide(self._activations)
        return decision.scores is not None and None not in decision.labels

    def _scores(self, reference: np.ndarray, prefix: str) -> list[ConceptScore]:
        gold = [row.label for row in self._cell.sample.evaluation]
        scores = concept_scores(self._names, self._activations, self._detected, reference, gold)
        for figure, mean in mean_scores(scores).items():
            setattr(self._result.metrics, f"{prefix}_{figure}", mean)
        return scores


def run_check(method: ConceptMethod[Any], sample: Sample, context: CellContext) -> list[ConceptCheck]:
    """The context's phase "predict" must show the models that the method predicts with."""
    rows, classes = checked_rows(sample.task, () if _calls_models(context) else sample.spare), sample.task.classes
    texts, labels = [row.text for row in rows], [row.label for row in rows]

    def judge(asked: dict[int, list[int]]) -> list[np.ndarray]:
        groups = [([texts[row] for row in asked[at]], [method.concepts[at].description]) for at in asked]
        return [verdicts[:, 0] == 1 for verdicts in context.judge.annotate(groups, CHECK_STEP)]

    activations, margins = np.asarray(method.activations(texts, context)), np.zeros(len(rows))
    if (scores := method.decide(activations).scores) is not None:
        is_its_class = np.equal.outer(labels, classes)
        margins = scores[is_its_class] - np.where(is_its_class, -np.inf, scores).max(axis=1)
    return check_concepts([concept.name for concept in method.concepts], activations, labels, margins, judge)


def checked_rows(task: Task, spare: Sequence[Row]) -> Sequence[Row]:
    """The `spare` rows, which the method has not seen, since it may have learnt its shots by heart.

    The shots join them where those are fewer. Give none where each new text would cost a call.
    """
    if len(spare) >= min(len(task.texts), spare_count(task.classes)):
        return spare
    shots = [Row(at, text, label) for at, (text, label) in enumerate(zip(task.texts, task.labels, strict=True))]
    return [*spare, *in_turns(shots, JUDGE_SEED)][: spare_count(task.classes)]
