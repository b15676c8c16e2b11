"""Attention over a ragged batch whose sequences share the keys and values of common prefixes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch

IMPLEMENTATION = "cbmbench_shared_prefix"
FEW_QUERIES = 16
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
HIDDEN = -3e4  # finite in every precision, so that a segment that is all hidden gives no NaN


@dataclass(eq=False)
class Block:
    """Keys and values, by layer, of at most `capacity` consecutive tokens."""

    capacity: int
    dtype: torch.dtype
    # (layers, 2, heads, tokens, head size). A tensor for each layer would fragment the heap to twice the size.
    layers: torch.Tensor = field(default_factory=lambda: torch.empty(0))

    def write(self, layer: int, n_layers: int, at: int, fresh: torch.Tensor) -> None:
        if not len(self.layers):
            _, heads, _, size = fresh.shape
            self.layers = fresh.new_empty(n_layers, 2, heads, self.capacity, size, dtype=self.dtype)
        self.layers[layer, :, :, at : at + fresh.shape[2]] = fresh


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


class _Segment(NamedTuple):
    """A stretch of a block, and the `readers` among the batch's tokens that attend to it."""

    block: Block
    tokens: slice
    readers: torch.Tensor
    distances: torch.Tensor  # (readers, tokens): how far each token lies before each reader


class Batch:
    """One packed row, in which each of `rows` owns its next tokens. Those that share a segment read it together."""

    def __init__(self, rows: Sequence[tuple[Memory, int]], device: torch.device) -> None:
        self.rows = rows
        self.positions = torch.cat([torch.arange(count) + len(memory) for memory, count in rows])
        self.segments = list(self._segments(device))
        self.readers = torch.cat([segment.readers for segment in self.segments])
        self._masks: dict[int | None, list[torch.Tensor | None]] = {}

    def masks(self, window: int | None) -> list[torch.Tensor | None]:
        if window not in self._masks:
            hidden = [(part.distances < 0) | (part.distances >= (window or torch.inf)) for part in self.segments]
            self._masks[window] = [mask.to(self.readers.device) * HIDDEN if mask.any() else None for mask in hidden]
        return self._masks[window]

    def _segments(self, device: torch.device) -> Iterator[_Segment]:
        readers: dict[tuple[Block, int], list[tuple[int, range]]] = {}
        firsts = accumulate((count for _, count in self.rows), initial=0)
        for (memory, count), first in zip(self.rows, firsts, strict=False):
            offset = 0
            for block, length in [*memory.borrowed, (memory.block, memory.written + count)]:
                readers.setdefault((block, offset), []).append((length, range(first, first + count)))
                offset += length
        # A mask slows its whole segment down, so a long run of new tokens gets one of its own.
        first_masked = {memory.block: memory.written for memory, count in self.rows if count > FEW_QUERIES}
        for (block, offset), spans in readers.items():
            cuts = {0, first_masked.get(block, 0), *(length for length, _ in spans)}
            for start, end in pairwise(sorted(cuts)):
                places = torch.tensor([place for length, places in spans if length >= end for place in places])
                distances = self.positions[places, None] - torch.arange(offset + start, offset + end)
                yield _Segment(block, slice(start, end), places.to(device), distances)


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    batch: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """transformers' attention interface. Each segment gets a softmax of its own, and their normalisers join them."""
    layer, (_, heads, tokens, size) = module.layer_idx, query.shape
    counts = [count for _, count in batch.rows]
    for (memory, _), fresh in zip(batch.rows, torch.cat([key, value]).split(counts, dim=2), strict=True):
        memory.block.write(layer, module.config.num_hidden_layers, memory.written, fresh)
    queries = (query[0] * (size**-0.5 if scaling is None else scaling)).transpose(0, 1)
    parts = [
        _attend_to(queries[segment.readers], segment.block.layers[layer, :, :, segment.tokens], mask, softcap)
        for segment, mask in zip(batch.segments, batch.masks(sliding_window), strict=True)
    ]
    mixtures, normalisers = (torch.cat(pieces) for pieces in zip(*parts, strict=True))
    readers, zeros = batch.readers, normalisers.new_zeros(tokens, heads)
    largest = zeros.scatter_reduce(0, readers[:, None].expand(-1, heads), normalisers, "amax", include_self=False)
    shares = (normalisers - largest[readers]).exp()
    shares /= zeros.index_add(0, readers, shares)[readers]
    joined = shares.new_zeros(tokens, heads, size).index_add_(0, readers, mixtures * shares[..., None])
    return joined[None].to(query.dtype), None


def _attend_to(
    queries: torch.Tensor, held: torch.Tensor, mask: torch.Tensor | None, softcap: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives the mixture of the values, and the log of the softmax's normaliser, by query and head."""
    (count, heads, size), groups = queries.shape, held.shape[1]
    grouped = queries.transpose(0, 1).reshape(1, groups, -1, size)
    # Arithmetic in 16 bits is the slower, but for a few queries the time goes to reading. That needs AVX-512.
    is_narrow = grouped.shape[2] <= FEW_QUERIES and not softcap and (HAS_AVX512 or not queries.is_cpu)
    dtype = held.dtype if is_narrow else queries.dtype
    grouped, (keys, values) = grouped.to(dtype), held.to(dtype).split(1)
    mask = None if mask is None else mask.to(dtype).repeat(heads // groups, 1)
    if queries.is_cpu and not softcap:
        flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        mixture, normaliser = flash(grouped, keys, values, attn_mask=mask, scale=1.0)
    else:
        scores = (grouped @ keys.mT).float()
        scores = torch.tanh(scores / softcap) * softcap if softcap else scores
        scores = scores if mask is None else scores + mask
        mixture, normaliser = scores.softmax(-1).to(dtype) @ values, scores.logsumexp(-1)
    return mixture.reshape(heads, count, size).transpose(0, 1), normaliser.reshape(heads, count).T
