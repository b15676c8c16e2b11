"""The embedder tuned on the classes, with self-training where there are unlabelled texts."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbmbench import Context, Estimate, Exported, Method, Predictions, Task, Traits
from cbmbench_methods.toolkit import (
    EmbedderTuningParams,
    LinearHead,
    class_head,
    guess_classes,
    surest_targets,
    tune_embedder,
)


class Tuned(Method[EmbedderTuningParams]):
    params_type = EmbedderTuningParams
    takes_unlabelled_texts = True
    traits = Traits(few_shot=True, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        def build(folder: Path) -> None:
            texts, targets = list(task.texts), task.targets
            if task.unlabelled_texts:
                guessed = surest_targets(guess_classes(task, self.params, context))
                texts += [task.unlabelled_texts[at] for at in np.flatnonzero(guessed >= 0)]
                targets = np.concatenate([targets, guessed[guessed >= 0]])
            model = tune_embedder([[text] for text in texts], targets, self.params, context)
            model.save(str(folder / "embedder"), create_model_card=False)
            class_head(context.load_embedder(folder / "embedder").encode(texts), targets).save(folder)

        rows = [task.classes, task.texts, task.labels, task.unlabelled_texts]
        self.load(context.artifact("tuned", [rows, self.params.model_dump()], build), task.classes)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        vectors = context.load_embedder(self._folder / "embedder").encode(texts)
        return Predictions.from_scores(self._head.scores(vectors), self._classes)

    def export(self) -> Exported:
        return Exported({"fallback": (self._head.weights, self._head.bias)}, self._folder / "embedder")

    def save(self, folder: Path) -> None:
        shutil.copytree(self._folder / "embedder", folder / "embedder")
        self._head.save(folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._folder, self._classes, self._head = folder, classes, LinearHead.load(folder)
