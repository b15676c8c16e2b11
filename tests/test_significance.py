from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

from cbmbench.metrics.statistics import accuracy_interval, holm, paired_p_value


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (81, 263), (12, 12)])
def test_the_interval_is_wilsons(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert accuracy_interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-6)


def test_with_one_seed_the_paired_test_is_mcnemars():
    first = np.array([[True] * 9 + [False] * 2 + [True] * 30])
    second = np.array([[False] * 9 + [True] * 2 + [True] * 30])
    assert paired_p_value(first, second) == pytest.approx(binomtest(2, 11).pvalue)
    assert paired_p_value(first, first) == 1


@pytest.mark.parametrize("seed", range(5))
def test_with_several_seeds_it_equals_trying_every_sign(seed):
    random = np.random.default_rng(seed)
    first, second = random.random((3, 10)) < 0.8, random.random((2, 10)) < 0.5
    differences = first.mean(axis=0) - second.mean(axis=0)
    totals = np.array(list(product((1, -1), repeat=10))) @ differences
    assert paired_p_value(first, second) == pytest.approx((abs(totals) >= abs(differences.sum()) - 1e-9).mean())


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
