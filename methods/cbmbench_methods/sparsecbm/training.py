"""Train all subnetworks and the classifier jointly, pruning each concept's mask on the way."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.checkpoint import checkpoint

from cbmbench import Context, Task
from cbmbench_methods.sparsecbm import pruning
from cbmbench_methods.sparsecbm.network import Batch, Network
from cbmbench_methods.sparsecbm.params import SparseCBMParams
from cbmbench_methods.toolkit import LinearHead
from cbmbench_methods.toolkit.backbones import Backbone, shuffled_batches

# Sigmoid activations span only 0 to 1, so the classifier needs large weights within few steps.
CLASSIFIER_RATE_FACTOR = 10
# Above this many weights in all subnetworks, each is computed again in the backward pass instead of being kept.
MOST_WEIGHTS_KEPT = 300_000_000


class Trainer:
    def __init__(self, task: Task, labels: np.ndarray, params: SparseCBMParams, context: Context) -> None:
        self._params = params
        self._context = context
        backbone = Backbone.pretrained(params.backbone, params.max_tokens, context)
        self.network = Network(backbone, labels.shape[1])
        backbone.model.get_input_embeddings().sparse = True  # or each pass makes a gradient of the whole vocabulary
        device = backbone.model.device
        self._classifier = torch.nn.Linear(labels.shape[1], len(task.classes), device=device)
        self._tokens = backbone.tokenize(task.texts, context)
        self._targets = torch.tensor(task.targets, device=device)
        self._labels = torch.tensor(labels, dtype=torch.float32, device=device)
        groups = [
            {"params": self.network.backbone.model.parameters(), "lr": params.learning_rate},
            {"params": self.network.heads.parameters(), "lr": params.head_learning_rate},
            {"params": self._classifier.parameters(), "lr": params.head_learning_rate * CLASSIFIER_RATE_FACTOR},
        ]
        self._optimizer = torch.optim.Adam(groups, fused=True)

    def train(self, folder: Path) -> None:
        params, network = self._params, self.network
        rows = len(self._tokens)
        batches = shuffled_batches(rows, params.batch_size, params.epochs, params.min_steps, self._context.seed)
        sparsities = pruning.schedule(len(batches), params.pruning_steps, params.sparsity) if params.sparsity else {}
        for step, batch in enumerate(batches):
            if step in sparsities:
                self.prune(batches[step : step + params.fisher_batches], sparsities[step])
            self.step(batch)
            self._context.progress("train", step + 1, len(batches))
        network.save(folder)
        LinearHead.of(self._classifier).save(folder)

    def step(self, rows: np.ndarray) -> None:
        network, batch = self.network, self._batch(rows)
        network.backbone.model.train()
        is_large = network.concepts * sum(weight.numel() for weight in network.weights.values()) > MOST_WEIGHTS_KEPT
        logit = partial(checkpoint, network.logit, use_reentrant=False) if is_large else network.logit
        with network.backbone.autocast(self._context):
            passes = [logit(batch, concept) for concept in range(network.concepts)]
        self._loss(torch.stack(passes, dim=1).float(), rows, slice(None)).backward()
        embeddings = network.backbone.model.get_input_embeddings().weight
        if embeddings.requires_grad:
            embeddings.grad = embeddings.grad.to_dense()
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _loss(self, logits: torch.Tensor, rows: np.ndarray, concepts: slice | int) -> torch.Tensor:
        concept_loss = binary_cross_entropy_with_logits(logits[:, concepts], self._labels[rows][:, concepts])
        task_loss = cross_entropy(self._classifier(logits.sigmoid()), self._targets[rows])
        return task_loss + self._params.concept_weight * concept_loss

    def prune(self, batches: Sequence[np.ndarray], sparsity: float) -> None:
        network = self.network
        network.backbone.model.eval()
        with torch.no_grad():
            logits = [
                torch.stack([network.logit(self._batch(rows), k) for k in range(network.concepts)], dim=1)
                for rows in batches
            ]
        for concept in range(network.concepts):
            gradients = [self._gradients(rows, known, concept) for rows, known in zip(batches, logits, strict=True)]
            for place, (name, weight) in enumerate(network.weights.items()):
                place_gradients = torch.stack([batch[place] for batch in gradients]).cpu()
                cost = pruning.removal_cost(weight.detach().cpu(), place_gradients).to(weight.device)
                network.masks.set(
                    name, concept, pruning.pruned(network.masks.get(name, concept, weight), cost, sparsity)
                )
            del gradients  # before the next concept's are made
            self._context.progress("prune", concept + 1, network.concepts)

    def _gradients(self, rows: np.ndarray, known: torch.Tensor, concept: int) -> Sequence[torch.Tensor]:
        """Of the task loss and one concept's loss, through that concept's subnetwork."""
        logits = known.clone()
        logits[:, concept] = self.network.logit(self._batch(rows), concept)
        weights = list(self.network.weights.values())
        return torch.autograd.grad(self._loss(logits, rows, concept), weights, materialize_grads=True)

    def _batch(self, rows: np.ndarray) -> Batch:
        return Batch(self.network.backbone, [self._tokens[row] for row in rows])
