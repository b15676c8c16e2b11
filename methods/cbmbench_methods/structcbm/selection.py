"""The rules that accept a concept, from annotations in {-1, 0, 1}, and that choose which pairs get concepts."""

from collections.abc import Sequence

import numpy as np


def accepts_prototype(on_class: np.ndarray) -> bool:
    return bool((on_class == 1).mean() > 0.5)


def accepts_discriminator(on_class: np.ndarray, rival: np.ndarray) -> bool:
    return bool(on_class.mean() > 0 and rival.mean() <= 0)


def coverage_margin(on_class: np.ndarray, rival: np.ndarray) -> float:
    """Ranks rejected candidates."""
    return float((on_class == 1).mean() - ((rival == 1).mean() if len(rival) else 0))


def neighbor_pairs(prototypes: Sequence[np.ndarray], neighbors: int) -> list[tuple[int, int]]:
    """Each class with its nearest by mean prototype vector, in both directions."""
    centres = np.stack([vectors.mean(axis=0) for vectors in prototypes])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    similarity = centres @ centres.T
    np.fill_diagonal(similarity, -np.inf)
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, : min(neighbors, len(centres) - 1)]
    pairs = {(target, int(rival)) for target, rivals in enumerate(nearest) for rival in rivals}
    return sorted(pairs | {(rival, target) for target, rival in pairs})
