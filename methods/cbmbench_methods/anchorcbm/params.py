"""AnchorCBM's settings. docs/methods/anchorcbm.md explains each."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cbmbench import Params


class AnchorCBMParams(Params):
    library: Path | None = None
    source: Literal["both", "names", "shots"] = "shots"
    concepts_per_call: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7
    cues: bool = True
    ground: bool = True

    epochs: NonNegativeInt = 0
    max_rounds: PositiveInt | None = None
    learning_rate: PositiveFloat = 1e-4
    keep_meaning: NonNegativeFloat = 10.0
    anchor: NonNegativeFloat = 1.0

    judgements: NonNegativeInt = 3600

    def for_fit(self) -> "AnchorCBMParams":
        """With `source=names` no text may leave the machine, and the annotator is by default the hosted LLM."""
        return self.model_copy(update={"ground": False, "judgements": 0}) if self.source == "names" else self
