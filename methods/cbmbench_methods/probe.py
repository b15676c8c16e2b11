"""Logistic regression on frozen sentence embeddings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat

from cbmbench import Context, Estimate, Exported, Method, Params, Predictions, Task, Traits
from cbmbench_methods.toolkit import LinearHead

CS = (1.0, 10.0, 100.0)
FOLDS, FEWEST_ROWS_A_CLASS, MOST_ROWS = 3, 6, 3000


class ProbeParams(Params):
    c: PositiveFloat | None = None


class Probe(Method[ProbeParams]):
    params_type = ProbeParams
    traits = Traits(few_shot=True, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        self._classes: Sequence[str] = task.classes
        vectors = context.embedder.encode(task.texts)
        context.note("c", c := self.params.c or cross_validated_c(task, vectors))
        self._head = head = _fit(vectors, task.targets, c)
        if self.params.c is None:  # fits on other rows may choose another c, and they share one calibration
            spread = head.scores(vectors).std(axis=1).mean() or 1
            self._head = LinearHead(head.weights / spread, head.bias / spread)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return Predictions.from_scores(self._head.scores(context.embedder.encode(texts)), self._classes)

    def export(self) -> Exported:
        return Exported({"fallback": (self._head.weights, self._head.bias)})

    def save(self, folder: Path) -> None:
        self._head.save(folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._classes, self._head = classes, LinearHead.load(folder)


def cross_validated_c(task: Task, vectors: np.ndarray) -> float:
    """The inverse penalty with the best held-out accuracy, and the lowest of equals. Near copies share a fold."""
    from sklearn.model_selection import GroupKFold

    rows = np.random.default_rng(0).permutation(len(vectors))[:MOST_ROWS]
    families, targets = [task.family_of(task.texts[row]) for row in rows], task.targets[rows]
    if len(set(families)) < FEWEST_ROWS_A_CLASS * len(task.classes):
        return CS[0]
    right = np.zeros(len(CS))
    for train, test in GroupKFold(FOLDS, shuffle=True, random_state=0).split(rows, groups=families):
        classes, known = np.unique(targets[train], return_inverse=True)
        for at, c in enumerate(CS if len(classes) > 1 else ()):
            guesses = _fit(vectors[rows[train]], known, c).scores(vectors[rows[test]]).argmax(axis=1)
            right[at] += (classes[guesses] == targets[test]).sum()
    return CS[right.argmax()]


def _fit(vectors: np.ndarray, targets: np.ndarray, c: float) -> LinearHead:
    # Unit vectors are short, so with few rows and unequal classes the bias alone would decide.
    return LinearHead.fit(vectors, targets, c, balanced=True)
