from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from cbmbench import Predictions
from cbmbench.data.sampling import fold_numbers
from cbmbench.metrics.calibration import Calibration
from cbmbench.metrics.novelty import KnownTexts
from conftest import demo_task

CLASSES = ("a", "b", "c", "d")


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_it_recovers_the_true_probabilities_from_scores_of_any_scale(scale):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(3000, 4))
    truth = softmax(logits, axis=1)
    gold = [CLASSES[random.choice(4, p=row)] for row in truth]
    predictions = Predictions.from_scores(scale * logits + 5, CLASSES)
    found = Calibration.fit(predictions, gold, CLASSES).probabilities(predictions, CLASSES)
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.abs(found - truth).max(axis=1).mean() < 0.025


def test_without_scores_the_confidence_is_the_accuracy_and_an_unparsed_answer_has_none():
    predictions = Predictions(["a"] * 200 + [None] * 50)
    calibration = Calibration.fit(predictions, ["a"] * 140 + ["b"] * 110, CLASSES)
    found = calibration.probabilities(predictions, CLASSES)
    assert (calibration.rows, found[0, 0]) == (200, pytest.approx(0.7, abs=0.01))
    assert found[-1] == pytest.approx([0.25] * 4)


def test_a_few_right_answers_promise_no_certainty():
    predictions = Predictions.from_scores(np.eye(4), CLASSES)
    found = Calibration.fit(predictions, CLASSES, CLASSES).probabilities(predictions, CLASSES)
    assert found.max() == pytest.approx(4.5 / 5, abs=0.02)


def test_the_predicted_class_is_the_likeliest_even_if_another_scores_higher():
    predictions = Predictions(["b", "c"], np.array([[3.0, 1, 0, 0], [0, 0, 0, 0]]))
    assert Calibration(sharpness=2, noise=0.1, rows=9).probabilities(predictions, CLASSES).argmax(axis=1).tolist() == [
        1,
        2,
    ]


def test_texts_without_a_known_word_or_a_near_neighbour_are_novel(make_context):
    embedder, task = make_context().embedder, demo_task(10)
    new = ["My parcel has not arrived.", "asdf qwer zxcv", "The Jurassic is the second period of the Mesozoic."]
    by_words, among_themselves = KnownTexts.of(task, None)
    assert (by_words.are_novel(new, None).tolist(), among_themselves.any()) == ([False, True, False], False)
    known, among_themselves = KnownTexts.of(task, embedder)
    assert (known.are_novel(new, embedder).tolist(), among_themselves.sum()) == ([False, True, True], 1)


def test_words_say_nothing_where_texts_share_none():
    task = replace(demo_task(1), texts=("荷物が届かない", "請求書をください", "パスワードを忘れた"))
    known, among_themselves = KnownTexts.of(task, None)
    assert not among_themselves.any() and not known.are_novel(["荷物はどこですか"], None).any()


@pytest.mark.parametrize("seed", range(30))
def test_folds_keep_copies_together_and_leave_every_class_a_row(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(CLASSES, size=random.integers(2, 40), p=[0.6, 0.3, 0.07, 0.03]).tolist()
    keys = random.integers(len(labels), size=len(labels)).tolist()
    folds = fold_numbers(labels, keys, 5)
    assert len(set(zip(keys, folds, strict=True))) == len(set(keys))
    for fold in range(5):
        assert {label for label, number in zip(labels, folds, strict=True) if number != fold} == set(labels)


def test_the_first_fold_takes_no_more_than_its_share_of_small_classes():
    labels = [str(number // 2) for number in range(200)]
    assert fold_numbers(labels, range(200), 5).count(0) == pytest.approx(40, abs=2)


def test_folds_are_stratified_and_the_first_takes_each_classs_last_rows():
    labels = ["a"] * 10 + ["b"] * 5 + ["c"]
    folds = fold_numbers(labels, range(16), 5)
    assert folds == [4, 4, 3, 3, 2, 2, 1, 1, 0, 0, 4, 3, 2, 1, 0, None]
    assert set(Counter(folds[:-1]).values()) == {3}


def test_a_few_right_answers_do_not_make_a_near_tie_sure():
    classes, margins = ["a", "b"], np.linspace(2, 5, 20)
    right = Predictions.from_scores(np.c_[margins, 0 * margins], classes)
    calibration = Calibration.fit(right, ["a"] * 20, classes)
    tie, clear = calibration.probabilities(Predictions.from_scores(np.array([[0.25, 0], [4, 0]]), classes), classes)[
        :, 0
    ]
    assert tie < 0.7 and clear > 0.95
