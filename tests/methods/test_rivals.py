"""`tuned`, `hypothesaes`, and the probe's choice of its penalty."""

from dataclasses import replace

import numpy as np

from cbmbench import Task
from cbmbench_methods.hypothesaes.autoencoder import select_features, top_k, train_encoder
from cbmbench_methods.probe import cross_validated_c
from cbmbench_methods.toolkit import surest_targets
from cbmbench_methods.toolkit.tuned_embedder import MOST_STEPS, _batches
from cbmbench_methods.tuned import Tuned
from conftest import demo_task


def test_the_autoencoder_finds_planted_features_and_the_lasso_takes_the_telling_ones_first():
    random = np.random.default_rng(0)
    kinds = random.integers(8, size=600)
    vectors = (random.normal(size=(8, 32))[kinds] / 6 + random.normal(0, 0.02, (600, 32))).astype(np.float32)
    fired = top_k(train_encoder(vectors, 12, 1, seed=0).scores(vectors), 1)
    assert ((fired > 0).sum(axis=1) <= 1).all()
    chosen = select_features(fired, np.where(kinds < 2, kinds, 2), 2)
    assert [set(kinds[fired[:, at] > 0]) for at in chosen] == [{0}, {1}]


def test_the_probe_lowers_its_penalty_where_a_faint_direction_decides():
    random = np.random.default_rng(0)
    targets, loud = np.arange(300) % 2, random.normal(0, 0.2, 300)
    vectors = np.stack([loud + 0.05 * targets, loud], axis=1)
    task = Task(description="", classes=("0", "1"), texts=tuple(map(str, range(300))), labels=tuple(map(str, targets)))
    assert cross_validated_c(task, vectors) > 1
    assert cross_validated_c(replace(task, texts=task.texts[:8], labels=task.labels[:8]), vectors[:8]) == 1


def test_self_training_takes_the_surest_of_each_class():
    guesses = np.array([[0.9, 0.1], [0.99, 0.01], [0.95, 0.05], [0.45, 0.55], [0.4, 0.6]])
    assert surest_targets(guesses).tolist() == [-1, 0, 0, -1, 1]


def test_tuning_is_bounded_but_shows_the_rows_that_an_extra_loss_needs_in_every_epoch():
    batches = _batches(100_000, np.arange(50), 4, np.random.default_rng(0))
    counts = np.bincount(np.concatenate(batches))
    assert len(batches) <= MOST_STEPS and set(counts[:50]) == {4} and counts[50:].max() == 1


def test_tuning_learns_classes_that_cut_across_topics_and_leaves_the_shared_embedder_alone(make_context):
    context, texts = make_context(), demo_task(8).texts
    labelled = [(f"{start} {text}", start) for text in texts for start in ("First:", "Second:")]
    shots, labels = zip(*labelled[::3], strict=True)
    task = Task(description="", classes=("First:", "Second:"), texts=shots, labels=labels)
    before, method = context.embedder.trainable_copy().encode(texts[:2]), Tuned()
    method.fit(task, context)
    new, wanted = zip(*labelled[1::3], strict=True)
    assert np.mean(np.array(method.predict(new, context).labels) == wanted) > 0.9
    assert np.allclose(context.embedder.encode(texts[:2]), before, atol=1e-5)
