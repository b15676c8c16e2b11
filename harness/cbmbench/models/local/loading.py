"""Load local language models for inference, with their linear layers packed for the processor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from safetensors import safe_open

from cbmbench.models.checkpoints import Checkpoint
from cbmbench.models.local.int8 import InputQuantizer, int8_layer
from cbmbench.models.local.shortcuts import shortcuts_hold, streamline
from cbmbench.models.runtime import choose_device, emulate_if_needed, torch_dtype


class _PackedLinear(torch.nn.Module):
    """Weights in oneDNN's own layout. On small batches, plain `Linear` spends most of its time repacking."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 64)
        self.bias = None if bias is None else bias.to(dtype)
        self.weight = weight.new_empty(0)  # T5 reads its dtype

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        factor = inputs.to(self.packed.dtype)
        return torch.ops.mkldnn._linear_pointwise(factor, self.packed, self.bias, "none", [], "").to(inputs.dtype)


def load_packed(
    checkpoint: Checkpoint, loader: Any, precision: str, device: str, may_pack: Callable[[Any], bool], **options: Any
) -> Any:
    """`may_pack` gets the model's config: some architectures read a layer's weights themselves."""
    emulate_if_needed(precision, device)
    # In its own precision a model is only mapped, so int8 never holds the weights in a wider one.
    dtype = "auto" if precision == "int8" else torch_dtype(precision)
    model = checkpoint.load(loader, dtype=dtype, **options).to(choose_device(device)).eval().requires_grad_(False)
    if shortcuts_hold(model):
        streamline(model)
    if may_pack(model.config):
        pack_weights(model, precision, checkpoint, writes=model.can_generate() and not model.config.is_encoder_decoder)
    return model.float() if precision == "int8" else model


def pack_weights(model: Any, precision: str, checkpoint: Checkpoint | None = None, writes: bool = False) -> Any:
    device = next(model.parameters()).device
    multiplied_in = "fp32" if emulate_if_needed(precision, str(device)) else precision
    if device.type != "cpu" or not _can_pack(multiplied_in):
        return model
    pack: Callable[[torch.Tensor, torch.Tensor | None], torch.nn.Module] = (
        partial(int8_layer(writes), quantize=InputQuantizer())
        if precision == "int8"
        else partial(_PackedLinear, dtype=torch_dtype(multiplied_in))
    )
    # The pages of a mapped file stay in memory once they are read, so each weight is read apart, and then dropped.
    files = [safe_open(file, "pt", backend="pread") for file in (checkpoint.weight_files() if checkpoint else ())]
    stored = {name: file for file in files for name in file.keys()}  # noqa: SIM118
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        linear, key = model.get_submodule(name), f"{name}.weight"
        weight = stored[key].get_tensor(key).to(linear.weight.dtype) if key in stored else linear.weight.detach()
        model.set_submodule(name, pack(weight, None if linear.bias is None else linear.bias.detach()))
    return model


def _can_pack(precision: str) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():
        return False
    return precision != "bf16" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
