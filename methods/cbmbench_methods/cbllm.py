"""CB-LLM: concepts scored by embedding similarity, a cubed-cosine bottleneck, and a sparse final layer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt

from cbmbench import Context, Estimate, InputError, Task, Traits
from cbmbench_methods.toolkit import LinearHead, presence_levels
from cbmbench_methods.toolkit.backbones import (
    MIN_STEPS,
    Backbone,
    BlackBoxParams,
    ConceptLayer,
    Encoder,
    EncoderBottleneck,
    black_box,
    one_thread,
    shuffled_batches,
    tune,
    with_dev_rows,
)
from cbmbench_methods.toolkit.banks import Bank, BankParams

L1_SHARE = 0.99


class CBLLMParams(BlackBoxParams, BankParams):
    black_box: bool = False
    correction: bool = True
    bottleneck_epochs: PositiveInt = 4
    sparsity_penalty: PositiveFloat = 0.0007


def corrected(similarities: np.ndarray, own_class: np.ndarray) -> np.ndarray:
    """A concept counts only in texts of its own class, and never below 0."""
    return similarities.clip(0) * own_class


def cubed_cosine_loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Both are centred across concepts and cubed, which stresses each text's strongest concepts."""
    first, second = ((scores - scores.mean(dim=1, keepdim=True)) ** 3 for scores in (outputs, targets))
    return -torch.cosine_similarity(first, second, eps=1e-12).mean()


def standardised(layer: LinearHead, features: np.ndarray) -> LinearHead:
    """The layer whose outputs on `features` have mean 0 and deviation 1."""
    outputs = layer.scores(features.astype(float))
    deviation = outputs.std(axis=0) + 1e-6
    return LinearHead(layer.weights / deviation, (layer.bias - outputs.mean(axis=0)) / deviation)


class CBLLM(EncoderBottleneck[CBLLMParams]):
    params_type = CBLLMParams
    takes_concepts = uses_concept_classes = True
    traits = Traits(
        few_shot=False,
        predicts_without_llm=True,
        classifier_free=False,
        needs_given_concepts=False,
        needs_llm=True,
        annotates_every_pair=False,
        checks_completeness=False,
        checks_detection=False,
    )

    def check(self, task: Task, context: Context) -> None:
        context.checkpoint(self.params.backbone)
        context.require("embedder")
        bank = Bank(task, self.params, context)
        bank.check()
        if bank.size < 2:
            raise InputError("The cubed-cosine loss compares concepts with each other. Give it at least two.")
        if strays := [concept.name for concept in bank.given + bank.seeds if concept.label not in task.classes]:
            raise InputError(f"Each concept needs a class as its label, and '{strays[0]}' has none. Edit the bank.")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Bank(with_dev_rows(task), self.params, context).estimate([], texts)

    def fit(self, task: Task, context: Context) -> None:
        task = with_dev_rows(task)
        self.concepts, self.classes = Bank(task, self.params, context).concepts(), task.classes
        own_class = np.array([[label == concept.label for concept in self.concepts] for label in task.labels])
        descriptions = context.embedder.encode([concept.description for concept in self.concepts])
        scores = context.embedder.encode(task.texts) @ descriptions.T
        if self.params.correction:
            scores = corrected(scores, own_class)
        layer = (self._over_black_box if self.params.black_box else self._end_to_end)(task, scores, context)

        features = self.encoder.training_features(task.texts, context)
        self.layer = ConceptLayer(standardised(layer, features), "relu")
        activations = self.layer(features)
        c = 1 / (len(features) * self.params.sparsity_penalty)
        self.head = LinearHead.fit(activations, task.targets, c, L1_SHARE)
        self.present, self.absent = presence_levels(activations, own_class)

    def _over_black_box(self, task: Task, scores: np.ndarray, context: Context) -> LinearHead:
        params = self.params
        self.encoder = black_box(task, params, context)
        features, targets = torch.tensor(self.encoder.training_features(task.texts, context)), torch.tensor(scores)
        torch.manual_seed(context.seed)
        layer = torch.nn.Linear(features.shape[1], scores.shape[1])
        optimizer = torch.optim.Adam(layer.parameters(), params.head_learning_rate, fused=True)
        batches = shuffled_batches(len(scores), params.batch_size, params.bottleneck_epochs, MIN_STEPS, context.seed)
        with one_thread():
            for rows in batches:
                optimizer.zero_grad()
                cubed_cosine_loss(layer(features[rows]), targets[rows]).backward()
                optimizer.step()
        return LinearHead.of(layer)

    def _end_to_end(self, task: Task, scores: np.ndarray, context: Context) -> LinearHead:
        def train(backbone: Backbone, folder: Path) -> None:
            layer = torch.nn.Linear(backbone.width, scores.shape[1])
            targets = torch.tensor(scores, device=context.device)

            def loss(features: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
                return cubed_cosine_loss(layer(features), targets[rows])

            tune(backbone, layer, loss, task, self.params, context)
            LinearHead.of(layer).save(folder, "concepts")

        self.encoder = Encoder.trained("cbllm", scores.tolist(), train, task, self.params, context)
        return LinearHead.load(self.encoder.folder, "concepts")
