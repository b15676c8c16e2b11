"""AnchorCBM's settings. docs/methods/anchorcbm.md explains each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from cbmbench_methods.toolkit import EmbedderTuningParams


class AnchorCBMParams(EmbedderTuningParams):
    library: Path | None = None
    find: bool | None = None
    clusters: PositiveInt = 40
    rounds: PositiveInt = 3
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    judgements: PositiveInt = 8000
    clauses: bool = True
    ask_classes: bool = True
    epochs: PositiveInt = 4

    fallback: bool = True
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.75

    def finds(self, given: Sequence[object]) -> bool:
        return not given if self.find is None else self.find

    def cluster_counts(self, n_classes: int) -> list[int]:
        """The most clusters of each round."""
        return [max(self.clusters, n_classes), *(-(-self.clusters * 3 // (3 + 2 * at)) for at in range(1, self.rounds))]


ONLY_FOR_PREDICTION = {"fallback", "threshold"}
