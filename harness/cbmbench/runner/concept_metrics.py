"""Hold a fitted method's concepts against people's labels and the judge's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from cbmbench.accounting.usage import calls_models
from cbmbench.api.method import ConceptMethod, Intervenes, Reading, decided_by_concepts, decision, read_concepts
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import JUDGE_SEED, SPARE_ROWS, Sample, in_turns, stratified
from cbmbench.errors import ReplayMissError, SpendLimitError
from cbmbench.metrics.concept_check import OVERRULED, ConceptCheck, check_concepts, unmatched_share, verdicts_of
from cbmbench.metrics.interventions import counterfactuals, intervention_curves, leakage, with_reference
from cbmbench.metrics.reasons import recovery, supporting_concepts, swapped
from cbmbench.metrics.scores import (
    ConceptScore,
    accuracy,
    concept_margins,
    concept_scores,
    detections,
    diversity,
    mean_of_defined,
    mean_scores,
    two_sided_f1,
)
from cbmbench.results.schema import Result
from cbmbench.runner.cell import Cell
from cbmbench.runner.concept_lists import LIST_PARAMETERS, hidden_labels, people_labels
from cbmbench.runner.rows import text_ids
from cbmbench.workspace.context import CellContext

JUDGE_STEP = "judge concepts"
CHECK_STEP = "check concepts"
REASON_STEP = "judge reasons"
FINAL_MODEL_ROWS = 300
MOST_SEARCHED, SEARCHED_AT_A_PRICE = 10_000, 160


def measure_concepts(
    cell: Cell, method: ConceptMethod[Any], reading: Reading, result: Result, context: CellContext
) -> None:
    result.concepts, result.metrics.n_concepts = list(method.concepts), len(method.concepts)
    scorer = _Scorer(cell, method, reading, result, context)
    scorer.add_fallback()
    with context.tracker.phase("judge"):
        by_judge = scorer.add_judge_scores() if cell.is_judged and not cell.control else None
        if (by_people := scorer.add_people_scores()) is not None:
            result.metrics.reference_labels = "people"
            scorer.add_interventions(by_people)
            scorer.add_counterfactuals(by_people)
        elif by_judge is not None:
            result.metrics.reference_labels = "judge"
            if not np.isnan(by_judge).all(axis=0).any():
                scorer.add_interventions(by_judge)
        if cell.is_checked:
            scorer.add_check()
        scorer.add_reasons(by_people)
        scorer.add_recovery()


def measure_final_concepts(
    cell: Cell, method: ConceptMethod[Any], untaught: ConceptMethod[Any], result: Result, context: CellContext
) -> None:
    """Of a model that has learnt every row's class, so no metric is about classes.

    People's concept labels score the `untaught` fit, which is the model itself unless that has learnt from them.
    """
    result.concepts, result.metrics.n_concepts = list(method.concepts), len(method.concepts)
    sample = cell.sample
    with context.tracker.phase("judge"):
        is_labelled = ~np.isnan(_people_labels(cell, method)).all(axis=1)
        drawn = set(stratified(sample.evaluation, FINAL_MODEL_ROWS))
        sample = sample.scoring([at for at, row in enumerate(sample.evaluation) if is_labelled[at] or row in drawn])
        texts, scored = [row.text for row in sample.evaluation], replace(cell, sample=sample)
        scorer, before = (
            _Scorer(scored, fitted, read_concepts(fitted, texts, context), result, context)
            for fitted in (method, untaught)
        )
        by_people = before.add_people_scores() if untaught.concepts == method.concepts else None
        if by_people is not None:
            result.metrics.reference_labels = "people"
        if cell.is_checked:
            scorer.add_check()
        scorer.add_reasons(by_people if untaught is method else None)
        scorer.add_recovery()


def _people_labels(cell: Cell, method: ConceptMethod[Any]) -> np.ndarray:
    texts = [row.text for row in cell.sample.evaluation]
    return people_labels(method.concepts, cell.dataset, cell.concept_list, texts, cell.sample.scored_annotations)


def _calls_models(context: CellContext) -> bool:
    return calls_models(context.tracker.phases["predict"].models)


class _Scorer:
    """Reference labels are (scored rows, concepts): 1, 0, or NaN where they are unknown."""

    def __init__(
        self, cell: Cell, method: ConceptMethod[Any], reading: Reading, result: Result, context: CellContext
    ) -> None:
        self._cell = cell
        self._method = method
        self._reading, self._activations = reading, reading.activations
        self._result = result
        self._context = context
        self._names = [concept.name for concept in method.concepts]
        self._detected = detections(method, reading.activations)
        self._places = {row: place for place, row in enumerate(cell.sample.evaluation)}

    def add_fallback(self) -> None:
        if self._reading.fallback is not None:
            gold, metrics = [row.label for row in self._cell.sample.evaluation], self._result.metrics
            metrics.decided_by_concepts = float(decided_by_concepts(self._method, self._reading).mean())
            metrics.accuracy_without_fallback = accuracy(gold, self._method.decide(self._activations).labels)

    def add_reasons(self, by_people: np.ndarray | None) -> None:
        """People's label confirms or refutes a reason where there is one, and otherwise the judge's."""
        method, cell, metrics, rows = self._method, self._cell, self._result.metrics, self._cell.sample.evaluation
        if not self._gives_scores():
            return
        verdicts = verdicts_of(self._result.concept_checks, len(self._names))
        shown = (
            [at for at in columns if verdicts[at] != "failed"]
            for columns in supporting_concepts(method, cell.sample.task.classes, self._reading)
        )
        reasons = {row: columns[0] for row, columns in enumerate(shown) if columns}
        metrics.reason_share, metrics.true_reasons = len(reasons) / len(rows), None if reasons else 0.0
        if not cell.is_checked or cell.control:
            return
        drawn = [
            self._places[row] for row in stratified([rows[at] for at in reasons], cell.settings.judge_sample.reasons)
        ]
        own, others = (
            {at: reasons[at] for at in drawn},
            swapped(reasons, method.decide(self._activations).labels, drawn),
        )
        truth = np.full(self._activations.shape, np.nan) if by_people is None else by_people.copy()
        asked: dict[int, list[int]] = {}
        for row, column in dict.fromkeys([*own.items(), *others.items()]):
            if np.isnan(truth[row, column]):
                asked.setdefault(column, []).append(row)
        with self._unless_unanswered("its reasons are not scored"):
            margins = _judge(asked, [row.text for row in rows], method, REASON_STEP, self._context)
            for column, answers in zip(asked, margins, strict=True):
                truth[asked[column], column] = answers > 0
            metrics.reason_precision, metrics.reason_precision_swapped = (
                mean_of_defined(float(truth[pair]) for pair in pairs.items()) for pairs in (own, others)
            )
            metrics.true_reasons, self._result.reasons_judged = (
                metrics.reason_share * (metrics.reason_precision or 0),
                len(own),
            )

    def add_recovery(self) -> None:
        cell, result = self._cell, self._result
        if cell.sample.task.concepts or cell.variant.file_contents.keys() & LIST_PARAMETERS:
            return
        names, hidden = hidden_labels(cell.dataset, cell.sample.scored_annotations)
        if matches := recovery(self._names, self._detected, names, hidden):
            result.recovery, result.metrics.concepts_to_recover = matches, len(matches)
            result.metrics.concepts_recovered = sum(match.concept is not None for match in matches)

    def add_check(self) -> None:
        with self._unless_unanswered("its concepts are unchecked"):
            self._result.concept_checks = checks = run_check(self._method, self._cell, self._context)
            verdicts, metrics = np.array(verdicts_of(checks, 0)), self._result.metrics
            metrics.concepts_passed, metrics.concepts_failed = (
                int((verdicts == v).sum()) for v in ("passed", "failed")
            )
            metrics.called_present = float((self._detected & (verdicts != "failed")).mean())
            if self._gives_scores():
                margins = concept_margins(self._method, self._cell.sample.task.classes, self._activations)
                by_concepts = decided_by_concepts(self._method, self._reading)
                metrics.unmatched_share = float((unmatched_share(margins, checks) * by_concepts).mean())

    @contextmanager
    def _unless_unanswered(self, consequence: str) -> Iterator[None]:
        """The cell is whole without that part, and the next run tries it again."""
        try:
            yield
        except ReplayMissError:
            self._context.warn(f"The cache lacks some of the judge's answers, so {consequence}.")
        except SpendLimitError:
            self._context.warn(f"The spend limit was reached, so {consequence}. Repeat the run with a higher limit.")

    def add_judge_scores(self) -> np.ndarray:
        method, context, result, metrics = self._method, self._context, self._result, self._result.metrics
        rows, count = self._cell.judged_rows, len(method.concepts)
        judged, texts = [self._places[row] for row in rows], [row.text for row in rows]
        columns = sorted(np.random.default_rng(0).permutation(count)[: self._cell.settings.judge_sample.concepts])
        descriptions = [method.concepts[at].description for at in columns]
        reference = np.full(self._activations.shape, np.nan)
        reference[np.ix_(judged, columns)] = context.judge.annotate([(texts, descriptions)], JUDGE_STEP)[0] == 1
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
        *curves, right_after = intervention_curves(method, activations, reference, gold, self._cell.seed)
        metrics.accuracy_by_interventions, metrics.accuracy_by_interventions_on_errors = curves
        if metrics.reference_labels == "people":
            labels = decision(method, self._reading, sample.task.classes).labels
            right = np.array(
                [label == row.label for label, row in zip(labels, sample.evaluation, strict=True)], dtype=float
            )
            right[known] = right_after
            self._result.right_after_interventions = right.round(2).tolist()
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


def run_check(method: ConceptMethod[Any], cell: Cell, context: CellContext) -> list[ConceptCheck]:
    """The context's phase "predict" must show the models that the method predicts with."""
    known = searched_texts(cell.sample, costs_calls=_calls_models(context))
    texts, names = list(known), [concept.name for concept in method.concepts]
    reading = read_concepts(method, texts, context)
    guesses = decision(method, reading, cell.sample.task.classes).labels
    labels = [label or guess or "" for label, guess in zip(known.values(), guesses, strict=True)]

    def judge(asked: dict[int, list[int]]) -> list[np.ndarray]:
        return _judge(asked, texts, method, CHECK_STEP, context)

    checks = check_concepts(names, reading.activations, detections(method, reading.activations), labels, judge)
    overruled = cell.concept_list.verdicts if cell.concept_list and not cell.control else {}
    return [
        check.model_copy(update={"verdict": overruled[check.name], "cause": OVERRULED})
        if check.name in overruled
        else check
        for check in checks
    ]


