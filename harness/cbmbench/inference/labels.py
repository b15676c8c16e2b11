"""What `predict` says of a text: its class, how sure that is, and the concepts that support it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from cbmbench.api.method import Reading, decided_by_concepts
from cbmbench.inference.explain import DECIDED_BY
from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.concept_check import unmatched_share, verdicts_of
from cbmbench.metrics.reasons import supporting_concepts
from cbmbench.metrics.scores import concept_margins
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
    decided_by: str | None = None
    concepts: list[str] = field(default_factory=list)
    evidence: str | None = None  # the passage that shows the first concept
    unmatched_signals: list[str] = field(default_factory=list)
    unmatched_share: float | None = None
    review: bool | None = None


def label_texts(model: SavedModel, texts: Sequence[str], context: CellContext) -> list[Labelled]:
    predictions, reading, _ = predicted = predict_rows(model.method, texts, model.classes, context)
    probabilities, causes = model.certainty(texts, predicted, context)
    rows = [Labelled(label) for label in predictions.labels]
    for at, row in enumerate(rows):
        if predictions.scores is not None:
            row.scores = _rounded(predictions.scores[at])
        if probabilities is not None and row.predicted is not None:
            row.confidence = max(_rounded(probabilities[at]))
        if causes[at] or model.can_be_sure:
            row.unsure, row.unsure_because = bool(causes[at]), causes[at]
    if reading is not None:
        _add_concepts(rows, model, reading)
    return rows


def marked_for_review(rows: Sequence[Labelled], share: float) -> list[Labelled]:
    """That share of the rows with a text is marked: first those that are unsure, and then by rising confidence."""
    with_text = [at for at, row in enumerate(rows) if row.unsure is not None]
    ranked = sorted(with_text, key=lambda at: (not rows[at].unsure, rows[at].confidence or 0))
    chosen = set(ranked[: ceil(round(share * len(ranked), 6))])
    return [row if row.unsure is None else replace(row, review=at in chosen) for at, row in enumerate(rows)]


def _add_concepts(rows: Sequence[Labelled], model: SavedModel, reading: Reading) -> None:
    method, checks = model.concept_method(), model.info.checks
    verdicts, by_concepts = verdicts_of(checks, len(method.concepts)), decided_by_concepts(method, reading)
    margins = concept_margins(method, model.classes, reading.activations) * by_concepts[:, None]
    shares = _rounded(unmatched_share(margins, checks)) if checks else [None] * len(rows)
    for at, (row, columns) in enumerate(zip(rows, supporting_concepts(method, model.classes, reading), strict=True)):
        reasons = [column for column in columns if verdicts[column] != "failed"]
        row.concepts = [method.concepts[column].name for column in reasons[:TOP_CONCEPTS]]
        row.unmatched_signals = [method.concepts[column].name for column in columns if column not in reasons]
        del row.unmatched_signals[TOP_CONCEPTS:]
        row.unmatched_share, row.decided_by = shares[at], DECIDED_BY[bool(by_concepts[at])]
        row.evidence = reading.evidence(at, reasons[0]) if reasons else None


def _rounded(scores: np.ndarray) -> list[float]:
    return scores.astype(float).round(4).tolist()
