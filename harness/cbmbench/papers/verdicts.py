"""The rules that turn measured differences into a verdict on a claim."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

from cbmbench.metrics.statistics import Gap

HOLDS, FAILS, NO_EFFECT, UNDECIDED = "holds", "does not hold", "no effect", "cannot be judged"
LEAST_SEEDS, MOST_SEEDS = 3, 1000


def verdict(gaps: Sequence[Gap], margin: float, floor: float | None = None) -> str:
    """Whether there is a lead over every rival or, with a `floor`, no gap below that.

    All rivals must be beaten, so that needs no correction. Any one can refute the claim, so that does.
    """
    plain, corrected = ([gap.interval(count) for gap in gaps] for count in (1, len(gaps)))
    if floor is None and all(-margin < low and high < margin for low, high in plain):
        return NO_EFFECT
    if all(low > (floor or 0) for low, _ in plain):
        return HOLDS
    return FAILS if any(high < (margin if floor is None else floor) for _, high in corrected) else UNDECIDED


def seeds_needed(gaps: Sequence[Gap], seeds: int, margin: float, floor: float | None = None) -> int | None:
    """How many would give a verdict, if the effects stayed as they are. None if that needs more scored rows."""

    def with_seeds(gap: Gap, count: int) -> Gap:
        error = sqrt(max(gap.error**2 - gap.seed_error**2 * (1 - seeds / count), 0))
        return replace(gap, error=error, freedom=gap.freedom * (count - 1) / max(seeds - 1, 1))

    counts = range(seeds + 1, MOST_SEEDS)
    return next((n for n in counts if verdict([with_seeds(gap, n) for gap in gaps], margin, floor) != UNDECIDED), None)
