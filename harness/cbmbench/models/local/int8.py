"""A linear layer that multiplies in 8-bit integers, with a scale for each output and for each token."""

import math
import warnings
from functools import cache

import torch
from scipy.linalg import hadamard

LARGEST_BLOCK = 32
VALUES_IN_CACHE = 2**17
# Processors without VNNI add two products up in 16 bits, which weights of 8 bits would overflow.
INPUT_LEVELS, WEIGHT_LEVELS = 127, 63
ZERO = 128


class InputQuantizer:
    """Shared by a model's layers, since queries, keys and values, and the two halves of a gate, have one input."""

    def __init__(self) -> None:
        self._last = torch.empty(0), torch.empty(0), torch.empty(0)

    def __call__(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        seen, unsigned, scales = self._last
        if inputs is not seen:
            levels, scales = _rotated_levels(inputs.flatten(0, -2), INPUT_LEVELS)
            unsigned = levels.view(torch.uint8).bitwise_xor_(ZERO)
            self._last = inputs, unsigned, scales
        return unsigned, scales


class Int8Linear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, quantize: InputQuantizer) -> None:
        super().__init__()
        levels, scales = _rotated_levels(weight, WEIGHT_LEVELS)
        self.scales, self.zeros = scales.flatten(), torch.zeros(len(weight), dtype=torch.long)
        self.packed = self._pack(levels)
        self.bias = None if bias is None else bias.float()
        self.weight = torch.empty(0)  # T5 reads its dtype
        self._quantize = quantize

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        unsigned, scales = self._quantize(inputs)
        outputs = self._multiply(unsigned).mul_(scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)

    def _pack(self, levels: torch.Tensor) -> object:
        return torch.ops.onednn.qlinear_prepack(levels, [64, levels.shape[1]])

    def _multiply(self, unsigned: torch.Tensor) -> torch.Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )


class FbgemmLinear(Int8Linear):
    """The same product from another library."""

    def _pack(self, levels: torch.Tensor) -> object:
        with warnings.catch_warnings(action="ignore"):  # that quantized tensors are deprecated
            weight = torch._make_per_channel_quantized_tensor(levels, self.scales.double(), self.zeros, 0)
        return torch.ops.quantized.linear_prepack(weight, None)

    def _multiply(self, unsigned: torch.Tensor) -> torch.Tensor:
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        return product(unsigned.float().sub_(ZERO), 1.0, ZERO, self.packed)


def int8_layer(writes: bool) -> type[Int8Linear]:
    """Without VNNI, oneDNN packs the weights again at every call, which is most of the time of writing a token."""
    features = torch.cpu.get_capabilities()
    has_vnni = features.get("avx512_vnni") or features.get("avx_vnni")
    has_fbgemm = "fbgemm" in torch.backends.quantized.supported_engines  # not in the wheel for Windows
    has_fbgemm &= hasattr(torch, "_make_per_channel_quantized_tensor")
    return FbgemmLinear if writes and has_fbgemm and not has_vnni else Int8Linear


def _rotated_levels(matrix: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A few channels of a language model are far larger than the rest, and would use up the 8 bits.

    So inputs and weights are first rotated alike, which spreads those channels and keeps the product.
    """
    rotation, count = _rotation(matrix.shape[1]), max(VALUES_IN_CACHE // matrix.shape[1], 1)
    if len(matrix) > count:
        levels, scales = zip(*(_rotated_levels(rows, largest) for rows in matrix.split(count)), strict=True)
        return torch.cat(levels), torch.cat(scales)
    rotated = (matrix.reshape(-1, len(rotation)).float() @ rotation).view(matrix.shape)
    scale = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True)).clamp_(1e-12).div_(largest)
    return rotated.div_(scale).round_().to(torch.int8), scale


@cache
def _rotation(width: int) -> torch.Tensor:
    block = math.gcd(width, LARGEST_BLOCK)
    return torch.tensor(hadamard(block) / block**0.5, dtype=torch.float32)
