"""Load local models for inference, with shortcuts for DeBERTa, and for a T5 whose first output token alone is read."""

from typing import Any

import torch

from cbmbench.models.checkpoints import Checkpoint
from cbmbench.models.local.int8 import Int8Linear
from cbmbench.models.runtime import choose_device, emulate_if_needed, torch_dtype

PACKED_SCORERS = ("t5", "bart", "bert", "roberta", "deberta-v2")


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


def load_for_inference(checkpoint: Checkpoint, loader: Any, precision: str, device: str) -> Any:
    model = load_plain(checkpoint, loader, precision, device)
    streamline(model)
    # Other architectures may read a layer's weights themselves.
    return pack_weights(model, precision) if model.config.model_type in PACKED_SCORERS else model


def load_plain(checkpoint: Checkpoint, loader: Any, precision: str, device: str, **options: Any) -> Any:
    emulate_if_needed(precision, device)
    return checkpoint.load(loader, dtype=torch_dtype(precision), **options).to(choose_device(device)).eval()


def pack_weights(model: Any, precision: str) -> Any:
    multiplied_in = "fp32" if emulate_if_needed(precision, str(model.device)) else precision
    if model.device.type == "cpu" and _can_pack(multiplied_in):
        for parent in [module for module in model.modules() if not isinstance(module, torch.nn.Linear)]:
            for name in [name for name, child in parent.named_children() if type(child) is torch.nn.Linear]:
                linear = getattr(parent, name)
                packed = (
                    Int8Linear(linear) if precision == "int8" else _PackedLinear(linear, torch_dtype(multiplied_in))
                )
                setattr(parent, name, packed)
    return model


def _can_pack(precision: str) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():
        return False
    return precision != "bf16" or torch.ops.mkldnn._is_mkldnn_bf16_supported()


class _OneQueryAttention(torch.nn.Module):
    """Projects the one query into the encoder's space, which spares projecting every input token twice."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.o = attention.q, attention.o
        by_head = attention.n_heads, attention.key_value_proj_dim, -1
        self.keys = attention.k.weight.detach().view(by_head)
        self.values = attention.v.weight.detach().view(by_head)

    def forward(
        self, state: torch.Tensor, mask: torch.Tensor | None, key_value_states: torch.Tensor, **_: Any
    ) -> tuple[torch.Tensor, None, None]:
        query = self.q(state).view(len(state), *self.keys.shape[:2])
        weights = torch.einsum("bhd,hdm->bhm", query, self.keys) @ key_value_states.mT
        if mask is not None:
            is_real = mask[:, 0] if mask.dtype == torch.bool else mask[:, 0] == 0
            weights = weights.masked_fill(~is_real, -torch.inf)
        read = torch.einsum("bhm,hdm->bhd", weights.softmax(dim=-1) @ key_value_states, self.values)
        return self.o(read.reshape(len(state), 1, -1)), None, None


def _use_near_distances(attention: Any) -> None:
    """DeBERTa scores every token against all 512 relative positions, though a short text has far fewer."""
    whole_span, bias = attention.pos_ebd_size, attention.disentangled_attention_bias

    def near_bias(query: torch.Tensor, key: torch.Tensor, distances: Any, embeddings: torch.Tensor, scale: int) -> Any:
        attention.pos_ebd_size = span = min(whole_span, query.size(-2))
        return bias(query, key, distances, embeddings[whole_span - span : whole_span + span], scale)

    attention.disentangled_attention_bias = near_bias


def streamline(model: Any) -> None:
    if model.config.model_type == "deberta-v2" and model.config.relative_attention:
        for layer in model.base_model.encoder.layer:
            _use_near_distances(layer.attention.self)
    if model.config.model_type != "t5":
        return
    for block in model.decoder.block:
        block.layer[1].EncDecAttention = _OneQueryAttention(block.layer[1].EncDecAttention)
    if model.config.dense_act_fn == "gelu_new":  # the same function, in one pass over memory instead of eight
        for block in model.encoder.block:
            block.layer[-1].DenseReluDense.act = torch.nn.GELU(approximate="tanh")
