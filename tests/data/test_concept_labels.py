"""People's concept labels, and the families of edited texts, as files and configs give them."""

import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from cbmbench import InputError
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from conftest import write_dataset

LATE = "concepts:\n  - {name: late, description: A parcel is late., label: delivery}\n"


def labels_in(values, suffix="csv", column="late", concepts=LATE):
    rows = [{"text": f"Text {n}", "label": ("delivery", "billing")[n % 2], column: v} for n, v in enumerate(values)]
    frame, file = pd.DataFrame(rows, dtype=object), f"rows.{suffix}"
    if suffix == "jsonl":
        Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        (frame.to_csv if suffix == "csv" else frame.to_excel)(file, index=False)
    Path("rows.yaml").write_text(f"description: Tickets.\nfiles: {{train: {file}}}\ntest_fraction: 0.3\n{concepts}")
    annotations = load_dataset(find_config("rows.yaml"), None).annotations
    return [annotations[row].concepts[0] for row in sorted(annotations)]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_every_spelling_of_yes_no_and_unknown(suffix):
    yes, no = [1, 1.0, "1.0", "1.00E+00", True, "TRUE", " Yes "], [0, 0.0, False, "false", "No"]
    unknown = [None, "", " ", "NaN", "NA", "#N/A"]
    expected = [True] * len(yes) + [False] * len(no) + [None] * len(unknown)
    assert labels_in(yes + no + unknown, suffix, column=" Late") == expected


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_value_is_found_alone_or_in_a_list(suffix):
    concepts = LATE.replace("}", ", column: tags, value: late}")
    values = ["Late", "broken; late", ["late", "lost"], "not late", [], None]
    assert labels_in(values, suffix, "tags", concepts) == [True, True, True, False, False, None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [1, 0, "maybe", 1]}, "row 4 has 'maybe' in the concept column 'late'"),
        ({"values": [1, 0, 0, 1], "column": "delay"}, "rows.csv has no column 'late'; it has text, label, delay"),
        ({"values": [1, 0, 0, 1], "concepts": LATE.replace("label", "colum")}, "Did you mean 'column'"),
        ({"values": [1, 0, 0, 1], "concepts": LATE + LATE.partition("\n")[2]}, "two concepts are called 'late'"),
    ],
)
def test_a_bad_label_column_or_key_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        labels_in(**arguments)


@pytest.fixture
def families():
    rows = [
        {"text": f"Review {family}, form {edit}", "label": "ab"[(family + edit) % 2], "id": family, "edited": edited}
        | {"late": edit % 2, "lost": 1}
        for family in range(40)
        for edit, edited in enumerate([None, "late", "lost", "late"])
    ]
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    Path("rows.yaml").write_text(
        "description: Reviews.\nfiles: {train: rows.csv}\ntest_fraction: 0.3\nfamily_column: id\nedit_column: edited\n"
        f"{LATE}  - {{name: lost, description: A parcel is lost.}}\n"
    )
    return load_dataset(find_config("rows.yaml"), None)


def test_an_edit_keeps_only_the_label_of_what_was_edited(families):
    first = [families.annotations[row].concepts for row in sorted(families.annotations)[:3]]
    assert first == [(False, True), (True, None), (None, True)]


@pytest.mark.parametrize(("shots", "split"), [(4, "test"), (4, "dev"), ("all", "test"), ("all", "dev")])
@pytest.mark.parametrize("seed", range(3))
def test_a_family_stays_on_one_side(families, shots, split, seed):
    sample = draw_sample(families, shots, seed, split, 12)
    trained, scored, spare = (
        [text.partition(",")[0] for text in texts]
        for texts in (sample.task.texts, *([row.text for row in rows] for rows in (sample.evaluation, sample.spare)))
    )
    assert not set(scored) & {*trained, *spare} and not set(trained) & set(spare)
    assert len(scored) == 4 * len(set(scored))
    if shots != "all":
        assert len(set(trained)) == len(trained) == 8
        assert set(draw_sample(families, 2, seed, split, 12).task.texts) < set(sample.task.texts)


def test_every_class_has_spare_rows_even_if_all_are_dev_rows():
    rows = [(f"Text {number} of {label}", f"class {label}") for label in range(30) for number in range(15)]
    dataset = load_dataset(find_config(write_dataset(rows, [("Another", "class 0")])), None)
    for split in ("test", "dev"):
        counts = Counter(row.label for row in draw_sample(dataset, 2, 0, split, None).spare)
        assert len(counts) == 30 and min(counts.values()) >= 10


def test_the_real_rows_have_their_peoples_labels(shared_data):
    reviews, comments = (load_dataset(find_config(name), shared_data) for name in ("cebab-2", "goemotions"))
    assert (reviews.classes, len(reviews.test)) == (("negative", "positive"), 1228)
    edits = [reviews.annotations[row] for row in reviews.test if reviews.annotations[row].is_edit]
    assert {annotation.concepts.count(None) for annotation in edits} == {6}
    concepts = comments.config.concepts
    for row in comments.test:
        present = zip(concepts, comments.annotations[row].concepts, strict=True)
        assert {concept.label for concept, is_present in present if is_present} == {row.label}
