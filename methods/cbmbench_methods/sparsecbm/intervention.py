"""The mask-level intervention: for one text, rewire the subnetwork of each concept that it gets wrong."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from cbmbench_methods.sparsecbm import pruning
from cbmbench_methods.sparsecbm.network import Batch, Network


def intervene(
    network: Network, tokens: list[int], activations: np.ndarray, truth: np.ndarray, rate: float
) -> np.ndarray:
    """The text's activations through edited masks. The stored masks stay as they are."""
    network.backbone.model.eval()
    batch = Batch(network.backbone, [tokens])
    edited = activations.copy()
    for concept in np.flatnonzero((activations > 0.5) != truth).tolist():
        masked = network.masks.apply(network.weights, concept)
        logit = network.logit(batch, concept, masked)
        loss = binary_cross_entropy_with_logits(logit, torch.full_like(logit, float(truth[concept])))
        # A masked weight's gradient times the weight is the gradient of its mask, masked or not.
        gradients = torch.autograd.grad(loss, list(masked.values()), materialize_grads=True)
        with torch.no_grad():
            for (name, weight), gradient in zip(network.weights.items(), gradients, strict=True):
                mask = network.masks.get(name, concept, weight)
                masked[name] = weight * pruning.regrown(mask, (weight * gradient).abs(), rate)
            edited[concept] = network.logit(batch, concept, masked).sigmoid().item()
    return edited
