"""Which texts a method gets without labels, and how the tables show it."""

from pathlib import Path

import pytest

import cbmbench
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample, with_unlabelled
from cbmbench_methods.probe import Probe
from conftest import SMALL_EMBEDDER, write_dataset

OPTIONS = {"embedder": SMALL_EMBEDDER, "concept_sample": 0}


def rows(start, count):
    return [
        (f"Note {number} on {label}.", label) for number in range(start, start + count) for label in ("cats", "tax")
    ]


def sample(config, count, shots=2, split="test", data_dir=None):
    dataset = load_dataset(find_config(config), data_dir)
    return with_unlabelled(draw_sample(dataset, shots, 0, split, 10), dataset, count)


@pytest.mark.parametrize("split", ["test", "dev"])
def test_no_shot_and_no_scored_or_test_text_is_among_them(split):
    test = rows(100, 5)
    copies = [(text.upper(), label) for text, label in test] + [("note 101  on tax.", ""), ("Note 0 on cats.", "")]
    drawn = sample(write_dataset(rows(0, 20) + copies, test), 1000, split=split)
    others = {text for text, _ in rows(0, 20)} - {*drawn.task.texts, *(row.text for row in drawn.evaluation)}
    assert sorted(drawn.task.unlabelled_texts) == sorted(others)


def test_a_files_own_unlabelled_rows_come_first():
    own = [(f"Blank {number}.", "") for number in range(5)]
    config = write_dataset(rows(0, 30) + own, rows(100, 5))
    assert set(sample(config, 5).task.unlabelled_texts) == {text for text, _ in own}


def test_they_are_not_balanced_by_their_labels():
    config = write_dataset(rows(0, 40) + [(f"Form {number} on tax.", "tax") for number in range(400)], rows(100, 5))
    assert 0 < sum("cats" in text for text in sample(config, 60).task.unlabelled_texts) < 15


def test_no_edit_of_a_shot_or_of_a_scored_review_is_among_them(shared_data):
    dataset = load_dataset(find_config("cebab-2"), shared_data)
    drawn = with_unlabelled(draw_sample(dataset, 10, 0, "dev", 100), dataset, 10_000)
    family = {row.text: dataset.annotations[row].family for row in [*dataset.train, *drawn.evaluation]}
    given = {family[text] for text in drawn.task.unlabelled_texts}
    assert len(given) > 1000
    assert given.isdisjoint(family[text] for text in [*drawn.task.texts, *(row.text for row in drawn.evaluation)])


class Counting(Probe):
    takes_unlabelled_texts = True

    def fit(self, task, context):
        super().fit(task, context)
        self.unlabelled = task.unlabelled_texts
        context.note("unlabelled", len(task.unlabelled_texts))


def test_they_reach_only_a_variant_of_a_method_that_takes_them(cli):
    config = write_dataset(rows(0, 6), rows(100, 3))
    run = cbmbench.run(methods=[Counting, "probe"], datasets=config, shots=2, unlabelled=50, **OPTIONS)
    plain, given, probe = run.cells
    assert given["variant"] == f"{plain['variant']} + 50 unlabelled" and probe["variant"] == "probe"
    assert [cell["notes"]["unlabelled"] for cell in (plain, given)] == [0, 8]
    assert any("Only 8 texts" in warning for warning in given["warnings"])
    assert "compete only with each other" in cli("table", run.path, "--pivot").out

    refused = cli("run", "-m", "probe", "-d", config, "--unlabelled", 5)
    assert refused.code == 2 and "--unlabelled applies to none" in refused.err


def test_fit_and_the_classifier_learn_from_rows_without_a_label(cli):
    lines = [f"{text},{label}" for text, label in [*rows(0, 4), ("A kitten.", ""), ("A levy.", "")]]
    Path("notes.csv").write_text("\n".join(["text,label", *lines]))
    command = ["fit", "notes.csv", "-m", f"{__file__}:Counting", "--out", "model", "--folds", 1, "--format", "json"]
    counts = [cli(*command, *more).json()["notes"]["unlabelled"] for more in ([], ["--unlabelled", 0])]
    assert counts == [2, 0]

    texts, labels = zip(*rows(0, 2), ("A kitten.", None), (None, None), strict=True)
    assert cbmbench.Classifier(Counting, options=OPTIONS).fit(texts, labels)._fitted.unlabelled == ("A kitten.",)
