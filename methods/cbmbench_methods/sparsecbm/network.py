"""A shared encoder, each concept's mask and head, and the classifier over the concepts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cbmbench import Context
from cbmbench_methods.sparsecbm.masks import Masks, prunable_weights
from cbmbench_methods.toolkit.backbones import Backbone

HEADS_FILE = "concept_heads.safetensors"
# Passing over the weights once more costs about as much as this many tokens of padding.
TOKENS_A_PASS = 48


class Batch:
    """Texts of similar length are padded together, since every concept pays for the padding anew."""

    def __init__(self, backbone: Backbone, tokens: Sequence[list[int]]) -> None:
        order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
        self.parts = [backbone.pad(part) for part in _by_length([tokens[row] for row in order])]
        self.places = np.argsort(order).tolist()


def _by_length(tokens: list[list[int]]) -> list[list[list[int]]]:
    """`tokens` has the longest text first."""
    saved = [(len(tokens[0]) - len(ids)) * (len(tokens) - at) for at, ids in enumerate(tokens)]
    cut = int(np.argmax(saved))
    return _by_length(tokens[:cut]) + _by_length(tokens[cut:]) if saved[cut] > TOKENS_A_PASS else [tokens]


class Network:
    def __init__(self, backbone: Backbone, concepts: int, masks: Masks | None = None) -> None:
        self.backbone = backbone
        self.concepts = concepts
        self.weights = prunable_weights(backbone.model)
        self.masks = masks or Masks.dense(self.weights, concepts)
        self.heads = torch.nn.Linear(backbone.width, concepts, device=backbone.model.device)

    def logit(self, batch: Batch, concept: int, masked: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        """One concept's logit for each text, from one pass through that concept's subnetwork."""
        masked = masked or self.masks.apply(self.weights, concept)
        pooled = torch.cat([self.backbone.pooled(part, masked) for part in batch.parts])[batch.places]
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
