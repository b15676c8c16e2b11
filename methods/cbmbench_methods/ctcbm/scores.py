"""Concept scores (section 3.3). `vectors` are the CAVs, and `head` the black box's (dimensions, classes) weights."""

import numpy as np


def integrated_gradients(
    features: np.ndarray, baseline: np.ndarray, head: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Of each text's gold logit. A linear head has a constant gradient, so the integral is exact."""
    return (features - baseline) * head.T[targets]


def cig_importance(vectors: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    return np.abs(gradients @ vectors.T).mean(axis=0)


def tcav_importance(vectors: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The share of classes whose logit rises along the concept; with a linear head, all their texts agree."""
    return (vectors @ head > 0).mean(axis=1)


def identifiability(vectors: np.ndarray, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Eq. 1: the F1 of calling a concept present above its median projection; 0 where that is undefined."""
    projections = features @ vectors.T
    predicted = projections > np.median(projections, axis=0)
    return 2 * (predicted & labels).sum(axis=0) / (predicted.sum(axis=0) + labels.sum(axis=0)).clip(1)
