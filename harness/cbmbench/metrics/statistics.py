"""How far an accuracy can be trusted, and whether two methods differ, over the choice of rows and of shots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import hypot, inf, lcm, sqrt
from statistics import fmean, stdev

import numpy as np
import pandas as pd

LEVEL = 0.05
UNSTABLE_SPREAD = 0.05  # of an accuracy over the seeds


@dataclass(frozen=True)
class Gap:
    """A difference, with its standard `error` and that error's degrees of `freedom`.

    `seed_error` is the part of the error that more seeds would shrink, and `limits` are the possible values.
    """

    value: float
    error: float = 0.0
    freedom: float = inf
    seed_error: float = 0.0
    limits: tuple[float, float] = (-inf, inf)

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        half = self.half_width(comparisons)
        return max(self.value - half, self.limits[0]), min(self.value + half, self.limits[1])

    def half_width(self, comparisons: int = 1) -> float:
        """Half its interval. Bonferroni's correction makes several intervals hold together."""
        from scipy.stats import t

        return self.error * float(t.ppf(1 - LEVEL / 2 / comparisons, self.freedom))


def outcomes(seed: int, text_ids: Sequence[str], right: Sequence[float]) -> pd.Series:
    """1 for each scored row that is right and 0 for the others. Several seeds' outcomes are concatenated."""
    index = pd.MultiIndex.from_arrays([[seed] * len(right), range(len(right)), text_ids], names=["seed", "row", "text"])
    return pd.Series(right, index, dtype=float)


def mean_over_draws(parts: Sequence[pd.Series]) -> pd.Series:
    """Joins outcomes. Several random draws of one seed, which some papers' tables have, count as one: their mean."""
    return pd.concat(parts).groupby(level=["seed", "row", "text"]).mean()


def seeds_of(values: pd.Series) -> set[int]:
    return set(values.index.unique("seed"))


def effective_size(text_ids: Sequence[str]) -> float:
    """The number of distinct texts, or fewer if some are repeated more than others (Kish's formula)."""
    copies = np.unique(text_ids, return_counts=True)[1]
    return float(copies.sum() ** 2 / (copies**2).sum())


def accuracy_interval(right: pd.Series) -> tuple[float, float]:
    """Wilson's 95% interval over the texts, widened by Student's over the seeds, if there are several."""
    from statsmodels.stats.proportion import proportion_confint

    accuracy, rows = float(right.mean()), effective_size(right.index.get_level_values("text"))
    low, high = proportion_confint(accuracy * rows, rows, LEVEL, method="wilson")
    seeds = _seed_error(right).half_width()
    return max(accuracy - hypot(accuracy - low, seeds), 0.0), min(accuracy + hypot(high - accuracy, seeds), 1.0)


def paired_gap(first: pd.Series, second: pd.Series) -> Gap | None:
    """The first's lead in points of accuracy, on the seeds and rows that both have; None if there are none."""
    if (differences := _differences(first, second)).empty:
        return None
    by_text = (differences - differences.mean()).groupby(level="text").sum() / len(differences)
    # One made-up disagreement, so that methods that never disagree on a few rows are not proven equal.
    rows = Gap(float(differences.mean()), sqrt((by_text**2).sum() + 1 / len(by_text) ** 2))
    # More seeds also average out the chance with which one seed gets single rows right.
    whole, seeds, rival = (
        _sum([rows, _seed_error(differences)]),
        gap_over_seeds(differences.groupby(level="seed").mean().tolist()),
        float(second.mean()),
    )
    return _scaled(replace(whole, seed_error=min(seeds.error, whole.error), limits=(-rival, 1 - rival)), 100)


