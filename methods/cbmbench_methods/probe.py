"""Logistic regression on frozen sentence embeddings."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveFloat

from cbmbench import Context, Estimate, Method, Params, Predictions, Task, Traits
from cbmbench_methods.toolkit import LinearHead


class ProbeParams(Params):
    c: PositiveFloat = 1.0


class Probe(Method[ProbeParams]):
    params_type = ProbeParams
    traits = Traits(few_shot=True, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        self._classes: Sequence[str] = task.classes
        # Unit vectors are short, so with few rows and unequal classes the bias alone would decide.
        self._head = LinearHead.fit(context.embedder.encode(task.texts), task.targets, self.params.c, balanced=True)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return Predictions.from_scores(self._head.scores(context.embedder.encode(texts)), self._classes)

    def save(self, folder: Path) -> None:
        self._head.save(folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._classes, self._head = classes, LinearHead.load(folder)
