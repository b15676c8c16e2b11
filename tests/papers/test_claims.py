from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cbmbench.metrics.scores import two_sided_f1
from cbmbench.metrics.statistics import Gap, gap_over_seeds, mean_gap, outcomes, paired_gap
from cbmbench.papers import gaps
from cbmbench.papers.claims import findings
from cbmbench.papers.spec import read_table
from cbmbench.papers.verdicts import FAILS, HOLDS, NO_EFFECT, UNDECIDED, seeds_needed, verdict
from conftest import ROOT
from tools.results_page.stored import StoredTable


@pytest.mark.parametrize(
    ("found", "floor", "expected"),
    [
        ([Gap(3, 1.5), Gap(30, 1)], None, HOLDS),
        ([Gap(3, 1.6), Gap(30, 1)], None, UNDECIDED),
        ([Gap(0.3, 0.1)], None, NO_EFFECT),
        ([Gap(-2, 1.5)], None, FAILS),
        ([Gap(-2, 1.5), Gap(30, 1)], None, UNDECIDED),  # two rivals widen 1.96 errors to 2.24
        ([Gap(-1, 0.2)], -2, HOLDS),
        ([Gap(-3, 0.2)], -2, FAILS),
    ],
)
def test_verdicts(found, floor, expected):
    assert verdict(found, 1, floor) == expected


def test_more_seeds_decide_only_what_the_seeds_left_open():
    assert seeds_needed([Gap(3, 3, seed_error=3)], 3, 1) == 12  # 1.96 × 3 × √(3/12) is just under 3
    assert seeds_needed([Gap(3, 3, seed_error=1)], 3, 1) is None


def test_a_claim_takes_the_seeds_that_both_sides_have_and_one_decides_nothing():
    claim = read_table("structcbm-claims").claims[0].model_copy(update={"datasets": ["sst2"], "rivals": ["C3M"]})
    entries = {
        entry.slot.row[-1].name: entry
        for entry in StoredTable(ROOT / "results", "structcbm-claims").measured
        if entry.slot.to_run.dataset == "sst2"
    }
    ours, rival = entries["StructCBM"], entries["C3M"]
    (whole,), (single,) = (findings([claim], [ours, replace(rival, cells=rival.cells[:count])]) for count in (3, 1))
    assert (whole.verdict, single.verdict, single.needs) == (HOLDS, UNDECIDED, "at least 3 seeds")
    assert single.effects[0].mean.value == pytest.approx(100 * (ours.values[0] - rival.values[0]))


@pytest.mark.slow
def test_the_interval_of_a_mean_effect_covers_the_truth():
    random, texts, covered = np.random.default_rng(0), list(map(str, range(200))), []

    def right(skill, ease):
        draws = [random.random(len(ease)) < expit(skill + random.normal(0, 0.3) + ease) for _ in range(5)]
        return pd.concat(outcomes(seed, texts, draw.tolist()) for seed, draw in enumerate(draws))

    spread = random.normal(0, np.hypot(1.5, 0.3), 10**6)
    truth = 100 * (expit(1.5 + spread) - expit(1 + spread)).mean()
    for _ in range(200):
        found = [paired_gap(right(1.5, ease), right(1, ease)) for ease in random.normal(0, 1.5, (2, len(texts)))]
        low, high = mean_gap(found).interval()
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) < 1


def detecting(seed, labelled, detected, descriptions):
    codes = ["".join(map(str, column)) for column in (2 * labelled + detected).T]
    concepts = [SimpleNamespace(description=description) for description in descriptions]
    return SimpleNamespace(result=SimpleNamespace(seed=seed, concepts=concepts, bank_outcomes=codes))


def test_choosing_the_easy_concepts_is_no_better_detection():
    labelled = np.random.default_rng(0).random((100, 2)) < 0.4
    detected = np.c_[labelled[:, 0], ~labelled[:, 1]]
    chooser, whole = [detecting(0, labelled[:, :1], detected[:, :1], "a")], [detecting(0, labelled, detected, "ab")]
    assert gaps.detection(chooser, whole).value == pytest.approx(0)
    assert gaps.own_detection(chooser, whole).value == pytest.approx(100 - 100 * two_sided_f1(labelled, detected))


def test_random_draws_count_as_their_mean_and_not_as_more_texts():
    labelled = np.random.default_rng(0).random((100, 2)) < 0.4
    perfect, wrong = (detecting(0, labelled, detected, "ab") for detected in (labelled, labelled[::-1]))
    once = gaps.detection([perfect], [wrong])
    assert gaps.detection([perfect], [wrong, perfect]).value == pytest.approx(once.value / 2)
    assert gaps.detection([perfect], [wrong] * 10).error == pytest.approx(once.error)


def test_the_interval_of_detection_is_as_wide_as_its_spread_over_texts():
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        labelled = random.random((150, 4)) < 0.3
        sides = [[detecting(0, labelled, labelled ^ (random.random((150, 4)) < wrong), "abcd")] for wrong in (0.1, 0.2)]
        found.append(gaps.detection(*sides))
    assert np.mean([gap.error for gap in found]) == pytest.approx(np.std([gap.value for gap in found]), rel=0.2)


def test_counts_have_an_interval_over_seeds():
    assert gap_over_seeds([-2, 1, 4]).half_width() == pytest.approx(4.303 * 3 / 3**0.5, rel=1e-3)


def test_interventions_count_only_on_peoples_labels():
    entries = StoredTable(ROOT / "results", "ctcbm-8").measured
    by_judge = next(entry.cells for entry in entries if entry.slot.to_run.dataset == "agnews")
    assert by_judge[0].result.metrics.accuracy_by_interventions and gaps.interventions(by_judge, by_judge) is None
