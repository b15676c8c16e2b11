"""Attention over a ragged batch whose sequences share the keys and values of common prefixes."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import pad

IMPLEMENTATION = "cbmbench_shared_prefix"
FEW_QUERIES = 16
LEAST_FILLED_SHARE = 0.25


@dataclass(eq=False)
class Block:
    """Keys and values, by layer, of up to `capacity` consecutive tokens."""

    capacity: int
    layers: dict[int, torch.Tensor] = field(default_factory=dict)  # (2, heads, capacity, head size)


@dataclass
class Memory:
    """What a sequence has read: the starts of other sequences' blocks, and then its own block."""

    borrowed: list[tuple[Block, int]]
    own: Block
    written: int = 0

    def spans(self) -> list[tuple[Block, int]]:
        return [*self.borrowed, (self.own, self.written)]

    def __len__(self) -> int:
        return sum(length for _, length in self.spans())

    def lend(self, tokens: int) -> list[tuple[Block, int]]:
        lent = []
        for block, length in self.spans():
            if tokens > 0:
                lent.append((block, min(length, tokens)))
            tokens -= length
        return lent


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    rows: list[tuple[Memory, int]],
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """transformers' attention interface. The batch is one packed row: each of `rows` owns its next tokens."""
    layer, (_, heads, _, size), groups = module.layer_idx, query.shape, key.shape[1]
    query = query[0] * (size**-0.5 if scaling is None else scaling)
    fresh = torch.cat([key, value])
    outputs = []
    start = 0
    for memory, count in rows:
        if layer not in memory.own.layers:
            memory.own.layers[layer] = fresh.new_zeros(2, groups, memory.own.capacity, size)
        memory.own.layers[layer][:, :, memory.written : memory.written + count] = fresh[:, :, start : start + count]
        spans = [*memory.borrowed, (memory.own, memory.written + count)]
        parts = [(_to_multiply(block.layers[layer], length, count), length) for block, length in spans]

        queries = query[:, start : start + count].reshape(groups, -1, size)
        scores = torch.cat([(queries @ part[0].mT)[..., :length] for part, length in parts], dim=-1)
        scores = scores.view(heads, count, -1)
        if softcap:
            scores = torch.tanh(scores / softcap) * softcap
        _hide_unreachable(scores, sliding_window)
        weights = scores.softmax(-1).view(groups, -1, scores.shape[-1])  # adds up in fp32 without an fp32 copy
        shares = weights.split([length for _, length in spans], dim=-1)
        mixed = [
            pad(share, (0, part.shape[2] - length)) @ part[1]
            for share, (part, length) in zip(shares, parts, strict=True)
        ]
        outputs.append(torch.stack(mixed).sum(0).view(heads, count, size))
        start += count
    return torch.cat(outputs, dim=1).transpose(0, 1).unsqueeze(0).contiguous(), None


def _to_multiply(block: torch.Tensor, length: int, queries: int) -> torch.Tensor:
    """A slice is copied before it is multiplied. For a few queries, multiplying the whole block costs less."""
    return block if queries <= FEW_QUERIES and length >= LEAST_FILLED_SHARE * block.shape[2] else block[:, :, :length]


def _hide_unreachable(scores: torch.Tensor, window: int | None) -> None:
    count, total = scores.shape[-2:]
    if count > 1:
        future = torch.ones(count, count, dtype=torch.bool, device=scores.device).triu(1)
        scores[..., -count:].masked_fill_(future, -torch.inf)
    if window and total > window:
        positions = torch.arange(total, device=scores.device)
        scores.masked_fill_(positions[-count:, None] - positions >= window, -torch.inf)
