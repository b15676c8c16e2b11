"""StructCBM's settings. docs/methods/structcbm.md explains each."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from cbmbench import Context, Params

Share = Annotated[float, Field(ge=0, le=1)]
# What "auto" means where the LLM and the annotator are local. With a hosted one it means no limit.
IF_LOCAL = {"shot_tokens": 48, "patience": 2}
TILES_A_TEXT = 5  # in an epoch of fine-tuning, with the prototypes that are read beside it


class StructCBMParams(Params):
    top_m: PositiveInt = 3
    top_k: PositiveInt = 2
    alpha: Share = 0.75

    library: Path | None = None
    shot_tokens: PositiveInt | Literal["auto"] | None = "auto"
    patience: PositiveInt | Literal["auto"] | None = "auto"
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7
    min_prototypes: PositiveInt = 5
    max_prototype_proposals: PositiveInt = 8
    prototypes_per_proposal: PositiveInt = 2
    discriminative: bool = True
    max_discriminative_proposals: PositiveInt = 5
    discriminative_per_proposal: PositiveInt = 1
    neighbors: PositiveInt | None = None

    refine: bool = True
    tuning_mode: Literal["efficiency", "performance"] = "efficiency"
    tuning_alpha: Share = 0.75
    rewrites: PositiveInt = 5
    rewrite_both: bool = True
    regularize: bool = True

    finetune: bool = True
    epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-5
    batch_size: PositiveInt = 32

    def passes(self, rows: int) -> float:
        return 1 + 3 * self.epochs * TILES_A_TEXT if self.finetune else 1

    def limit(self, name: Literal["shot_tokens", "patience"], context: Context) -> int | None:
        if (value := getattr(self, name)) != "auto":
            return value
        return IF_LOCAL[name] if context.llm.is_local and context.annotator.is_local else None


AFTER_THE_LIBRARY = {"alpha", "finetune", "epochs", "learning_rate", "batch_size"}
