"""Baselines that read no shot and call no LLM. A method has to beat them to have learnt anything."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbmbench import Context, Estimate, Method, Params, Predictions, Task, Traits

TRAITS = Traits(few_shot=True, predicts_without_llm=True, classifier_free=True, needs_llm=False)


class Majority(Method[Params]):
    traits = TRAITS

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        self._classes: Sequence[str] = task.classes
        is_known = task.commonest_class in task.classes
        self._label = str(task.commonest_class) if is_known else max(task.classes, key=task.labels.count)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        scores = np.tile(np.array(self._classes) == self._label, (len(texts), 1))
        return Predictions.from_scores(scores.astype(float), self._classes)

    def save(self, folder: Path) -> None:
        (folder / "class.json").write_text(json.dumps(self._label))

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._classes, self._label = classes, json.loads((folder / "class.json").read_text())


class ClassNames(Method[Params]):
    traits = TRAITS

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        self._classes: Sequence[str] = task.classes

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        names = context.embedder.encode([as_words(name) for name in self._classes])
        return Predictions.from_scores(context.embedder.encode(texts) @ names.T, self._classes)

    def save(self, folder: Path) -> None:
        """The class names are all that it needs, and the harness stores those."""

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._classes = classes


def as_words(name: str) -> str:
    """OfficeHolder and alarm_set are two words each."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).strip() or name
