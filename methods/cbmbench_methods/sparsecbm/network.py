"""A shared encoder, each concept's mask and head, and the classifier over the concepts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cbmbench import Context
from cbmbench_methods._shared.backbone import Backbone
from cbmbench_methods.sparsecbm.masks import Masks, prunable_weights

Batch = dict[str, torch.Tensor]
HEADS_FILE = "concept_heads.safetensors"


class Network:
    def __init__(self, backbone: Backbone, concepts: int, masks: Masks | None = None) -> None:
        self.backbone = backbone
        self.concepts = concepts
        self.weights = prunable_weights(backbone.model)
        self.masks = masks or Masks.dense(self.weights, concepts)
        self.heads = torch.nn.Linear(backbone.width, concepts, device=backbone.model.device)

    def logit(self, batch: Batch, concept: int, masked: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        """One concept's logit for each text, from one pass through that concept's subnetwork."""
        pooled = self.backbone.pooled(batch, masked or self.masks.apply(self.weights, concept))
        return pooled @ self.heads.weight[concept] + self.heads.bias[concept]

    @torch.no_grad()
    def activations(self, tokens: Sequence[list[int]], context: Context) -> np.ndarray:
        """Shape (texts, concepts), each between 0 and 1."""
        weights, biases = self.heads.weight.cpu().numpy(), self.heads.bias.cpu().numpy()
        logits = [
            self.backbone.features(tokens, context, self.masks.apply(self.weights, concept)) @ weights[concept] + bias
            for concept, bias in enumerate(biases)
        ]
        return torch.from_numpy(np.stack(logits, axis=1)).double().sigmoid().numpy()

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)
        self.masks.save(folder)
        save_file(self.heads.state_dict(), folder / HEADS_FILE)

    @classmethod
    def load(cls, folder: Path, max_tokens: int, context: Context) -> "Network":
        heads = load_file(folder / HEADS_FILE)
        network = cls(Backbone.load(folder, max_tokens, context), len(heads["bias"]), Masks.load(folder))
        network.heads.load_state_dict(heads)
        return network
