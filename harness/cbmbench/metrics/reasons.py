"""The reasons that users are shown for a prediction, and how a method's concepts match people's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from cbmbench.api.method import ConceptMethod, Reading, decided_by_concepts
from cbmbench.metrics.scores import concept_margins, detections

LEAST_CORRELATION = 0.5
FEWEST_TEXTS = 5


def supporting_concepts(method: ConceptMethod[Any], classes: Sequence[str], reading: Reading) -> list[list[int]]:
    """For each text, the concepts that are present and widen its label's lead, the strongest first.

    A text that the fallback decided has none.
    """
    activations = reading.activations
    margins, labels = concept_margins(method, classes, activations), method.decide(activations).labels
    supports = (margins > 0) & detections(method, activations) & decided_by_concepts(method, reading)[:, None]
    # Another class's concept can widen the lead as well, by being weak.
    return [
        [at for at in ranked[supports[row, ranked]].tolist() if method.concepts[at].label in (None, labels[row])]
        for row, ranked in enumerate(np.argsort(-margins, axis=1, kind="stable"))
    ]


def swapped(reasons: dict[int, int], labels: Sequence[str | None], rows: Sequence[int]) -> dict[int, int]:
    """For each of the `rows` that has one, the reason of another text with the same predicted class."""
    random, found = np.random.default_rng(0), {}
    for row in rows:
        if others := [other for other in reasons if other != row and labels[other] == labels[row]]:
            found[row] = reasons[others[random.integers(len(others))]]
    return found


class Match(BaseModel):
    """One of people's concepts, and the method's `concept` that recovers it, if any does."""

    hidden: str
    concept: str | None = None
    correlation: float | None = None


def recovery(
    names: Sequence[str], detected: np.ndarray, hidden_names: Sequence[str], hidden: np.ndarray
) -> list[Match]:
    """Match concepts one to one with those of people's that enough texts show, by the correlation of their presence.

    `detected` is (texts, concepts), and `hidden` is (texts, people's concepts), with NaN where a label is unknown.
    """
    from scipy.optimize import linear_sum_assignment

    counted = np.flatnonzero(np.nansum(hidden, axis=0) >= FEWEST_TEXTS).tolist()
    correlations = np.zeros((len(counted), len(names)))
    for at, column in enumerate(counted):
        known = ~np.isnan(hidden[:, column])
        theirs, ours = (values - values.mean(axis=0) for values in (hidden[known, column], detected[known] * 1.0))
        correlations[at] = theirs @ ours / (np.linalg.norm(theirs) * np.linalg.norm(ours, axis=0)).clip(1e-12)
    matches = [Match(hidden=hidden_names[column]) for column in counted]
    for at, column in zip(*linear_sum_assignment(correlations, maximize=True), strict=True):
        if correlations[at, column] > LEAST_CORRELATION:
            matches[at].concept, matches[at].correlation = names[column], round(float(correlations[at, column]), 3)
    return matches
