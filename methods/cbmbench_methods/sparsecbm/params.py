"""SparseCBM's settings. docs/methods/sparsecbm.md explains each."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cbmbench_methods.toolkit.banks import BankParams


class SparseCBMParams(BankParams):
    backbone: str = "google-bert/bert-base-uncased"
    max_tokens: Annotated[int, Field(ge=8)] = 128
    epochs: PositiveInt = 10
    min_steps: NonNegativeInt = 60
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 3e-5
    head_learning_rate: PositiveFloat = 1e-2
    concept_weight: NonNegativeFloat = 5.0

    sparsity: Annotated[float, Field(ge=0, lt=1)] = 0.75
    pruning_steps: PositiveInt = 4
    fisher_batches: PositiveInt = 4

    intervention_rate: Annotated[float, Field(gt=0, lt=1)] | None = None

    def passes(self, rows: int) -> float:
        return 3 * max(self.epochs, self.min_steps * min(self.batch_size / rows, 1)) * (self.n_concepts or 10)
