"""The equations. Rows are vectors, and `targets` and `owners` are the classes of the shots and of the concepts."""

from collections.abc import Iterable

import numpy as np

GUESSES_WEIGHT = 1.5  # beside the mean of a class's shots, which has the weight 1
GUESSING_ROUNDS = 3
WHITENING = 3.0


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


def discriminants(means: np.ndarray, vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The `means`, with less of the directions in which texts of one class differ, as in linear discriminant analysis.

    A concept that is moved along one thus keeps its order within the class.
    """
    residuals = vectors - class_means(vectors, targets)[targets]
    scatter = residuals.T @ residuals
    largest = max(np.linalg.eigvalsh(scatter)[-1], 1e-6)
    whitened = np.linalg.solve(WHITENING * scatter / largest + np.eye(len(scatter)), means.T).T
    return whitened / np.sqrt((whitened * means).sum(axis=1, keepdims=True)).clip(1e-6)


def class_directions(shots: np.ndarray, targets: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """From centred vectors. Unlabelled texts join their likeliest class, but the shots keep a fixed share in it."""
    known = unit(class_means(shots, targets))
    directions, texts = discriminants(known, shots, targets), np.concatenate([shots, unlabelled])
    for _ in range(GUESSING_ROUNDS if len(unlabelled) else 0):
        guesses = np.concatenate([targets, (unlabelled @ directions.T).argmax(axis=1)])
        directions = discriminants(unit(known + GUESSES_WEIGHT * unit(class_means(texts, guesses))), texts, guesses)
    return directions


def class_weights(owners: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(concepts, classes): a class's score is the mean over those of its concepts that are `counted`."""
    owned = (owners[:, None] == np.arange(owners.max() + 1)) & counted[:, None]
    return owned / owned.sum(axis=0)


def class_biases(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Those that put the border of each two classes nearest to halfway between their shots, by least squares."""
    means = class_means(scores, targets)
    leads = np.diag(means)[:, None] - means
    return (leads.T - leads).mean(axis=1) / 2


def class_similarities(shots: np.ndarray, targets: np.ndarray) -> np.ndarray:
    means = unit(class_means(centred(shots, targets), targets))
    return means @ means.T


def nearest_classes(similarities: np.ndarray, target: int, among: Iterable[int], count: int) -> list[int]:
    return sorted((other for other in among if other != target), key=lambda other: -similarities[target, other])[:count]
