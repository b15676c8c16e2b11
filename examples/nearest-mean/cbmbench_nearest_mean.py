"""Classify a text by the nearest mean of each class's embeddings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench import Context, Estimate, Method, Params, Predictions, Task, hookimpl


@hookimpl
def register_methods(register: Callable[..., None]) -> None:
    register("nearest-mean", "cbmbench_nearest_mean:NearestMean", "The nearest class mean")


class NearestMeanParams(Params):
    normalize: bool = True


class NearestMean(Method[NearestMeanParams]):
    params_type = NearestMeanParams

    def fit(self, task: Task, context: Context) -> None:
        self.classes: Sequence[str] = task.classes
        self.means = np.stack([context.embedder.encode(task.texts_of(c)).mean(axis=0) for c in task.classes])
        if self.params.normalize:
            self.means /= np.linalg.norm(self.means, axis=1, keepdims=True)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return Predictions.from_scores(context.embedder.encode(texts) @ self.means.T, self.classes)

    # The rest is optional.
    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()  # no LLM calls

    def save(self, folder: Path) -> None:
        save_file({"means": self.means}, folder / "means.safetensors")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self.classes, self.means = classes, load_file(folder / "means.safetensors")["means"]
