"""The rule that turns measured differences into a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from cbmbench.metrics.statistics import Gap, mean_gap

HOLDS = "holds"
FAILS = "does not hold"
UNCLEAR = "cannot be judged"
NO_VERDICT = "no verdict: it needs three seeds"
LEAST_SEEDS = 3


class Comparison(NamedTuple):
    """It has a gap for each variant, or none if it has not been run. Both sides have so many `seeds`."""

    dataset: str
    rival: str
    gaps: Sequence[Gap]
    seeds: int


def with_enough_seeds(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """A data set counts only if all of its comparisons can be judged."""
    short = {comparison.dataset for comparison in comparisons if comparison.seeds < LEAST_SEEDS}
    return [comparison for comparison in comparisons if comparison.dataset not in short]


def mean_comparison(comparisons: Sequence[Comparison]) -> Comparison:
    gaps = [mean_gap(variant) for variant in zip(*(comparison.gaps for comparison in comparisons), strict=True)]
    datasets = " and ".join(comparison.dataset for comparison in comparisons)
    return Comparison(f"the mean of {datasets}", "", gaps, min(comparison.seeds for comparison in comparisons))


def verdict(comparisons: Sequence[Comparison], floor: float = 0.0) -> str:
    """Whether every gap is above `floor`, and on which data sets that was found."""
    if not (judged := with_enough_seeds(comparisons)):
        return NO_VERDICT
    count = len(judged)
    below = [c for c in judged if all(gap.value + gap.half_width(count) <= floor for gap in c.gaps)]
    are_above = all(gap.value - gap.half_width(count) > floor for comparison in judged for gap in comparison.gaps)
    found = FAILS if below else HOLDS if are_above else UNCLEAR
    return f"{found} on {', '.join(dict.fromkeys(comparison.dataset for comparison in below or judged))}"
