"""C3M: a bottleneck over a whole bank of LLM-proposed, model-labelled concepts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from cbmbench import Context, Estimate, Task, Traits
from cbmbench_methods.toolkit import LinearHead, presence_levels
from cbmbench_methods.toolkit.backbones import (
    Backbone,
    BlackBoxParams,
    ConceptLayer,
    Encoder,
    EncoderBottleneck,
    HeadParams,
    Heads,
    Rows,
    annotation_groups,
    black_box,
    dev_targets,
    train_heads,
    tune,
    with_dev_rows,
)
from cbmbench_methods.toolkit.banks import Source, SourcedBank, SourceParams, check_sources, estimate_sources


class C3MParams(HeadParams, BlackBoxParams, SourceParams):
    source: Source = "c3m"
    black_box: bool = False
    mixup: NonNegativeFloat = 0.4
    concept_learning_rate: PositiveFloat = 1e-2


def mixed_loss(
    heads: Heads,
    features: torch.Tensor,
    labels: torch.Tensor,
    targets: torch.Tensor,
    share: float,
    partners: np.ndarray,
    concept_weight: float,
) -> torch.Tensor:
    """Concept-level mix-up: each text is blended with a partner, and so are its concepts and its class."""
    logits, scores = heads(share * features + (1 - share) * features[partners])
    task = share * cross_entropy(scores, targets) + (1 - share) * cross_entropy(scores, targets[partners])
    return task + concept_weight * binary_cross_entropy_with_logits(logits, torch.lerp(labels[partners], labels, share))


class C3M(EncoderBottleneck[C3MParams]):
    params_type = C3MParams
    takes_concepts = takes_concept_labels = True
    traits = Traits(
        few_shot=False,
        predicts_without_llm=True,
        classifier_free=False,
        needs_given_concepts=False,
        needs_llm=True,
        annotates_every_pair=True,
        checks_completeness=False,
        checks_detection=False,
    )

    def check(self, task: Task, context: Context) -> None:
        context.checkpoint(self.params.backbone)
        check_sources(task, self.params, context)

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return estimate_sources(with_dev_rows(task), annotation_groups(task)[:1], texts, self.params, context)

    def fit(self, task: Task, context: Context) -> None:
        task, groups = with_dev_rows(task), annotation_groups(task)[:1]
        self._bank = SourcedBank(task, self.params, context)
        self.concepts, self.classes = self._bank.concepts, task.classes
        by_text = self._bank.training_labels(task, groups, context)
        labels = np.array([by_text[text] for text in task.texts])
        (self._fit_over_black_box if self.params.black_box else self._fit_end_to_end)(task, labels, context)
        self.present, self.absent = presence_levels(self.activations(task.texts, context), labels)

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray | None:
        return self._bank.labels(texts, context) if hasattr(self, "_bank") else None

    def _fit_over_black_box(self, task: Task, labels: np.ndarray, context: Context) -> None:
        self.encoder = black_box(task, self.params, context)
        train = dev = Rows(self.encoder.training_features(task.texts, context), task.targets, labels)
        if task.dev_texts:  # only their classes are needed, so they are not annotated
            dev = Rows(self.encoder.training_features(task.dev_texts, context), dev_targets(task), np.empty((0, 0)))
        trained = train_heads(train, dev, self.params, context.seed)
        self.layer, self.head = trained.layer, trained.head

    def _fit_end_to_end(self, task: Task, labels: np.ndarray, context: Context) -> None:
        params = self.params.model_copy(update={"head_learning_rate": self.params.concept_learning_rate})

        def train(backbone: Backbone, folder: Path) -> None:
            heads = Heads(backbone.width, labels.shape[1], len(task.classes), params.activation)
            present = torch.tensor(labels, dtype=torch.float32, device=context.device)
            targets = torch.tensor(task.targets, device=context.device)
            random = np.random.default_rng(context.seed)

            def loss(features: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
                share = random.beta(params.mixup, params.mixup) if params.mixup else 1.0
                partners = random.permutation(len(rows))
                return mixed_loss(heads, features, present[rows], targets[rows], share, partners, params.concept_weight)

            tune(backbone, heads, loss, task, params, context, classify=lambda features: heads(features)[1])
            LinearHead.of(heads.concepts).save(folder, "concepts")
            LinearHead.of(heads.classifier).save(folder)

        inputs = [labels.tolist(), params.activation, params.mixup, params.concept_weight]
        self.encoder = Encoder.trained("c3m", inputs, train, task, params, context)
        self.layer = ConceptLayer(LinearHead.load(self.encoder.folder, "concepts"), params.activation)
        self.head = LinearHead.load(self.encoder.folder)
