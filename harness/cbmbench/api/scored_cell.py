"""What a metric is handed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmbench.api.concepts import Concept


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoredCell:
    """A finished cell as it is stored. What the method did not give, or an earlier release did not store, is None."""

    method: str
    params: Mapping[str, Any]
    dataset: str
    seed: int
    classes: tuple[str, ...]
    concepts: tuple[Concept, ...]
    gold: tuple[str, ...]
    predicted: tuple[str | None, ...]
    scores: np.ndarray | None  # (rows, classes)
    activations: np.ndarray | None  # (rows, concepts)
