"""What the report on one model from `fit` shows: why texts land in each class, its mix-ups, and doubtful labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbmbench.api.method import Predictions
from cbmbench.data.dataset import Row
from cbmbench.data.sampling import stratified
from cbmbench.inference.labels import Labelled, label_texts
from cbmbench.inference.saved_model import SavedModel
from cbmbench.results.cells import Prediction

MOST_TEXTS = 3000
QUOTES = 3
MIX_UPS_SHOWN, DOUBTS_SHOWN = 8, 30
DOUBTFUL_FROM = 0.8


class Reason(NamedTuple):
    name: str
    texts: int
    quotes: list[str]


@dataclass(frozen=True)
class ClassReasons:
    """Of the `texts` that the model puts into a class, by their first reason."""

    name: str
    texts: int
    reasons: list[Reason]
    without_reason: Reason


class MixUp(NamedTuple):
    gold: str
    predicted: str | None
    texts: int
    examples: list[str]


class Doubt(NamedTuple):
    """A row whose label a model contradicts with this `confidence`."""

    row: Row
    predicted: str
    confidence: float


def labelled_rows(model: SavedModel, rows: Sequence[Row]) -> dict[Row, Labelled]:
    drawn = stratified(rows, MOST_TEXTS)
    with model.session_without_buying() as context:
        return dict(zip(drawn, label_texts(model, [row.text for row in drawn], context), strict=True))


def reasons_by_class(classes: Sequence[str], labelled: dict[Row, Labelled]) -> list[ClassReasons]:
    quotes: dict[str | None, dict[str, list[str]]] = {name: {"": []} for name in (*classes, None)}
    for row, found in labelled.items():
        quotes[found.predicted].setdefault("".join(found.concepts[:1]), []).append(found.evidence or row.text)
    views = []
    for name in classes:
        # Quotes come in the rows' random order, so they are typical ones and not the best.
        without, *reasons = (
            Reason(why, len(all_), list(dict.fromkeys(all_))[:QUOTES]) for why, all_ in quotes[name].items()
        )
        reasons.sort(key=lambda reason: -reason.texts)
        views.append(ClassReasons(name, sum(map(len, quotes[name].values())), reasons, without))
    return views


def mix_ups(held_out: Sequence[Prediction], rows: Sequence[Row]) -> list[MixUp]:
    texts, wrong = {row.position: row.text for row in rows}, [row for row in held_out if row.gold != row.predicted]
    return [
        MixUp(
            *pair, count, [texts[r.index] for r in wrong if (r.gold, r.predicted) == pair and r.index in texts][:QUOTES]
        )
        for pair, count in Counter((row.gold, row.predicted) for row in wrong).most_common(MIX_UPS_SHOWN)
    ]


def doubted_rows(
    model: SavedModel, held_out: Sequence[Prediction], rows: Sequence[Row], own: dict[Row, Labelled]
) -> list[Doubt]:
    """Rows that a fit without them contradicts, and those that the model contradicts although it has learnt them."""
    found = {row: Doubt(row, said.predicted, said.confidence or 0) for row, said in own.items() if said.predicted}
    found = {row: doubt for row, doubt in found.items() if doubt.predicted != row.label}
    if model.info.calibration:
        by_position, scores = {row.position: row for row in rows}, [row.scores for row in held_out if row.scores]
        predictions = Predictions([row.predicted for row in held_out], np.array(scores) if scores else None)
        confidences = model.info.calibration.probabilities(predictions, model.classes).max(axis=1)
        for said, confidence in zip(held_out, confidences.tolist(), strict=True):
            if said.predicted and (row := by_position.get(said.index)) and said.predicted != row.label:
                found[row] = Doubt(row, said.predicted, confidence)
    ranked = sorted(found.values(), key=lambda doubt: -doubt.confidence)
    return [doubt for doubt in ranked if doubt.confidence >= DOUBTFUL_FROM][:DOUBTS_SHOWN]
