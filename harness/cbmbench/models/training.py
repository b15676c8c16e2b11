"""Hand a method a model of its own to train."""

from dataclasses import dataclass
from typing import Any

from cbmbench.models.checkpoints import Checkpoint
from cbmbench.models.local.backend import make_room

BYTES_A_TRAINED_WEIGHT = 16  # in fp32, with its gradient and Adam's two moments


@dataclass(frozen=True)
class TrainableCheckpoint:
    checkpoint: Checkpoint
    device: str
    rows_are_public: bool

    def load(self, loader: Any, **options: Any) -> Any:
        loaded = self.checkpoint.load(loader, **options)
        if hasattr(loaded, "num_parameters"):
            needed = BYTES_A_TRAINED_WEIGHT * loaded.num_parameters()
            make_room(f"Training {self.checkpoint.name}", needed, self.device)
            if not self.rows_are_public:
                freeze_word_embeddings(loaded)
        return loaded


def freeze_word_embeddings(model: Any) -> None:
    """Training moves only the rows of the tokens that it reads, so a trained table would list a user's words."""
    from transformers import PreTrainedModel

    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            module.get_input_embeddings().requires_grad_(False)
