"""Spare work in DeBERTa, and in a T5 whose first output token alone is read. The logits stay the same."""

import copy
import logging
from contextlib import suppress
from typing import Any

import torch

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
TINY: dict[str, dict[str, float]] = {
    "t5": {"d_model": 16, "d_ff": 16, "d_kv": 4, "num_heads": 2, "num_layers": 1, "num_decoder_layers": 1},
    "deberta-v2": {"hidden_size": 16, "pooler_hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    | {"num_hidden_layers": 1, "initializer_range": 0.5},
}


class _OneQueryAttention(torch.nn.Module):
    """Projects the one query into the encoder's space, which spares projecting every input token twice."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.o = attention.q, attention.o
        by_head = attention.n_heads, attention.key_value_proj_dim, -1
        self.keys = torch.nn.Buffer(attention.k.weight.detach().view(by_head))
        self.values = torch.nn.Buffer(attention.v.weight.detach().view(by_head))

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


def shortcuts_hold(model: Any) -> bool:
    """Whether `streamline` keeps the logits under this version of transformers, tried on a tiny model of that kind."""
    if (sizes := TINY.get(model.config.model_type)) is None:
        return False
    ids = torch.arange(2, 26).view(2, 12)
    inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": (ids < 23).long()}
    if model.config.is_encoder_decoder:
        inputs |= {"decoder_input_ids": torch.zeros_like(ids[:, :1]), "use_cache": False}
    config = copy.deepcopy(model.config)
    config.update(sizes | {"vocab_size": 32})
    with suppress(Exception), torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        tiny = type(model)(config).eval()
        expected = tiny(**inputs).logits
        streamline(tiny)
        if (tiny(**inputs).logits - expected).norm() <= TOLERANCE * expected.norm():
            return True
    log.info("%s runs without its shortcuts, which is slower.", model.config.name_or_path)
    return False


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
