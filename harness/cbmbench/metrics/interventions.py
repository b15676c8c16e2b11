"""What reference labels, and people's edits of a text, show about a concept method's decision.

Arrays are (texts, concepts). A reference label is 1, 0, or NaN where it is unknown.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cbmbench.api.method import ConceptMethod
from cbmbench.metrics.scores import accuracy, detections, levels

MOST_CORRECTIONS = 4
ORDERS = 10
FOLDS = 5


def with_reference(method: ConceptMethod[Any], activations: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The activations, with every known concept set to the level of its label."""
    return np.where(np.isnan(reference), activations, np.where(reference == 1, *levels(method)))


def intervention_curves(
    method: ConceptMethod[Any], activations: np.ndarray, reference: np.ndarray, gold: Sequence[str], seed: int
) -> tuple[list[float], list[float], np.ndarray]:
    """Accuracy after correcting up to 0, 1, … wrong concepts a text, over random orders.

    The first curve touches every text. The second touches only misclassified ones, so it needs gold labels.
    Last comes how often each text is right after the most corrections.
    """
    wrong = ~np.isnan(reference) & (detections(method, activations) != reference)
    corrected = with_reference(method, activations, reference)
    random = np.random.default_rng(seed)
    right = np.empty((ORDERS, MOST_CORRECTIONS + 1, len(gold)), dtype=bool)
    for order in range(ORDERS):
        turns = np.where(wrong, random.random(wrong.shape), np.inf).argsort(axis=1).argsort(axis=1)
        for count in range(MOST_CORRECTIONS + 1):
            labels = method.decide(np.where(wrong & (turns < count), corrected, activations)).labels
            right[order, count] = [label == gold_label for label, gold_label in zip(labels, gold, strict=True)]
    return right.mean(axis=(0, 2)).tolist(), (right | right[0, 0]).mean(axis=(0, 2)).tolist(), right[:, -1].mean(axis=0)


def leakage(
    activations: np.ndarray, reference: np.ndarray, gold: Sequence[str], text_ids: Sequence[str]
) -> float | None:
    """How much better a linear classifier does on the activations than on the reference labels.

    Both are cross-validated on the same folds, and neither sees a concept whose label is unknown for that text.
    """
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if len(set(text_ids)) < FOLDS:
        return None
    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=0).split(activations, groups=text_ids))
    if any(len({gold[row] for row in train}) < 2 for train, _ in folds):
        return None

    def score(features: np.ndarray) -> float:
        steps = SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(max_iter=1000)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # as it is with few rows a class
            return accuracy(gold, cross_val_predict(make_pipeline(*steps), features, gold, cv=folds).tolist())

    return score(np.where(np.isnan(reference), np.nan, activations)) - score(reference)


class Counterfactuals(NamedTuple):
    pairs: int
    right_way: float
    others_moved: float | None
    icace_error: float
    icace_error_of_no_change: float


def counterfactuals(
    method: ConceptMethod[Any], activations: np.ndarray, reference: np.ndarray, pairs: Sequence[tuple[int, int]]
) -> Counterfactuals | None:
    """`pairs` are the rows of an original and of its edit. Only the edited concepts are known in an edit."""
    from scipy.special import softmax

    changing = [(old, new) for old, new in pairs if np.nansum(np.abs(reference[new] - reference[old]))]
    if not changing:
        return None
    originals, edits = map(list, zip(*changing, strict=True))
    wanted = np.nan_to_num(reference[edits] - reference[originals])
    # In each concept's own standard deviations, so that a concept with a wide range does not outweigh the others.
    moved = (activations[edits] - activations[originals]) / activations.std(axis=0).clip(1e-9)
    edited, others = np.abs(moved[wanted != 0]), np.abs(moved[np.isnan(reference[edits])])

    def probabilities(rows: np.ndarray) -> np.ndarray:
        return softmax(np.asarray(method.decide(rows).scores), axis=1)

    before, after = probabilities(activations[originals]), probabilities(activations[edits])
    predicted = probabilities(
        with_reference(method, activations[originals], np.where(wanted, reference[edits], np.nan))
    )
    return Counterfactuals(
        pairs=len(changing),
        right_way=float((moved * wanted > 0)[wanted != 0].mean()),
        others_moved=float(others.mean() / edited.mean()) if others.size and edited.any() else None,
        icace_error=float(np.linalg.norm(predicted - after, axis=1).mean()),
        icace_error_of_no_change=float(np.linalg.norm(before - after, axis=1).mean()),
    )
