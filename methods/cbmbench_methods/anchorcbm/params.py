"""AnchorCBM's settings. docs/methods/anchorcbm.md explains each."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cbmbench import Params


class AnchorCBMParams(Params):
    library: Path | None = None
    source: Literal["both", "names", "shots"] = "both"
    concepts_per_call: PositiveInt = 5
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7
    cues: bool = True

    epochs: NonNegativeInt = 10
    max_rounds: PositiveInt | None = None
    learning_rate: PositiveFloat = 1e-4
    keep_meaning: NonNegativeFloat = 10.0

    anchor: NonNegativeFloat = 0.5