def searched_texts(sample: Sample, costs_calls: bool) -> dict[str, str | None]:
    """The texts in which the check looks for a concept, with their classes where those are known. None is scored.

    Where each new text would cost a call, they are the training texts alone.
    """
    task = sample.task
    shots = [Row(at, text, label) for at, (text, label) in enumerate(zip(task.texts, task.labels, strict=True))]
    if costs_calls:
        return {row.text: row.label for row in islice(in_turns(shots, JUDGE_SEED), SEARCHED_AT_A_PRICE)}
    unlabelled: dict[str, str | None] = dict.fromkeys([*task.unlabelled_texts, *sample.unlabelled])
    spare = sample.spare[: max(SPARE_ROWS - len(shots) - len(unlabelled), 0)]
    return unlabelled | {row.text: row.label for row in [*spare, *stratified(shots, MOST_SEARCHED)]}


def _judge(
    asked: dict[int, list[int]], texts: Sequence[str], method: ConceptMethod[Any], step: str, context: CellContext
) -> list[np.ndarray]:
    """The judge's margins of the rows that are `asked` for each concept."""
    groups = [([texts[row] for row in rows], [method.concepts[at].description]) for at, rows in asked.items()]
    return [margins.reshape(-1) for margins in context.judge.margins(groups, step)]
