"""Train one embedder to find the concepts in clauses, and the classes in whole texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbmbench import Context
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.pool import Pool
from cbmbench_methods.toolkit import ExtraLoss, LinearHead, tune_embedder

UNREAD_WEIGHT, PRESENT_WEIGHT = 0.25, 3.0
# A found concept is taught as barely present in other classes, so that its strength says how telling it is.
BARELY_PRESENT = 0.55
SLOPE, START_BIAS = 12.0, -5.0
LOSS_WEIGHT, OUTPUT_RATE = 0.7, 0.02


def teach(
    passages: Sequence[Sequence[str]],
    targets: np.ndarray,
    pool: Pool,
    labels: np.ndarray,
    is_elsewhere: np.ndarray,
    params: AnchorCBMParams,
    context: Context,
) -> tuple[Any, LinearHead]:
    """The embedder, and a logistic output for each concept. A pair that was never read counts, less, as absent."""
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits

    found = np.nan_to_num(labels)
    wanted, weights = (torch.zeros(len(labels) + 1, labels.shape[1], device=context.device) for _ in range(2))
    wanted[:-1] = torch.tensor(np.where(is_elsewhere, BARELY_PRESENT * found, found))
    weights[:-1] = torch.tensor(
        np.where(np.isnan(labels), UNREAD_WEIGHT, 1 + (PRESENT_WEIGHT - 1) * found * ~is_elsewhere)
    )
    in_pool = np.full(sum(map(len, passages)), -1)  # the last row has no weight
    in_pool[pool.places] = np.arange(len(labels))

    centre = pool.vectors.mean(axis=0)
    directions = found.T @ (pool.vectors - centre)
    directions *= SLOPE / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    layer = torch.nn.Linear(len(centre), len(directions), device=context.device)
    layer.load_state_dict({"weight": torch.tensor(directions), "bias": torch.tensor(START_BIAS - directions @ centre)})

    def loss(vectors: Any, places: np.ndarray) -> Any:
        rows = in_pool[places]
        total = binary_cross_entropy_with_logits(layer(vectors), wanted[rows], weights[rows], reduction="sum")
        return LOSS_WEIGHT * total / len(rows)

    extra = ExtraLoss(loss, [{"params": layer.parameters(), "lr": OUTPUT_RATE}], np.unique(pool.rows))
    return tune_embedder(passages, targets, params, context, extra), LinearHead.of(layer)