def paired_test(first: pd.Series, second: pd.Series) -> float | None:
    """The two-sided p-value of `paired_gap`. With several seeds, the gap must hold over rows and over seeds."""
    from scipy.stats import t

    if (gap := paired_gap(first, second)) is None:
        return None
    differences = _differences(first, second)
    over_rows = sign_flip_p_value(_whole_numbers(differences.groupby(level="text").sum()))
    if len(seeds_of(differences)) == 1:
        return over_rows
    return max(over_rows, 2 * float(t.sf(abs(gap.value) / gap.error, gap.freedom)))


def gap_over_seeds(differences: Sequence[float]) -> Gap:
    """For a figure that depends on no scored row, from its difference under each seed."""
    count = len(differences)
    error = stdev(differences) / sqrt(count) if count > 1 else 0.0
    return Gap(fmean(differences), error, count - 1 or inf, error)


def mean_gap(gaps: Sequence[Gap]) -> Gap:
    """Over data sets, whose rows and shots are independent."""
    return _scaled(_sum(gaps), 1 / len(gaps))


def _differences(first: pd.Series, second: pd.Series) -> pd.Series:
    """Paired by seed and row, since runs of version 0.1.0 name their texts in another way."""
    return (first - second.droplevel("text").reindex(first.index.droplevel("text")).to_numpy()).dropna()


def _whole_numbers(values: pd.Series) -> np.ndarray:
    """In the same proportions. The mean of several draws is a fraction."""
    scale = lcm(*(Fraction(value).limit_denominator(1000).denominator for value in values.unique()))
    return (values * scale).round().to_numpy(int)


def _seed_error(values: pd.Series) -> Gap:
    """The part of the mean's error that comes from the seeds, beyond what chance on single rows explains."""
    by_seed = values.groupby(level="seed")
    if (count := by_seed.ngroups) < 2:
        return Gap(0.0)
    residuals = values - by_seed.transform("mean")
    texts = residuals.groupby(level="text")
    # What a text does under every seed moves all seeds alike.
    residuals -= texts.transform("mean").where(texts.transform("size") >= count, 0)
    chance = (residuals.groupby(level=["seed", "text"]).sum() ** 2).sum() / len(values) ** 2
    return Gap(0.0, sqrt(max(by_seed.mean().var() / count - chance, 0)), freedom=count - 1)


def _sum(gaps: Sequence[Gap]) -> Gap:
    """Of independent parts, with Satterthwaite's degrees of freedom."""
    error, spread = hypot(*(gap.error for gap in gaps)), sum(gap.error**4 / gap.freedom for gap in gaps)
    limits = sum(gap.limits[0] for gap in gaps), sum(gap.limits[1] for gap in gaps)
    freedom, seed_error = error**4 / spread if spread else inf, hypot(*(gap.seed_error for gap in gaps))
    return Gap(sum(gap.value for gap in gaps), error, freedom, seed_error, limits)


def _scaled(gap: Gap, factor: float) -> Gap:
    return Gap(
        factor * gap.value,
        factor * gap.error,
        gap.freedom,
        factor * gap.seed_error,
        (factor * gap.limits[0], factor * gap.limits[1]),
    )


def sign_flip_p_value(differences: np.ndarray) -> float:
    """An exact two-sided test that flips the sign of each text's whole difference. For 1, 0 and -1 it is McNemar's."""
    from scipy.signal import fftconvolve
    from scipy.stats import binom

    if not differences.sum():
        return 1.0
    differences = differences // np.gcd.reduce(differences)
    # The chance of each total of the differences that count as positive.
    chances = np.ones(1)
    for size, count in zip(*np.unique(np.abs(differences[differences != 0]), return_counts=True), strict=True):
        spread = np.zeros(size * count + 1)
        spread[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = fftconvolve(chances, spread).clip(0)
    smaller = min(differences[differences > 0].sum(), -differences[differences < 0].sum())
    return min(2 * float(chances[: smaller + 1].sum()), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for their number, in the order given."""
    from statsmodels.stats.multitest import multipletests

    return multipletests(p_values, method="holm")[1].tolist() if p_values else []
