"""How far an accuracy can be trusted, and whether two methods differ on the same rows."""

from collections.abc import Sequence

import numpy as np

LEVEL = 0.05


def effective_size(text_ids: Sequence[str]) -> float:
    """The number of distinct texts, or fewer if some are repeated more than others (Kish's formula)."""
    copies = np.unique(text_ids, return_counts=True)[1]
    return float(copies.sum() ** 2 / (copies**2).sum())


def accuracy_interval(accuracy: float, rows: float) -> tuple[float, float]:
    """Wilson's 95% interval. It covers the choice of test rows, not that of shots."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(accuracy * rows, rows, LEVEL, method="wilson")
    return float(low), float(high)


def paired_p_value(first: np.ndarray, second: np.ndarray, texts: np.ndarray | None = None) -> float:
    """Each array is (seeds, rows), true where the prediction is right. `texts` numbers each row's text.

    An exact two-sided test that flips the sign of each text's difference; with one seed it is McNemar's.
    """
    from scipy.signal import fftconvolve
    from scipy.stats import binom

    differences = first.sum(axis=0) * len(second) - second.sum(axis=0) * len(first)
    if texts is not None:
        differences = np.bincount(texts, differences).astype(int)
    if not differences.sum():
        return 1.0
    differences //= np.gcd.reduce(differences)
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
