"""Turn a method's scores into probabilities, from its predictions on labelled texts that it had not learnt from."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cbmbench.api.method import Predictions

# In units of one over the median margin of the winning class.
INVERSE_TEMPERATURES = np.geomspace(0.02, 50, 70)
NOISES = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.95)
LEAST_MARGIN = 1e-9
NEAR_TIE = 0.15  # of the median margin


class Calibration(BaseModel):
    """Temperature scaling, mixed with a share of `noise` that is spread over all classes. It changes no label."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    inverse_temperature: float = Field(alias="sharpness")
    noise: float
    rows: int

    @classmethod
    def fit(
        cls, predictions: Predictions, gold: Sequence[str], classes: Sequence[str], weights: np.ndarray | None = None
    ) -> "Calibration":
        """Minimises the log loss of the predicted class's probability. Unparsed answers are left out."""
        parsed = [at for at, label in enumerate(predictions.labels) if label is not None]
        gaps = _gaps(predictions, classes)[parsed]
        is_right = np.array([predictions.labels[at] == gold[at] for at in parsed], dtype=bool)
        weights = np.ones(len(parsed)) if weights is None else weights[parsed]
        if not parsed:
            return cls(inverse_temperature=1, noise=1, rows=0)
        # Jeffreys' prior: no number of right answers makes a model certain.
        targets = (len(parsed) * is_right + 0.5) / (len(parsed) + 1)
        margins = -np.sort(gaps, axis=1)[:, -2]
        candidates = INVERSE_TEMPERATURES / (
            np.median(margins[margins > LEAST_MARGIN]) if (margins > LEAST_MARGIN).any() else 1
        )
        if np.ptp(margins) > LEAST_MARGIN:
            # One made-up near tie that is as often wrong as right, or a few right answers would make near ties sure.
            gaps = np.vstack([gaps, NEAR_TIE * gaps[np.argsort(margins)[len(margins) // 2]]])
            targets, weights = np.append(targets, 0.5), np.append(weights, weights.mean())
        tops = np.stack([1 / np.exp(factor * gaps).sum(axis=1) for factor in candidates])
        losses = [
            -(targets * np.log(top) + (1 - targets) * np.log1p(-top)) @ weights
            for top in ((1 - noise) * tops + noise / len(classes) for noise in NOISES)
        ]
        noise, best = np.unravel_index(np.argmin(losses), np.shape(losses))
        return cls(inverse_temperature=float(candidates[best]), noise=NOISES[noise], rows=len(parsed))

    def probabilities(self, predictions: Predictions, classes: Sequence[str]) -> np.ndarray:
        """(texts, classes). The predicted class has the highest, and an unparsed answer gives all classes the same."""
        weights = np.exp(self.inverse_temperature * _gaps(predictions, classes))
        return (1 - self.noise) * weights / weights.sum(axis=1, keepdims=True) + self.noise / len(classes)


def unsure_causes(
    labels: Sequence[str | None], confidences: np.ndarray | None, is_novel: np.ndarray, is_cut: np.ndarray, below: float
) -> list[str | None]:
    """Why each text's label is unsure; None where it is sure."""
    causes: dict[str, Sequence[bool] | np.ndarray] = {
        "no answer": [label is None for label in labels],
        "not read whole": is_cut,
        "unlike the training texts": is_novel,
        "low confidence": [False] * len(labels) if confidences is None else confidences.round(4) < below,
    }
    return [next((cause for cause in causes if causes[cause][at]), None) for at in range(len(labels))]


def _gaps(predictions: Predictions, classes: Sequence[str]) -> np.ndarray:
    """How far each class's score lies below the predicted one's. Without scores, that is 1."""
    is_predicted = np.array([[label == name for name in classes] for label in predictions.labels], dtype=bool)
    is_predicted = is_predicted.reshape(len(predictions.labels), len(classes))
    scores = np.asarray(is_predicted if predictions.scores is None else predictions.scores, dtype=float)
    gaps = np.minimum(scores - (scores * is_predicted).sum(axis=1, keepdims=True), -LEAST_MARGIN)
    return np.where(is_predicted | ~is_predicted.any(axis=1, keepdims=True), 0, gaps)
