"""Task and concept metrics. An unparsed prediction is wrong, and a figure that is undefined is None."""

import warnings
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel

from cbmbench.api.method import ConceptMethod

MOST_CORRECTIONS = 4
ORDERS = 10


class ConceptScore(BaseModel):
    name: str
    f1: float | None
    auc: float | None
    auc_within_classes: float | None
    judged_present: int


def accuracy(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    return sum(label == guess for label, guess in zip(gold, predicted, strict=True)) / len(gold)


def macro_f1(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    """Over the classes among `gold`."""
    from sklearn.metrics import f1_score

    guesses = [guess or "" for guess in predicted]  # no class has the empty name
    return float(f1_score(gold, guesses, labels=sorted(set(gold)), average="macro", zero_division=0))


def detections(method: ConceptMethod[Any], activations: np.ndarray) -> np.ndarray:
    return activations > (np.asarray(method.present) + np.asarray(method.absent)) / 2


def levels(method: ConceptMethod[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The activations to set for present and for absent. Present is the higher, even where training rows disagree."""
    return np.maximum(method.present, method.absent), np.minimum(method.present, method.absent)


def concept_scores(
    method: ConceptMethod[Any], activations: np.ndarray, judged: np.ndarray, labels: Sequence[str]
) -> list[ConceptScore]:
    """`activations` and `judged` are (texts, concepts)."""
    detected = detections(method, activations)
    return [
        ConceptScore(
            name=concept.name,
            f1=presence_f1(judged[:, column], detected[:, column]),
            auc=auc(judged[:, column], activations[:, column]),
            auc_within_classes=auc_within_classes(judged[:, column], activations[:, column], labels),
            judged_present=int(judged[:, column].sum()),
        )
        for column, concept in enumerate(method.concepts)
    ]


def presence_f1(judged: np.ndarray, detected: np.ndarray) -> float | None:
    """The F1 of "present"; undefined if neither the judge nor the method ever finds the concept."""
    from sklearn.metrics import f1_score

    return float(f1_score(judged, detected)) if judged.any() or detected.any() else None


def two_sided_f1(labelled: np.ndarray, detected: np.ndarray) -> float | None:
    """CT-CBM's %c: the F1 of "present" and of "absent", averaged, and then the mean over concepts."""
    return mean_of_defined(
        mean_of_defined([presence_f1(truth, found), presence_f1(~truth, ~found)])
        for truth, found in zip(labelled.T, detected.T, strict=True)
    )


def diversity(name_vectors: np.ndarray) -> float | None:
    """1 minus the mean cosine between different concepts' names."""
    if len(name_vectors) < 2:
        return None
    return float(1 - (name_vectors @ name_vectors.T)[np.triu_indices(len(name_vectors), 1)].mean())


def auc(judged: np.ndarray, activations: np.ndarray) -> float | None:
    return auc_within_classes(judged, activations, [""] * len(judged))


def auc_within_classes(judged: np.ndarray, activations: np.ndarray, labels: Sequence[str]) -> float | None:
    """Among (present, absent) pairs of texts of one class, the share that the activation orders rightly."""
    from sklearn.metrics import roc_auc_score

    members = [np.array(labels) == label for label in dict.fromkeys(labels)]
    pairs = [judged[rows].sum() * (~judged[rows]).sum() for rows in members]
    aucs = [
        roc_auc_score(judged[rows], activations[rows]) if count else 0
        for rows, count in zip(members, pairs, strict=True)
    ]
    return float(np.average(aucs, weights=pairs)) if any(pairs) else None


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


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
            right[order, count] = [label == gold_label for label, gold_label in zip(labels, gold, strict=True)]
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
