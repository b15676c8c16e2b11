"""The figures that say whether concepts are true, against worked examples."""

import numpy as np
import pytest

from cbmbench import Concept
from cbmbench.metrics.interventions import counterfactuals, intervention_curves, leakage
from cbmbench.metrics.scores import concept_scores, mean_scores
from cbmbench.runner.concept_lists import irrelevant, shuffled
from cbmbench_methods.toolkit import LinearBottleneck, LinearHead

NAN = np.nan


class Vote(LinearBottleneck):
    """The first concept speaks for the class "yes", and the second for "no"."""

    classes = ("yes", "no")
    head = LinearHead(np.eye(2), np.zeros(2))
    present, absent = np.ones(2), np.zeros(2)

    def fit(self, task, context):
        pass

    def activations(self, texts, context):
        raise NotImplementedError


def test_saying_present_every_time_has_a_high_f1_and_a_kappa_of_0():
    reference = np.array([[1, 0], [1, 0], [1, 0], [0, 0], [NAN, 0]])
    activations = np.array([[0.9, 0], [0.8, 0], [0.6, 0], [0.7, 0], [1, 0]])
    first, never = scores = concept_scores(["a", "b"], activations, activations > 0.5, reference, list("xxyyy"))
    assert (first.texts, first.judged_present, first.kappa) == (4, 3, 0)
    assert first.f1 == first.f1_always_present == pytest.approx(6 / 7)
    assert (first.auc, first.auc_within_classes) == (pytest.approx(2 / 3), 0)
    assert (never.f1, never.f1_always_present, never.kappa, never.auc) == (None,) * 4
    assert mean_scores(scores)["f1"] == first.f1


def test_an_unknown_label_corrects_nothing():
    activations = np.array([[0.0, 0.9], [0.0, 0.9]])
    curve, *_ = intervention_curves(Vote(), activations, np.array([[1, NAN], [NAN, NAN]]), ["yes", "yes"], seed=0)
    assert curve == [0, 0.5, 0.5, 0.5, 0.5]


def test_leakage_is_what_activations_know_beyond_the_reference_labels():
    random = np.random.default_rng(0)
    classes, reference = random.integers(2, size=400), random.integers(2, size=(400, 3)).astype(float)
    gold, ids = list(map(str, classes)), list(map(str, range(400)))
    assert leakage(reference, reference, gold, ids) == 0
    # Activations that are the class itself are also their own detections, which hid this leak.
    assert leakage(np.tile(classes[:, None], 3).astype(float), reference, gold, ids) == pytest.approx(0.5, abs=0.07)
    assert leakage(reference[:3], reference[:3], gold[:3], ids[:3]) is None


def test_counterfactuals_of_a_true_and_of_a_false_concept():
    reference = np.array([[0, 1], [1, NAN], [0, NAN]])
    true = counterfactuals(Vote(), np.array([[0.0, 1], [1, 1], [0, 1]]), reference, [(0, 1), (0, 2)])
    effect = np.sqrt(2) * (0.5 - 1 / (1 + np.e))
    assert true == (1, 1, 0, 0, pytest.approx(effect))
    false = counterfactuals(Vote(), np.array([[1.0, 1], [0, 0], [1, 1]]), reference, [(0, 1)])
    assert (false.right_way, false.others_moved) == (0, pytest.approx(1))
    assert counterfactuals(Vote(), np.zeros((3, 2)), reference, [(0, 2)]) is None


def test_irrelevant_concepts_keep_the_classes_and_avoid_what_the_texts_mention():
    concepts = [Concept(name=str(n), description="x", label="ab"[n % 3 == 0], topics=("x",)) for n in range(200)]
    found = irrelevant(concepts, ["I KNITTED a scarf for the pirates."], seed=0)
    assert [concept.label for concept in found] == [concept.label for concept in concepts]
    assert len({concept.name for concept in found}) == len({concept.description for concept in found}) == 200
    assert [c.name for c in found if c.topics or "knit" in c.description or "pirate" in c.description] == []


@pytest.mark.parametrize("seed", range(5))
def test_shuffling_leaves_no_concept_with_its_class(seed):
    concepts = [
        Concept(name=name, description=name, label=name, against="a" if name != "a" else None) for name in "abcd"
    ]
    moved = shuffled(concepts, "abcd", seed)
    assert sorted(concept.label for concept in moved) == list("abcd")
    assert [concept.name for concept in moved if concept.label in (concept.name, concept.against)] == []
