"""The AnchorCBM models that 0.1.0 and 0.2.0 saved. They load and predict, and cannot be fitted."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit, logit

from cbmbench import Context, Params, Predictions, Task
from cbmbench_methods.toolkit import LinearBottleneck

SUREST = 1e-6


class EarlierAnchorCBM(LinearBottleneck[Params]):
    """0.1.0 decides on cosines. 0.2.0 makes probabilities of them, and decides on their log-odds above the usual."""

    def fit(self, task: Task, context: Context) -> None:
        raise NotImplementedError

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        self._space, self._tuned = load_file(folder / "space.safetensors"), folder / "embedder"
        self._usual = load_file(folder / "usual.safetensors")["log_odds"] if "offsets" in self._space else None

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        embedder = context.load_embedder(self._tuned) if self._tuned.is_dir() else context.embedder
        centred = embedder.encode(texts) - self._space["centre"]
        products = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-6) @ self._space["directions"].T
        return products if self._usual is None else expit(products + self._space["offsets"])

    def decide(self, activations: np.ndarray) -> Predictions:
        return super().decide(self._evidence(activations))

    def contributions(self, activations: np.ndarray) -> np.ndarray:
        return super().contributions(self._evidence(activations))

    def _evidence(self, activations: np.ndarray) -> np.ndarray:
        return activations if self._usual is None else logit(activations.clip(SUREST, 1 - SUREST)) - self._usual
