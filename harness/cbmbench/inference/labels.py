"""What `predict` says of a text: its class, how sure that is, and the concepts that support it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.concept_check import unmatched_share, verdicts_of
from cbmbench.metrics.scores import concept_margins, detections
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.fitting import predict_rows

TOP_CONCEPTS = 3


@dataclass
class Labelled:
    """`concepts` are present and support the label. `unmatched_signals` would be too, but failed their check."""

    predicted: str | None = None
    scores: Sequence[float] = ()
    confidence: float | None = None
    unsure: bool | None = None
    unsure_because: str | None = None
    concepts: list[str] = field(default_factory=list)
    unmatched_signals: list[str] = field(default_factory=list)
    unmatched_share: float | None = None


def label_texts(model: SavedModel, texts: Sequence[str], context: CellContext) -> list[Labelled]:
    predictions, activations, _ = predicted = predict_rows(model.method, texts, model.classes, context)
    probabilities, causes = model.certainty(texts, predicted, context)
    rows = [Labelled(label) for label in predictions.labels]
    for at, row in enumerate(rows):
        if predictions.scores is not None:
            row.scores = _rounded(predictions.scores[at])
        if probabilities is not None and row.predicted is not None:
            row.confidence = max(_rounded(probabilities[at]))
        if causes[at] or model.can_be_sure:
            row.unsure, row.unsure_because = bool(causes[at]), causes[at]
    if activations is not None:
        _add_concepts(rows, model, activations)
    return rows


def _add_concepts(rows: Sequence[Labelled], model: SavedModel, activations: np.ndarray) -> None:
    method, checks = model.concept_method(), model.info.checks
    margins, verdicts = concept_margins(method, model.classes, activations), verdicts_of(checks, len(method.concepts))
    # Another class's concept can widen the lead as well, by being weak.
    supports = (margins > 0) & detections(method, activations)
    shares = _rounded(unmatched_share(margins, checks)) if checks else [None] * len(rows)
    for at, (row, ranked) in enumerate(zip(rows, np.argsort(-margins, axis=1, kind="stable"), strict=True)):
        row.unmatched_share = shares[at]
        for column in ranked[supports[at, ranked]]:
            concept = method.concepts[column]
            names = row.unmatched_signals if verdicts[column] == "failed" else row.concepts
            if concept.label in (None, row.predicted) and len(names) < TOP_CONCEPTS:
                names.append(concept.name)


def _rounded(scores: np.ndarray) -> list[float]:
    return scores.astype(float).round(4).tolist()
