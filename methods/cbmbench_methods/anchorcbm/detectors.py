"""One logistic output for each concept, on an embedder's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import expit

from cbmbench_methods.anchorcbm.geometry import unit
from cbmbench_methods.anchorcbm.grounding import Evidence
from cbmbench_methods.anchorcbm.space import Space

FILE = "space.safetensors"
# The calibration before any evidence: a concept is as likely as not at a cosine of 0.25.
SLOPE, OFFSET = 8.0, -2.0
LOG_SLOPE_SPREAD, SHARED_OFFSET_SPREAD, OFFSET_SPREAD = 0.3, 2.0, 1.0


@dataclass(frozen=True, eq=False)
class Detectors:
    """Without `offsets`, as version 1 saved them, the activations are cosines and not probabilities."""

    centre: np.ndarray
    directions: np.ndarray
    offsets: np.ndarray | None = None

    @classmethod
    def calibrated(cls, space: Space, anchor: float, evidence: Sequence[Evidence]) -> "Detectors":
        directions = space.anchored(anchor)
        cosines = [
            space.vectors[list(read.rows)] @ direction for read, direction in zip(evidence, directions, strict=True)
        ]
        slope, offsets = calibration(cosines, evidence)
        return cls(space.centre, slope * directions, offsets)

    def activations(self, vectors: np.ndarray) -> np.ndarray:
        products = unit(vectors - self.centre) @ self.directions.T
        return products if self.offsets is None else expit(products + self.offsets)

    def save(self, folder: Path) -> None:
        save_file({name: array for name, array in vars(self).items() if array is not None}, folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> "Detectors":
        return cls(**load_file(folder / FILE))


def calibration(cosines: Sequence[np.ndarray], evidence: Sequence[Evidence]) -> tuple[float, np.ndarray]:
    """The likeliest slope for all concepts and offset for each. The priors stand in for what few texts cannot tell."""
    from scipy.optimize import minimize

    concept = np.repeat(np.arange(len(cosines)), [len(column) for column in cosines])
    cosine, wanted = np.concatenate(cosines), np.concatenate([read.probabilities for read in evidence])
    counts = [np.array(list(read.rows.values())) for read in evidence]
    weights = np.concatenate([count * len(count) / max(count.sum(), 1) for count in counts])
    spreads = np.array([LOG_SLOPE_SPREAD, SHARED_OFFSET_SPREAD, *[OFFSET_SPREAD] * len(cosines)])

    def line(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        return SLOPE * np.exp(shifts[0]), OFFSET + shifts[1] + shifts[2:]

    def loss(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offsets = line(shifts)
        logits = slope * cosine + offsets[concept]
        errors = weights * (expit(logits) - wanted)
        gradient = np.array([slope * errors @ cosine, errors.sum(), *np.bincount(concept, errors, len(cosines))])
        misfit = weights @ (np.logaddexp(0, logits) - wanted * logits)
        return misfit + ((shifts / spreads) ** 2).sum() / 2, gradient + shifts / spreads**2

    return line(minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B").x)
