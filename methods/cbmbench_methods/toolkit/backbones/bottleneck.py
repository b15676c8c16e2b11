"""Concept methods of the form: frozen encoder → linear concept layer → linear classifier."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from scipy.special import expit

from cbmbench import Context
from cbmbench_methods.toolkit.backbones.attribution import integrated_gradients
from cbmbench_methods.toolkit.backbones.encoder import BlackBoxParams, Encoder
from cbmbench_methods.toolkit.banks.bank import annotate
from cbmbench_methods.toolkit.linear import LinearBottleneck, LinearHead

Activation = Literal["sigmoid", "logit", "relu", "cosine"]
P = TypeVar("P", bound=BlackBoxParams)


@dataclass(frozen=True)
class ConceptLayer:
    """With 'cosine', the weights are unit directions and the features are normalised first."""

    linear: LinearHead
    activation: Activation

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if self.activation == "cosine":
            features = features / np.linalg.norm(features, axis=1, keepdims=True)
        scores = self.linear.scores(features.astype(float))
        if self.activation == "sigmoid":
            return expit(scores)
        return scores.clip(0) if self.activation == "relu" else scores


class EncoderBottleneck(LinearBottleneck[P]):
    """`fit` also sets `encoder` and `layer`."""

    encoder: Encoder
    layer: ConceptLayer

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return self.layer(self.encoder.features(texts, context))

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray | None:
        return annotate(texts, self.concepts, context)

    def word_attributions(self, text: str, concept: int, context: Context) -> list[tuple[str, float]]:
        direction = self.layer.linear.weights[:, concept]
        return integrated_gradients(self.encoder.backbone(context), text, direction, self.layer.activation == "cosine")

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.encoder.save(folder)
        self.layer.linear.save(folder, "concepts")
        (folder / "layer.json").write_text(json.dumps({"activation": self.layer.activation}))

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        self.encoder = Encoder.load(folder, self.params.max_tokens)
        self.layer = ConceptLayer(
            LinearHead.load(folder, "concepts"), **json.loads((folder / "layer.json").read_text())
        )
