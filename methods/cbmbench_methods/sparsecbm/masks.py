"""One binary mask for each concept and linear layer, at one bit a weight."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

MASKS_FILE = "masks.safetensors"


def prunable_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The pooler is left out: mean pooling never runs through it."""
    return {
        f"{name}.weight": module.weight
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and "pooler" not in name
    }


class Masks:
    def __init__(self, packed: dict[str, np.ndarray]) -> None:
        self.packed = packed  # by weight's name, (concepts, bytes)

    @classmethod
    def dense(cls, weights: dict[str, torch.Tensor], concepts: int) -> "Masks":
        return cls({name: np.full((concepts, -(-w.numel() // 8)), 255, np.uint8) for name, w in weights.items()})

    def get(self, name: str, concept: int, weight: torch.Tensor) -> torch.Tensor:
        bits = np.unpackbits(self.packed[name][concept], count=weight.numel())
        return torch.from_numpy(bits.view(bool)).view(weight.shape).to(weight.device)

    def set(self, name: str, concept: int, mask: torch.Tensor) -> None:
        self.packed[name][concept] = np.packbits(mask.cpu().numpy())

    def apply(self, weights: dict[str, torch.Tensor], concept: int) -> dict[str, torch.Tensor]:
        return {name: weight * self.get(name, concept, weight).view(torch.uint8) for name, weight in weights.items()}

    def save(self, folder: Path) -> None:
        save_file(self.packed, folder / MASKS_FILE)

    @classmethod
    def load(cls, folder: Path) -> "Masks":
        return cls(load_file(folder / MASKS_FILE))
