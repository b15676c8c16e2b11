"""Fit a method and predict with it, as runs, `fit`, `Classifier` and `check_method` all do."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cbmbench.api.method import ConceptMethod, Method, Predictions, Reading, Task, checked, decision, read_concepts
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import Variant

log = logging.getLogger(__name__)

CORRECTION_REPEATS = 4  # a row that a model got wrong lies among rows of another class, which would outweigh it


class Predicted(NamedTuple):
    """A method's predictions, its reading if it has concepts, and whether each text was cut before it was read."""

    predictions: Predictions
    reading: Reading | None
    is_cut: np.ndarray


def fit_method(variant: Variant, task: Task, context: CellContext) -> Method[Any]:
    method, corrected = variant.create(), set(task.corrected)
    if again := [at for at, text in enumerate(task.texts) if text in corrected] * CORRECTION_REPEATS:
        texts, labels = (tuple(values[at] for at in again) for values in (task.texts, task.labels))
        task = replace(task, texts=task.texts + texts, labels=task.labels + labels)
    with context.tracker.phase("fit"):
        method.check(task, context)
        method.fit(task, context)
    context.require_usable_answers()
    return method


def predict_rows(method: Method[Any], texts: Sequence[str], classes: Sequence[str], context: CellContext) -> Predicted:
    context.tracker.cut_texts.clear()
    if isinstance(method, ConceptMethod):
        reading = read_concepts(method, texts, context)
        predictions = decision(method, reading, classes)
    else:
        predictions, reading = method.predict(texts, context), None
    is_cut = np.array([text in context.tracker.cut_texts for text in texts], dtype=bool)
    return Predicted(checked(predictions, len(texts), classes), reading, is_cut)


def without_rows(task: Task, rows: Sequence[int]) -> Task:
    kept = sorted(set(range(len(task.texts))) - set(rows))
    return replace(task, texts=tuple(task.texts[at] for at in kept), labels=tuple(task.labels[at] for at in kept))


def cross_predict(
    variant: Variant, task: Task, folds: Sequence[list[int]], context: CellContext, first: Method[Any] | None = None
) -> Predicted:
    """Predict each fold's rows in turn, from a fit without them. That of the `first` fold may be given."""
    parts = []
    for number, fold in enumerate(folds, start=1):
        if (method := first if number == 1 else None) is None:
            log.info("Fitting without part %d of %d of the rows, to score that part", number, len(folds))
            method = fit_method(variant, without_rows(task, fold), context)
        with context.tracker.phase("predict"):
            parts.append(predict_rows(method, [task.texts[at] for at in fold], task.classes, context))
        context.require_usable_answers()
    labels = [label for part in parts for label in part.predictions.labels]
    scores = [part.predictions.scores for part in parts if part.predictions.scores is not None]
    joined = Predictions(labels, np.concatenate(scores) if len(scores) == len(parts) else None)
    return Predicted(joined, None, np.concatenate([part.is_cut for part in parts]))
