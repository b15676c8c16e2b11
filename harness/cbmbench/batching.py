"""Group texts so that a batch holds little padding and a bounded number of tokens."""

from collections.abc import Iterator, Sequence

TOKENS_PER_BATCH = 2048


def batches_by_length(lengths: Sequence[int], tokens: int = TOKENS_PER_BATCH) -> Iterator[list[int]]:
    """Yield lists of positions, longest texts first."""
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        if batch and lengths[batch[0]] * (len(batch) + 1) > tokens:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch
