import random
import textwrap

import pytest

import cbmbench
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.near_copies import copy_groups
from cbmbench.data.sampling import draw_sample, whole_sample, with_unlabelled
from cbmbench.workspace.folds import all_folds
from cbmbench_methods.toolkit.backbones.tuning import with_dev_rows
from conftest import write_csv
from scripted_server import LABELS

TEXTS = list(LABELS)
DISCLAIMER = "This message is confidential, and is meant only for the person to whom it is addressed. " * 2
COPIES = {
    "reply": "RE: {}".format,
    "forwarded": "Fwd: FW: ---------- Forwarded message ----------\nFrom: Ada\n\n{}".format,
    "quoted": lambda text: "Any news?\n" + textwrap.fill(text, 30, initial_indent="> ", subsequent_indent="> "),
    "signed": "{} Best regards, Ada from accounts".format,
    "with a disclaimer": lambda text: f"{text.upper()}\n\n{DISCLAIMER}",
}


@pytest.mark.parametrize("kind", COPIES)
def test_each_copy_joins_its_original_and_no_other_text(kind):
    assert copy_groups([*TEXTS, *map(COPIES[kind], TEXTS)]).tolist() == [*range(len(TEXTS))] * 2


def test_a_shared_signature_or_template_makes_no_copies():
    for texts in ([f"{text}\n{DISCLAIMER}" for text in TEXTS], [f"Order {n} has not arrived yet." for n in range(40)]):
        assert copy_groups(texts).tolist() == list(range(len(texts)))
    texts = ["ok", "RE: OK", "👍", "👎", "我的包裹两周了还没有到", "回复：我的包裹两周了还没有到"]  # noqa: RUF001
    assert copy_groups(texts).tolist() == [0, 0, 2, 3, 4, 4]


def test_copies_stay_on_one_side_of_every_split():
    originals = {copy(text): text for text in TEXTS for copy in (str, COPIES["reply"], COPIES["signed"])}
    rows = [(text, LABELS[original]) for text, original in originals.items()]
    unlabelled = {COPIES["forwarded"](text): text for text in TEXTS}
    originals |= unlabelled
    config = find_config(write_csv("rows.csv", [*rows, *((text, "") for text in unlabelled)]))

    def are_apart(*sides):
        families = [{originals[text] for text in side} for side in sides]
        return all(families) and sum(map(len, families)) == len(set.union(*families))

    dataset = load_dataset(config, None)
    sample = draw_sample(dataset, "all", 0, "test", None)
    assert are_apart(sample.task.texts, sample.task.dev_texts, [row.text for row in sample.evaluation])
    sample = with_unlabelled(draw_sample(dataset, 3, 0, "test", None), dataset, 100)
    assert are_apart(sample.task.texts, sample.task.unlabelled_texts, [row.text for row in sample.evaluation])
    assert are_apart(sample.task.texts, [row.text for row in sample.spare])
    task = whole_sample(load_dataset(config, None, to_test=False), 0).task
    assert are_apart(*([task.texts[at] for at in fold] for fold in all_folds(task, 5)))
    assert are_apart(with_dev_rows(task).texts, with_dev_rows(task).dev_texts)


@pytest.mark.parametrize("name", ["trec", "hwu64"])
def test_with_copies_what_fit_claims_holds_on_new_rows(name, shared_data, cli):
    from statsmodels.stats.proportion import proportion_confint

    dataset = load_dataset(find_config(name), shared_data)
    rows = [row for row in dataset.train if row.label in dataset.classes[:12]]
    random.Random(0).shuffle(rows)
    train, new = rows[:200], rows[200:800]
    labelled = [(copy(row.text), row.label) for row in train for copy in (str, COPIES["reply"])]
    claim = cli("fit", write_csv("rows.csv", labelled), "-m", "probe", "--out", "model", "--format", "json").json()
    model, texts = cbmbench.load_model("model"), [row.text for row in new]
    right = sum(label == row.label for label, row in zip(model.predict(texts).labels, new, strict=True))
    for claimed, count in ((claim["accuracy"], right), (claim["unsure_share"], model.unsure(texts).sum())):
        low, high = proportion_confint(claimed * len(train), len(train), method="wilson")
        new_low, new_high = proportion_confint(count, len(new), method="wilson")
        assert low <= new_high and new_low <= high
