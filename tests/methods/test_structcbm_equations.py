from collections import Counter
from itertools import product

import numpy as np
import pytest

from cbmbench_methods.structcbm import prediction, selection
from cbmbench_methods.structcbm.finetuning import tiles
from cbmbench_methods.structcbm.prediction import Structure
from cbmbench_methods.structcbm.tuning import choose_rewrite

STRUCTURE = Structure([[0, 1, 2], [3, 4], [5]], {(0, 1): [6, 7], (1, 0): [8], (2, 0): [9]})
SIMILARITIES = np.array([[0.5, 0.1, 0.3, 0.4, 0.3, 0.2, 0.1, 0.2, 0.6, 0.9]])


def test_a_worked_example_in_which_the_second_stage_overturns_the_first():
    assert prediction.prototype_support(SIMILARITIES, STRUCTURE, 2)[0] == pytest.approx([0.4, 0.35, 0.2])
    decision = prediction.decide(SIMILARITIES, STRUCTURE, top_m=2, top_k=2, alpha=0.75)
    assert decision.candidates.tolist() == [[True, True, False]]
    # Eq. 3 is 0.2 - 0.6 for the first class, and its negative for the second.
    assert decision.scores[0] == pytest.approx([0.75 * 0.4 - 0.25 * 0.4, 0.75 * 0.35 + 0.25 * 0.4, 0.75 * 0.2])
    assert decision.winners.tolist() == [1]
    assert prediction.decide(SIMILARITIES, STRUCTURE, 2, 2, alpha=1).winners.tolist() == [0]


def test_fewer_than_m_prototypes_are_averaged_and_they_stand_in_for_a_side_without_concepts():
    support, everyone = prediction.prototype_support(SIMILARITIES, STRUCTURE, 3), np.ones((1, 3), dtype=bool)
    assert support[0] == pytest.approx([0.3, 0.35, 0.2])
    # The third class's concept against the first has 0.9, and the first's support is 0.3.
    net = prediction.net_discrimination(SIMILARITIES, STRUCTURE, support, everyone)
    assert net[0] == pytest.approx([-0.4 - 0.6, 0.4, 0.6])
    net = prediction.net_discrimination(SIMILARITIES, STRUCTURE.with_two_sided_pairs(), support, everyone)
    assert net[0] == pytest.approx([-0.4, 0.4, 0])


@pytest.mark.parametrize("column", range(6, 10))
def test_every_discriminative_concept_can_decide_a_text(column):
    (target, rival) = next(pair for pair, columns in STRUCTURE.pairs.items() if column in columns)
    similarities = np.zeros((2, 10))
    similarities[:, STRUCTURE.prototypes[target]], similarities[:, STRUCTURE.prototypes[rival]] = 0.3, 0.35
    similarities[1, column] = 0.9
    assert prediction.decide(similarities, STRUCTURE, 3, 2, 0.75).winners.tolist() == [rival, target]


def test_at_alpha_zero_a_tie_goes_to_the_prototypes():
    assert prediction.decide(np.array([[0.1, 0.2, 0.3]]), Structure([[0], [1], [2]], {}), 1, 2, 0).winners == [2]


@pytest.mark.parametrize("seed", range(20))
def test_contributions_add_up_and_the_winner_is_the_best_candidate(seed):
    random = np.random.default_rng(seed)
    classes, columns = random.integers(2, 6), iter(range(1000))
    structure = Structure(
        [[next(columns) for _ in range(random.integers(1, 6))] for _ in range(classes)],
        {
            (target, rival): [next(columns) for _ in range(random.integers(1, 4))]
            for target, rival in product(range(classes), repeat=2)
            if target != rival and random.random() < 0.8
        },
    )
    arguments = random.uniform(-1, 1, (30, next(columns))), structure, *random.integers(1, 5, 2), random.random()
    decision = prediction.decide(*arguments)
    np.testing.assert_allclose(prediction.contributions(*arguments).sum(axis=1), decision.scores, atol=1e-12)
    assert decision.candidates[np.arange(30), decision.winners].all()
    assert (decision.winners == decision.scores.argmax(axis=1)).all()


def test_the_acceptance_rules_of_figure_2():
    assert selection.accepts_prototype(np.array([1, 1, -1]))
    assert not selection.accepts_prototype(np.array([1, 0]))
    assert selection.accepts_discriminator(np.array([0, 1]), np.array([-1, 0]))
    assert selection.accepts_discriminator(np.array([0, 1]), np.array([-1, 1]))
    assert not selection.accepts_discriminator(np.array([0, 0]), np.array([0, 0]))
    assert not selection.accepts_discriminator(np.array([1, 1]), np.array([0, 1]))


def test_neighbors_are_the_nearest_in_both_directions():
    at_angles = [np.array([[np.cos(angle), np.sin(angle)]]) for angle in (0, 0.1, 0.3, 2.0)]
    assert selection.neighbor_pairs(at_angles, 1) == [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]
    assert len(selection.neighbor_pairs(at_angles, 9)) == 12


def test_regularisation_refuses_a_rewrite_that_drifts():
    on_support, gain = np.array([0.5, 0.4, 0.5, 0.6]), np.array([0.2, 0.9, 0.3, 0.1])
    errors = np.full(4, 5)
    assert choose_rewrite(on_support, gain, errors, regularize=True, must_gain=True) == 2
    assert choose_rewrite(on_support, gain, errors, regularize=False, must_gain=True) == 1
    assert choose_rewrite(on_support[:2], gain[:2], errors[:2], regularize=True, must_gain=True) == 0
    assert choose_rewrite(on_support[:2], on_support[:2], errors[:2], regularize=False, must_gain=False) == 1


def test_the_rewrite_with_the_fewest_errors_is_kept_and_none_that_adds_one():
    on_support, gain = np.full(3, 0.5), np.array([0.2, 0.9, 0.1])
    assert choose_rewrite(on_support, gain, np.array([5, 5, 4]), regularize=True, must_gain=True) == 2
    assert choose_rewrite(on_support, gain, np.array([5, 6, 6]), regularize=False, must_gain=False) == 0


@pytest.mark.parametrize(("texts", "concepts", "batch_size"), [(40, 23, 32), (3, 2, 32), (50, 25, 4), (5, 9, 1)])
def test_an_epoch_has_every_pair_once(texts, concepts, batch_size):
    epoch = list(tiles(range(1, texts + 1), [30] * concepts, batch_size, np.random.default_rng(0)))
    assert Counter(pair for tile in epoch for pair in product(*tile)) == Counter(product(range(texts), range(concepts)))
    assert max(len(rows) * len(columns) for rows, columns in epoch) <= batch_size


@pytest.mark.parametrize(("length", "shape"), [(100, (4, 8)), (1000, (2, 16))])
def test_a_tile_has_texts_of_one_length_and_fewer_of_them_if_they_are_long(length, shape):
    lengths = [length, 2 * length] * 4
    for rows, columns in tiles(lengths, [100] * 16, 32, np.random.default_rng(0)):
        assert (len(rows), len(columns)) == shape
        assert len({lengths[row] for row in rows}) == 1
