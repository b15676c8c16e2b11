import numpy as np
import pytest

from cbmbench.metrics import concept_check
from cbmbench.metrics.concept_check import ConceptCheck, check_concepts

LABELS = np.repeat(list("abc"), 500)


def checked(activations, truth, random, wrong=0.0, detected=None):
    """By a judge that gives the `wrong` answer so often."""
    answers = (truth != (random.random(len(truth)) < wrong)) - 0.5
    detected = activations > 0.5 if detected is None else detected

    def judge(asked):
        return [answers[rows] for rows in asked.values()]

    return check_concepts(["x"], activations[:, None], detected[:, None], LABELS.tolist(), judge)[0]


def concept_in(share, random):
    return (LABELS == "a") & (random.random(len(LABELS)) < share)


@pytest.mark.parametrize("share", [0.03, 0.2, 0.6])
def test_exact_detectors_pass_and_copies_of_the_class_do_not_even_under_a_careless_judge(share):
    verdicts = {"exact": [], "copy": []}
    for seed in range(60):
        random = np.random.default_rng(seed)
        truth, noise = concept_in(share, random), random.normal(0, 0.01, len(LABELS))
        verdicts["exact"].append(checked(truth + noise, truth, random, wrong=0.1).verdict)
        verdicts["copy"].append(checked((LABELS == "a") + noise, truth, random, wrong=0.1).verdict)
    assert verdicts["exact"].count("passed") >= 57 and verdicts["copy"].count("passed") <= 6
    assert verdicts["copy"].count("failed") >= 40


def test_each_ending_has_its_cause():
    random = np.random.default_rng(0)
    truth, nowhere, whole = concept_in(0.3, random), np.zeros(len(LABELS), dtype=bool), LABELS == "a"
    endings = [
        (truth * 1.0, truth, "passed", concept_check.CONFIRMED),
        (truth * 1.0, nowhere, "failed", concept_check.NOT_FOUND),
        (np.zeros(len(LABELS)), nowhere, "undecided", concept_check.TOO_RARE),
        (whole * 1.0, whole, "undecided", concept_check.WHOLE_CLASS),
        (whole * 1.0, whole & (np.arange(len(LABELS)) % 2 == 0), "failed", concept_check.SAME_IN_CLASS),
    ]
    for activations, shown, *ending in endings:
        check = checked(activations, shown, random)
        assert [check.verdict, check.cause] == ending


def test_a_clear_case_costs_eight_texts():
    random = np.random.default_rng(0)
    truth = concept_in(0.03, random)
    assert checked(truth * 1.0, truth, random).texts == 8


def test_the_verdicts_that_version_2_stored_are_read():
    stored = {"name": "x", "texts": 12, "found": 5, "auc": 0.9, "auc_within_classes": None}
    assert [ConceptCheck(**stored, passed=passed).verdict for passed in (True, False)] == ["passed", "failed"]
