"""CT-CBM's settings. docs/methods/ctcbm.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from cbmbench_methods._shared.bank import BankParams
from cbmbench_methods._shared.encoder import BlackBoxParams
from cbmbench_methods._shared.heads import HeadParams, Strategy

Share = Annotated[float, Field(ge=0, le=1)]


class CTCBMParams(HeadParams, BlackBoxParams, BankParams):
    source: Literal["topics", "c3m", "union"] | None = None
    max_topic_concepts: PositiveInt = 100

    importance: Literal["cig", "tcav", "random"] = "cig"
    identifiability: bool = True
    clustering: bool = True
    coverage: Share = 0.99
    min_concepts: PositiveInt = 1

    strategy: Strategy = "joint"
    ridge: NonNegativeFloat = 0.01
    epsilon: Share = 0.05

    @property
    def uses_topics(self) -> bool:
        return self.source != "c3m" if self.source else self.bank is None

    @property
    def uses_c3m_bank(self) -> bool:
        return self.source != "topics" if self.source else self.bank is not None
