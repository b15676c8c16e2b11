"""Train a concept layer and its classifier on frozen features (CT-CBM's Eq. 2 to 5)."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from cbmbench import Params
from cbmbench_methods.toolkit.backbones.backbone import shuffled_batches
from cbmbench_methods.toolkit.backbones.bottleneck import Activation, ConceptLayer
from cbmbench_methods.toolkit.linear import LinearHead

Strategy = Literal["joint", "sequential", "projection"]
BATCH_SIZE = 8
MIN_STEPS = 1000


class HeadParams(Params):
    activation: Literal["sigmoid", "logit"] = "sigmoid"
    concept_weight: NonNegativeFloat = 0.5
    elastic_net: NonNegativeFloat = 0.5
    l1_share: Annotated[float, Field(ge=0, le=1)] = 0.01
    bottleneck_epochs: PositiveInt = 15
    bottleneck_learning_rate: PositiveFloat = 1e-3


@dataclass(frozen=True, eq=False)
class Rows:
    features: np.ndarray
    targets: np.ndarray
    labels: np.ndarray  # (texts, concepts), true where present

    def of_concepts(self, columns: list[int]) -> "Rows":
        return Rows(self.features, self.targets, self.labels[:, columns])


@dataclass(frozen=True)
class Trained:
    layer: ConceptLayer
    head: LinearHead
    dev_accuracy: float


def concept_vectors(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mean-difference CAVs of shape (concepts, dimensions). Every concept must be both present and absent."""
    return (labels / labels.sum(axis=0) - ~labels / (~labels).sum(axis=0)).T @ features


def elastic_net(weights: torch.Tensor, strength: float, l1_share: float) -> torch.Tensor:
    """Eq. 4, for each weight. Summed, the paper's strength leaves activations below 1 less say than the bias."""
    return strength * (l1_share * weights.abs().mean() + (1 - l1_share) * weights.square().mean())


class Heads(torch.nn.Module):
    def __init__(self, width: int, concepts: int, classes: int, activation: Activation, residual: bool = False) -> None:
        super().__init__()
        self.activation = activation
        self.concepts = torch.nn.Linear(width, concepts)
        self.classifier = torch.nn.Linear(concepts, classes)
        for parameter in self.classifier.parameters():  # few steps cannot undo a random start
            torch.nn.init.zeros_(parameter)
        self.residual = torch.nn.Linear(width, classes) if residual else None

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Concept logits and class scores."""
        logits = self.concepts(normalize(features) if self.activation == "cosine" else features)
        scores = self.classifier(logits.sigmoid() if self.activation == "sigmoid" else logits)
        return logits, scores if self.residual is None else scores + self.residual(features)


@contextmanager
def one_thread() -> Iterator[None]:
    """On steps this small, threads only wait for each other: a hundred times as long where a core is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@one_thread()
def train_heads(
    train: Rows, dev: Rows, params: HeadParams, seed: int, strategy: Strategy = "joint", ridge: float | None = None
) -> Trained:
    """With `ridge`, a residual path joins the training and the dev accuracy, but not what is returned."""
    torch.manual_seed(seed)
    features, labels = (torch.tensor(array, dtype=torch.float32) for array in (train.features, train.labels))
    targets, dev_features = torch.tensor(train.targets), torch.tensor(dev.features, dtype=torch.float32)
    activation: Activation = "cosine" if strategy == "projection" else params.activation
    heads = Heads(features.shape[1], labels.shape[1], train.targets.max() + 1, activation, ridge is not None)

    def loss(rows: np.ndarray, concept_weight: float, task_weight: float) -> torch.Tensor:
        logits, scores = heads(features[rows])
        task = cross_entropy(scores, targets[rows])
        task = task + elastic_net(heads.classifier.weight, params.elastic_net, params.l1_share)
        if heads.residual is not None and ridge:
            task = task + ridge * heads.residual.weight.square().sum()
        return task_weight * task + concept_weight * binary_cross_entropy_with_logits(logits, labels[rows])

    def dev_accuracy() -> float:
        with torch.no_grad():
            return float((heads(dev_features)[1].argmax(dim=1).numpy() == dev.targets).mean())

    if strategy == "projection":
        heads.concepts.weight.data = normalize(torch.tensor(concept_vectors(train.features, train.labels)).float())
        heads.concepts.bias.data.zero_()
    elif strategy == "sequential":
        _descend(heads.concepts, lambda rows: loss(rows, 1, 0), lambda: 0, len(targets), params, seed)
    heads.concepts.requires_grad_(strategy == "joint")
    _descend(heads, lambda rows: loss(rows, params.concept_weight, 1), dev_accuracy, len(targets), params, seed)
    layer = ConceptLayer(LinearHead.of(heads.concepts), activation)
    return Trained(layer, LinearHead.of(heads.classifier), dev_accuracy())


def _descend(
    module: torch.nn.Module,
    loss: Callable[[np.ndarray], torch.Tensor],
    quality: Callable[[], float],
    rows: int,
    params: HeadParams,
    seed: int,
) -> None:
    """Keeps the best of `bottleneck_epochs` evenly spaced states; of equals the last, whose concepts are best."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trainable, params.bottleneck_learning_rate, fused=True)
    batches = shuffled_batches(rows, BATCH_SIZE, params.bottleneck_epochs, MIN_STEPS, seed)
    best, best_state = -np.inf, module.state_dict()
    for stretch in np.array_split(np.arange(len(batches)), params.bottleneck_epochs):
        for step in stretch:
            module.zero_grad()
            loss(batches[step]).backward()
            optimizer.step()
        if (reached := quality()) >= best:
            best, best_state = reached, copy.deepcopy(module.state_dict())
    module.load_state_dict(best_state)
