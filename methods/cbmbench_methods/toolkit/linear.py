"""A linear classifier stored as plain arrays, and the concept methods that end in one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench import ConceptMethod, Params, Predictions, read_library, write_library

P = TypeVar("P", bound=Params)


@dataclass(frozen=True, eq=False)
class LinearHead:
    weights: np.ndarray  # (features, classes)
    bias: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, targets: np.ndarray, c: float = 1.0, l1_share: float = 0.0, balanced: bool = False
    ) -> "LinearHead":
        """Logistic regression. Every class from 0 up must occur in `targets`."""
        from sklearn.linear_model import LogisticRegression

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # as it is with one shot
            warnings.filterwarnings("ignore", "The max_iter was reached")  # SAGA creeps on separable rows
            solver = "saga" if l1_share else "lbfgs"
            penalty = {"alpha": 1 / c} if "alpha" in LogisticRegression().get_params() else {"C": c}  # from 1.10 on
            model = LogisticRegression(**penalty, l1_ratio=l1_share, solver=solver, max_iter=1000, random_state=0)
            model.set_params(class_weight="balanced" if balanced else None).fit(features.astype(float), targets)
        weights, bias = model.coef_, model.intercept_
        if len(weights) == 1:  # scikit-learn keeps one logit for two classes
            weights, bias = np.concatenate([-weights, weights]) / 2, np.concatenate([-bias, bias]) / 2
        return cls(np.ascontiguousarray(weights.T), bias)

    @classmethod
    def of(cls, layer: Any) -> "LinearHead":
        """A copy of a `torch.nn.Linear`."""
        weights, bias = (tensor.detach().cpu().numpy() for tensor in (layer.weight, layer.bias))
        return cls(weights.T.copy(), bias.copy())

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.bias

    def save(self, folder: Path, name: str = "head") -> None:
        # safetensors would write a transposed array's memory as it lies.
        arrays = {"weights": np.ascontiguousarray(self.weights), "bias": np.ascontiguousarray(self.bias)}
        save_file(arrays, folder / f"{name}.safetensors")

    @classmethod
    def load(cls, folder: Path, name: str = "head") -> "LinearHead":
        return cls(**load_file(folder / f"{name}.safetensors"))


class LinearBottleneck(ConceptMethod[P]):
    """`fit` also sets `classes` and `head`."""

    classes: Sequence[str]
    head: LinearHead

    def decide(self, activations: np.ndarray) -> Predictions:
        return Predictions.from_scores(self.head.scores(activations), self.classes)

    def contributions(self, activations: np.ndarray) -> np.ndarray:
        return activations[:, :, None] * self.head.weights

    def bias(self) -> np.ndarray:
        return self.head.bias

    def save(self, folder: Path) -> None:
        write_library(folder / "library.json", self.concepts)
        save_file({"present": self.present, "absent": self.absent}, folder / "levels.safetensors")
        self.head.save(folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self.concepts, self.classes, self.head = read_library(folder / "library.json"), classes, LinearHead.load(folder)
        levels = load_file(folder / "levels.safetensors")
        self.present, self.absent = levels["present"], levels["absent"]


def presence_levels(activations: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each concept's mean activation where it is present, and where it is absent.

    For a concept that is never (or always) present, the missing level puts the midpoint beyond every activation.
    """
    mean = activations.mean(axis=0)
    reach = 2 * np.abs(activations - mean).max(axis=0) + 1e-6

    def level(rows: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        return np.where(rows.any(axis=0), (activations * rows).sum(axis=0) / rows.sum(axis=0).clip(1), otherwise)

    return level(labels, mean + reach), level(~labels, mean - reach)
