"""CT-CBM's settings. docs/methods/ctcbm.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from cbmbench_methods.toolkit.backbones import BlackBoxParams, HeadParams, Strategy
from cbmbench_methods.toolkit.banks import SourceParams

Share = Annotated[float, Field(ge=0, le=1)]


class CTCBMParams(HeadParams, BlackBoxParams, SourceParams):
    importance: Literal["cig", "tcav", "random"] = "cig"
    random_draw: NonNegativeInt = 0
    identifiability: bool = True
    clustering: bool = True
    coverage: Share = 0.99
    min_concepts: PositiveInt = 1

    strategy: Strategy = "joint"
    ridge: NonNegativeFloat = 0.01
    epsilon: Share = 0.05
