"""A linear layer that multiplies in 8-bit integers, with a scale for each output and for each token."""

import math

import torch
from scipy.linalg import hadamard

LARGEST_BLOCK = 32
ROWS_IN_CACHE = 64
# Processors without VNNI add two products up in 16 bits, which weights of 8 bits would overflow.
INPUT_LEVELS, WEIGHT_LEVELS = 127, 63
ZERO = 128


class Int8Linear(torch.nn.Module):
    """A few channels of a language model are far larger than the rest, and would use up the 8 bits.

    So inputs and weights are first rotated alike, which spreads those channels and keeps the product.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        block = math.gcd(linear.in_features, LARGEST_BLOCK)
        self.rotation = torch.tensor(hadamard(block) / block**0.5, dtype=torch.float32)
        parts = (self._rotated_levels(rows, WEIGHT_LEVELS) for rows in linear.weight.detach().split(ROWS_IN_CACHE))
        weights, scales = zip(*((levels.round_().to(torch.int8), scales) for levels, scales in parts), strict=True)
        self.packed = torch.ops.onednn.qlinear_prepack(torch.cat(weights), [64, linear.in_features])
        self.scales, self.zeros = torch.cat(scales).flatten(), torch.zeros(linear.out_features, dtype=torch.long)
        self.bias = None if linear.bias is None else linear.bias.detach()
        self.weight = torch.empty(0)  # T5 reads its dtype

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        levels, scales = self._rotated_levels(inputs.flatten(0, -2), INPUT_LEVELS)
        unsigned = levels.add_(ZERO + 0.5).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)

    def _rotated_levels(self, rows: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
        rotated = (rows.reshape(-1, len(self.rotation)) @ self.rotation).view(rows.shape)
        scales = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True)).clamp_(1e-12) / levels
        return rotated.div_(scales), scales
