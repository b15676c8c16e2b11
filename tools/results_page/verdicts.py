"""The rule that turns measured differences into a verdict."""

from collections.abc import Sequence

from cbmbench.metrics.statistics import Gap

HOLDS = "holds"
FAILS = "does not hold"
UNCLEAR = "cannot be judged at this scale"
INCOMPLETE = "no verdict: runs are missing"


def verdict(comparisons: Sequence[Sequence[Gap]], floor: float = 0.0) -> str:
    """Whether every gap is above `floor`. A comparison has a gap for each variant, and none if it has not been run."""
    count = len(comparisons)
    if any(gaps and all(gap.value + gap.reach(count) <= floor for gap in gaps) for gaps in comparisons):
        return FAILS
    if not all(comparisons):
        return INCOMPLETE
    return HOLDS if all(gap.value - gap.reach(count) > floor for gaps in comparisons for gap in gaps) else UNCLEAR
