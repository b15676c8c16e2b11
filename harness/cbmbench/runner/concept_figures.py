"""Hold a fitted method's concepts against people's labels and the judge's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbmbench.api.method import ConceptMethod
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import JUDGE_SEED, in_turns, spare_count, stratified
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
from cbmbench.results import Result
from cbmbench.runner.concept_lists import people_labels
from cbmbench.runner.context import CellContext
from cbmbench.runner.plan import Cell
from cbmbench.runner.rows import text_ids

JUDGE_STEP = "judge concepts"
CHECK_STEP = "check concepts"


def judged_rows(cell: Cell) -> list[Row]:
    """A control's concepts are checked, but not scored."""
    return [] if cell.control else stratified(cell.sample.evaluation, cell.settings.concept_sample)


def measure_concepts(
    cell: Cell, method: ConceptMethod[Any], activations: np.ndarray, result: Result, context: CellContext
) -> None:
    result.concepts, result.metrics.n_concepts = list(method.concepts), len(method.concepts)
    figures = _Figures(cell, method, activations, result, context)
    with context.tracker.phase("judge"):
        by_judge = figures.add_judge_scores() if cell.is_judged and not cell.control else None
        if (by_people := figures.add_people_scores()) is not None:
            result.metrics.reference_labels = "people"
            figures.add_interventions(by_people)
            figures.add_counterfactuals(by_people)
        elif by_judge is not None:
            result.metrics.reference_labels = "judge"
            figures.add_interventions(by_judge)
        if cell.is_judged:
            figures.add_check()


class _Figures:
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
            self._result.concept_checks = checks = self._check()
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
        rows = judged_rows(self._cell)
        judged, texts = [places[row.position] for row in rows], [row.text for row in rows]
        descriptions = [concept.description for concept in method.concepts]
        reference = np.full(self._activations.shape, np.nan)
        reference[judged] = context.judge.annotate([(texts, descriptions)], JUDGE_STEP)[0] == 1
        result.concept_sample, result.concept_scores = len(rows), self._scores(reference, "concept")
        if (labelled := method.bank_labels(texts, context)) is not None:
            metrics.bank_f1 = two_sided_f1(labelled, self._detected[judged])
        metrics.diversity = diversity(context.embedder.encode(self._names))
        return reference

    def add_people_scores(self) -> np.ndarray | None:
        cell = self._cell
        if not cell.dataset.labelled_concepts or (cell.control and cell.control.kind == "irrelevant"):
            return None
        is_given = cell.concept_list is not None
        reference = people_labels(self._method.concepts, cell.dataset, cell.sample.scored_annotations, is_given)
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
        if (edited := method.intervene(texts, activations, truth, self._context)) is not None:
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

    def _check(self) -> list[ConceptCheck]:
        method, context = self._method, self._context
        calls_models = bool({"llm", "annotator"} & context.tracker.phases["predict"].models.keys())
        rows = checked_rows(self._cell, calls_models)
        texts = [row.text for row in rows]

        def judge(asked: dict[int, list[int]]) -> list[np.ndarray]:
            groups = [([texts[row] for row in asked[at]], [method.concepts[at].description]) for at in asked]
            return [verdicts[:, 0] == 1 for verdicts in context.judge.annotate(groups, CHECK_STEP)]

        activations, labels = np.asarray(method.activations(texts, context)), [row.label for row in rows]
        leads = np.zeros(len(rows))
        if (scores := method.decide(activations).scores) is not None:
            is_its_class = np.equal.outer(labels, self._cell.sample.task.classes)
            leads = scores[is_its_class] - np.where(is_its_class, -np.inf, scores).max(axis=1)
        return check_concepts(self._names, activations, labels, leads, judge)


def checked_rows(cell: Cell, calls_models: bool) -> Sequence[Row]:
    """Training rows that the method has not seen, since it may have learnt its shots by heart.

    The shots join them where those are fewer, and stand alone where each new text would cost a call.
    """
    task, spare = cell.sample.task, () if calls_models else cell.sample.spare
    if len(spare) >= min(len(task.texts), spare_count(task.classes)):
        return spare
    shots = [Row(at, text, label) for at, (text, label) in enumerate(zip(task.texts, task.labels, strict=True))]
    return [*spare, *in_turns(shots, JUDGE_SEED)][: spare_count(task.classes)]
