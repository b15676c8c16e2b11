"""What the report on one model from `fit` shows: why texts land in each class, its mix-ups, and doubtful labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbmbench.api.method import Predictions
from cbmbench.data.dataset import Row, canonical_text
from cbmbench.data.sampling import fold_numbers, stratified
from cbmbench.inference.labels import Labelled, label_texts
from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.calibration import Calibration
from cbmbench.results.cells import Prediction

MOST_TEXTS = 3000
QUOTES = 3
MIX_UPS_SHOWN, DOUBTS_SHOWN = 8, 30
DOUBTFUL_FROM = 0.8
FOLDS, SCALE = 5, 3  # unit vectors are too short for the usual penalty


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


def doubted_rows(model: SavedModel, rows: Sequence[Row]) -> list[Doubt]:
    """Those that a probe fitted without them contradicts. The model itself has learnt every label, also a wrong one."""
    from sklearn.linear_model import LogisticRegression

    drawn, classes = stratified(rows, MOST_TEXTS), model.classes
    gold, scores = np.array([row.label for row in drawn]), np.zeros((len(drawn), len(classes)))
    folds = np.array(fold_numbers(gold.tolist(), [canonical_text(row.text) for row in drawn], FOLDS))
    with model.session_without_buying() as context:
        vectors = context.embedder.encode([row.text for row in drawn])
    for held_out in (folds == fold for fold in set(folds) - {None}):
        probe = LogisticRegression(max_iter=1000, class_weight="balanced").fit(
            SCALE * vectors[~held_out], gold[~held_out]
        )
        scores[np.ix_(held_out, list(map(classes.index, probe.classes_)))] = probe.predict_proba(
            SCALE * vectors[held_out]
        )
    predictions = Predictions.from_scores(np.log(scores.clip(1e-9)), classes)
    confidences = Calibration.fit(predictions, gold.tolist(), classes).probabilities(predictions, classes).max(axis=1)
    found = [
        Doubt(row, str(label), confidence)
        for row, label, confidence in zip(drawn, predictions.labels, confidences.tolist(), strict=True)
        if label != row.label and confidence >= DOUBTFUL_FROM
    ]
    return sorted(found, key=lambda doubt: -doubt.confidence)[:DOUBTS_SHOWN]
