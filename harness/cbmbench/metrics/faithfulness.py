"""Whether a decision really rests on what its concepts mean: interventions and leakage."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cbmbench.contract.method import ConceptMethod
from cbmbench.metrics.concepts import detections, levels
from cbmbench.metrics.task import accuracy

MOST_CORRECTIONS = 4
ORDERS = 10


def intervention_curves(
    method: ConceptMethod[Any], activations: np.ndarray, truth: np.ndarray, gold: Sequence[str], seed: int
) -> tuple[list[float], list[float]]:
    """Accuracy after correcting up to 0, 1, … wrong concepts a text, over random orders.

    The first curve touches every text. The second touches only misclassified ones, so it needs gold labels.
    """
    wrong = detections(method, activations) != truth
    corrected = np.where(truth, *levels(method))
    random = np.random.default_rng(seed)
    right = np.empty((ORDERS, MOST_CORRECTIONS + 1, len(gold)), dtype=bool)
    for order in range(ORDERS):
        turns = np.where(wrong, random.random(wrong.shape), np.inf).argsort(axis=1).argsort(axis=1)
        for count in range(MOST_CORRECTIONS + 1):
            labels = method.decide(np.where(wrong & (turns < count), corrected, activations)).labels
            right[order, count] = [label == own for label, own in zip(labels, gold, strict=True)]
    return right.mean(axis=(0, 2)).tolist(), (right | right[0, 0]).mean(axis=(0, 2)).tolist()


def leakage(
    method: ConceptMethod[Any], train: tuple[np.ndarray, Sequence[str]], test: tuple[np.ndarray, Sequence[str]]
) -> float:
    """Its accuracy minus that of a linear classifier that sees its concepts only as present or absent.

    `train` and `test` are each (activations, classes).
    """
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # as it is with one shot
        classifier = LogisticRegression(max_iter=1000).fit(detections(method, train[0]), train[1])
    binary = classifier.predict(detections(method, test[0])).tolist()
    return accuracy(test[1], method.decide(test[0]).labels) - accuracy(test[1], binary)
