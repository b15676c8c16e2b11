"""The rule that turns measured differences into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import NormalDist, fmean

import numpy as np

from cbmbench.metrics.statistics import LEVEL

HOLDS = "holds"
FAILS = "does not hold"
UNCLEAR = "cannot be judged at this scale"
INCOMPLETE = "no verdict: runs are missing"


@dataclass(frozen=True)
class Gap:
    """A difference that a claim says is positive. `error` is its standard error, and `slack` a fixed allowance."""

    value: float
    error: float = 0.0
    slack: float = 0.0

    def reach(self, comparisons: int) -> float:
        """Half its interval. Bonferroni's correction makes a claim's intervals hold together."""
        return self.slack + self.error * NormalDist().inv_cdf(1 - LEVEL / 2 / comparisons)


def paired_gap(first: np.ndarray, second: np.ndarray) -> Gap:
    """In points of accuracy. Each array is (seeds, rows), true where the prediction is right."""
    differences = first.mean(axis=0) - second.mean(axis=0)
    # One made-up disagreement, so that methods that never disagree on a few rows are not proven equal.
    rows = len(differences) + 2
    error = sqrt((differences**2).sum() + 1 - differences.sum() ** 2 / rows) / rows
    return Gap(100 * float(differences.mean()), 100 * error)


def unpaired_gap(first: float, second: float, rows: int) -> Gap:
    """For accuracies whose single predictions are not stored. It is wider than the paired interval would be."""
    return Gap(100 * (first - second), 100 * sqrt((first * (1 - first) + second * (1 - second)) / rows))


def mean_gap(gaps: Sequence[Gap]) -> Gap:
    """Over data sets, whose rows are independent."""
    error = hypot(*(gap.error for gap in gaps)) / len(gaps)
    return Gap(fmean(gap.value for gap in gaps), error, fmean(gap.slack for gap in gaps))


def verdict(comparisons: Sequence[Sequence[Gap]], floor: float = 0.0) -> str:
    """Whether every gap is above `floor`. A comparison has a gap for each variant, and none if it has not been run."""
    count = len(comparisons)
    if any(gaps and all(gap.value + gap.reach(count) <= floor for gap in gaps) for gaps in comparisons):
        return FAILS
    if not all(comparisons):
        return INCOMPLETE
    return HOLDS if all(gap.value - gap.reach(count) > floor for gaps in comparisons for gap in gaps) else UNCLEAR
