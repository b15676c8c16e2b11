"""The equations. Rows are vectors, and `targets` and `owners` are the classes of the shots and of the concepts."""

from collections.abc import Iterable

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)


def class_means(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.stack([vectors[targets == target].mean(axis=0) for target in range(targets.max() + 1)])


def centre_of(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each class counts the same, however many rows it has."""
    return class_means(vectors, targets).mean(axis=0)


def centred(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Without what all classes share: the field, and the style of a text or of a description."""
    return unit(vectors - centre_of(vectors, targets))


def anchored(
    descriptions: np.ndarray, owners: np.ndarray, shots: np.ndarray, targets: np.ndarray, anchor: float
) -> np.ndarray:
    """Each concept's direction: its description, moved toward its class's shots."""
    return unit(centred(descriptions, owners) + anchor * class_means(centred(shots, targets), targets)[owners])


def class_weights(owners: np.ndarray) -> np.ndarray:
    """(concepts, classes): a class's score is the mean of its concepts' activations."""
    owned = owners[:, None] == np.arange(owners.max() + 1)
    return owned / owned.sum(axis=0)


def class_similarities(shots: np.ndarray, targets: np.ndarray) -> np.ndarray:
    means = unit(class_means(centred(shots, targets), targets))
    return means @ means.T


def nearest_classes(similarities: np.ndarray, target: int, among: Iterable[int], count: int) -> list[int]:
    return sorted((other for other in among if other != target), key=lambda other: -similarities[target, other])[:count]
