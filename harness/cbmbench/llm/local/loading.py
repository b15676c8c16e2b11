"""Load embedded models for inference."""

from typing import Any

import torch

from cbmbench.checkpoints import Checkpoint
from cbmbench.emulation import emulate_if_needed
from cbmbench.hardware import choose_device, torch_dtype
from cbmbench.llm.local.t5 import streamline


class _PackedLinear(torch.nn.Module):
    """Weights in oneDNN's own layout. On small batches, plain `Linear` spends most of its time repacking."""

    def __init__(self, linear: torch.nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), 64)
        self.bias = None if linear.bias is None else linear.bias.detach().to(dtype)
        self.weight = linear.weight.new_empty(0)  # T5 reads its dtype

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        factor = inputs.to(self.packed.dtype)
        return torch.ops.mkldnn._linear_pointwise(factor, self.packed, self.bias, "none", [], "").to(inputs.dtype)


def load_for_inference(checkpoint: Checkpoint, loader: Any, precision: str, device: str, **options: Any) -> Any:
    model = checkpoint.load(loader, dtype=torch_dtype(precision), **options).to(choose_device(device)).eval()
    streamline(model)
    multiplied_in = "fp32" if emulate_if_needed(precision, device) else precision
    if model.device.type == "cpu" and _can_pack(multiplied_in):
        for parent in [module for module in model.modules() if not isinstance(module, torch.nn.Linear)]:
            for name in [name for name, child in parent.named_children() if type(child) is torch.nn.Linear]:
                setattr(parent, name, _PackedLinear(getattr(parent, name), torch_dtype(multiplied_in)))
    return model


def _can_pack(precision: str) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():
        return False
    return precision == "fp32" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
