from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from cbmbench.metrics.statistics import accuracy_interval, holm, outcomes, paired_gap, paired_test, sign_flip_p_value


def by_seed(*rows, first_seed=0):
    return pd.concat(
        [outcomes(seed, list(map(str, range(len(right)))), right) for seed, right in enumerate(rows, first_seed)]
    )


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (81, 263), (12, 12)])
def test_with_one_seed_the_interval_is_wilsons(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert accuracy_interval(by_seed(np.arange(rows) < right)) == pytest.approx(tuple(expected), abs=1e-6)


def test_with_one_seed_the_paired_test_is_mcnemars():
    first, second = by_seed([True] * 9 + [False] * 2 + [True] * 30), by_seed([False] * 9 + [True] * 2 + [True] * 30)
    assert paired_test(first, second) == pytest.approx(binomtest(2, 11).pvalue)
    assert paired_test(first, first) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_sign_flip_test_equals_trying_every_sign(seed):
    differences = np.random.default_rng(seed).integers(-2, 4, 10)
    totals = np.array(list(product((1, -1), repeat=10))) @ differences
    assert sign_flip_p_value(differences) == pytest.approx((abs(totals) >= abs(differences.sum())).mean())


def test_a_paired_interval_covers_the_true_gap_95_times_in_100():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        kinds = random.choice(4, size=300, p=[0.8, 0.07, 0.03, 0.1])  # both right, one, the other, neither
        gap = paired_gap(by_seed(kinds <= 1), by_seed(kinds % 2 == 0))
        covered.append(abs(gap.value - 4) <= gap.half_width())
    assert 0.92 < np.mean(covered) < 0.98
    assert paired_gap(by_seed([True] * 50), by_seed([True] * 50)).half_width() > 3


def test_intervals_and_tests_cover_the_choice_of_shots():
    """Each draw of shots has a skill of its own, around 0.7 for both methods, and each text a difficulty."""
    random = np.random.default_rng(0)
    covered, covered_by_one_seed, false_alarms = [], [], []
    for _ in range(120):
        difficulty = random.random(600)
        first, second = (by_seed(*(difficulty < skill for skill in random.normal(0.7, 0.07, 3))) for _ in "12")
        for found, right in ((covered, first), (covered_by_one_seed, first.loc[[0]])):
            low, high = accuracy_interval(right)
            found.append(low <= 0.7 <= high)
        false_alarms.append(paired_test(first, second) < 0.05)
    assert np.mean(covered) > 0.92
    assert np.mean(covered_by_one_seed) < 0.6
    assert np.mean(false_alarms) < 0.12


def test_seeds_that_agree_add_nothing_to_the_interval():
    right = np.arange(200) < 150
    assert accuracy_interval(by_seed(right, right, right)) == pytest.approx(accuracy_interval(by_seed(right)))


def test_methods_are_compared_on_the_seeds_that_both_have():
    poor, good = np.arange(100) < 50, np.arange(100) < 90
    assert paired_gap(by_seed(poor, good, good), by_seed(poor)).value == 0
    assert paired_test(by_seed(good), by_seed(poor, first_seed=1)) is None
    named_otherwise = outcomes(0, [f"text {row}" for row in range(100)], poor)
    assert paired_gap(by_seed(good), named_otherwise).value == pytest.approx(40)


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
