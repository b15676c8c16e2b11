"""How well a method's concept activations agree with a judge. A figure that is undefined is None."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from cbmbench.contract.method import ConceptMethod
from cbmbench.runs.record import ConceptScore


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
    positives = judged.sum() + detected.sum()
    return float(2 * (judged & detected).sum() / positives) if positives else None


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
    classes = np.array(labels)
    pairs = (judged[:, None] & ~judged) & (classes[:, None] == classes)
    if not pairs.any():
        return None
    return float((np.sign(activations[:, None] - activations)[pairs].mean() + 1) / 2)


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
