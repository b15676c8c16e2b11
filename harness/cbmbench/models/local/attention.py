"""Attention over a ragged batch whose sequences share the keys and values of common prefixes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import pad

IMPLEMENTATION = "cbmbench_shared_prefix"
FEW_QUERIES = 16
LEAST_FILLED_SHARE = 0.25
GROWTH_TOKENS = 128


@dataclass(eq=False)
class Block:
    """Keys and values, by layer, of between `least` and `capacity` consecutive tokens."""

    least: int
    capacity: int
    # (layers, 2, heads, tokens, head size). A tensor for each layer would fragment the heap to twice the size.
    layers: torch.Tensor = field(default_factory=lambda: torch.empty(0, 0, 0, 0, 0))

    def write(self, layer: int, n_layers: int, at: int, fresh: torch.Tensor) -> None:
        """It grows as it fills, since it is multiplied whole and most answers leave much of their room unused."""
        end, held = at + fresh.shape[2], self.layers
        if held.shape[3] < end:
            tokens = min(self.capacity, -(-max(end, self.least) // GROWTH_TOKENS) * GROWTH_TOKENS)
            self.layers = fresh.new_zeros(n_layers, 2, fresh.shape[1], tokens, fresh.shape[3])
            if at:
                self.layers[:, :, :, :at] = held[:, :, :, :at]
        self.layers[layer, :, :, at:end] = fresh


Span = tuple[Block, int]  # the first tokens of a block


@dataclass
class Memory:
    """What a sequence has read: the starts of other sequences' blocks, and then its own block."""

    borrowed: list[Span]
    block: Block
    written: int = 0

    def spans(self) -> list[Span]:
        return [*self.borrowed, (self.block, self.written)]

    def __len__(self) -> int:
        return sum(length for _, length in self.spans())

    def lend(self, tokens: int) -> list[Span]:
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
    counts = [count for _, count in rows]
    for (memory, _), fresh in zip(rows, torch.cat([key, value]).split(counts, dim=2), strict=True):
        memory.block.write(layer, module.config.num_hidden_layers, memory.written, fresh)
    spans = [[*memory.borrowed, (memory.block, memory.written + count)] for memory, count in rows]

    def scores_of(queries: torch.Tensor, block: Block, length: int) -> torch.Tensor:
        keys = _to_multiply(block.layers[layer, 0], length, queries.shape[1] * groups // heads)
        return (queries @ keys.mT)[..., :length]

    def mixture_of(weights: torch.Tensor, block: Block, length: int) -> torch.Tensor:
        values = _to_multiply(block.layers[layer, 1], length, weights.shape[1] * groups // heads)
        return pad(weights, (0, values.shape[1] - length)) @ values

    scaled = (query[0] * (size**-0.5 if scaling is None else scaling)).split(counts, dim=1)
    queries = [
        [row_queries.reshape(groups, -1, size)] * len(read) for row_queries, read in zip(scaled, spans, strict=True)
    ]
    weights = []
    for pieces, count in zip(_once_a_span(scores_of, queries, spans), counts, strict=True):
        scores = torch.cat(pieces, dim=-1).view(heads, count, -1)
        if softcap:
            scores = torch.tanh(scores / softcap) * softcap
        _hide_unreachable(scores, sliding_window)
        shares = scores.softmax(-1).view(groups, -1, scores.shape[-1])  # adds up in fp32 without an fp32 copy
        weights.append(shares.split([piece.shape[-1] for piece in pieces], dim=-1))
    outputs = [torch.stack(pieces).sum(0).view(heads, -1, size) for pieces in _once_a_span(mixture_of, weights, spans)]
    return torch.cat(outputs, dim=1).transpose(0, 1).unsqueeze(0).contiguous(), None


def _once_a_span(
    multiply: Callable[[torch.Tensor, Block, int], torch.Tensor],
    factors: Sequence[Sequence[torch.Tensor]],
    spans: list[list[Span]],
) -> list[list[torch.Tensor]]:
    """Each row's product for each of its spans. Reading a span is the cost, so its rows are multiplied together."""
    readers: dict[Span, dict[int, torch.Tensor]] = {}
    for row, (own_factors, own_spans) in enumerate(zip(factors, spans, strict=True)):
        for factor, span in zip(own_factors, own_spans, strict=True):
            readers.setdefault(span, {})[row] = factor
    products = {}
    for span, by_row in readers.items():
        stacked = list(by_row.values())
        product = multiply(torch.cat(stacked, dim=1) if stacked[1:] else stacked[0], *span)
        products[span] = dict(zip(by_row, product.split([factor.shape[1] for factor in stacked], dim=1), strict=True))
    return [[products[span][row] for span in row_spans] for row, row_spans in enumerate(spans)]


def _to_multiply(block: torch.Tensor, length: int, queries: int) -> torch.Tensor:
    """A slice is copied before it is multiplied. For a few queries, multiplying the whole block costs less."""
    return block if queries <= FEW_QUERIES and length >= LEAST_FILLED_SHARE * block.shape[1] else block[:, :length]


def _hide_unreachable(scores: torch.Tensor, window: int | None) -> None:
    count, total = scores.shape[-2:]
    if count > 1:
        future = torch.ones(count, count, dtype=torch.bool, device=scores.device).triu(1)
        scores[..., -count:].masked_fill_(future, -torch.inf)
    if window and total > window:
        positions = torch.arange(total, device=scores.device)
        scores.masked_fill_(positions[-count:, None] - positions >= window, -torch.inf)
