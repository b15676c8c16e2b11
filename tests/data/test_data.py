import json
import os
import random
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import datasets
import pytest
import yaml

from cbmbench import InputError, plugins
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from conftest import write_dataset

LEDGAR = ["Adjustments", "Amendments", "Survival", "Terminations", "Terms"]
DBPEDIA = "Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation Building NaturalPlace"
DBPEDIA = [*DBPEDIA.split(), "Village", "Animal", "Plant", "Album", "Film", "WrittenWork"]
NEWS = ["World", "Sports", "Business", "Sci/Tech"]
TREC = ["ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"]
# The hub's columns and label types, then the classes that must come out and the class of the first row.
HUB = {
    "sst2": ("text", "label", [1, 0], None, 2, "positive"),
    "agnews": ("text", "label", [3, 2, 1, 0], NEWS, 4, "Sci/Tech"),
    "medabs": ("medical_abstract", "condition_label", [1, 2, 3, 4, 5], None, 5, "neoplasms"),
    "finaquery": ("query", "category", ["Retirement Planning", "Estate Planning & Legacy"], None, 2, None),
    "dbpedia": ("content", "label", list(range(1, 14)) + [0], DBPEDIA, 6, "Artist"),
    "dbpedia-14": ("content", "label", list(range(14)), DBPEDIA, 14, "Company"),
    "ledgar": ("text", "label", list(range(5)), LEDGAR, 4, "Amendments"),
    "ledgar-100": ("text", "label", list(range(5)), LEDGAR, 5, "Adjustments"),
    "movie_genre": ("text", "genre", [" drama ", " comedy ", " horror", "western ", "documentary"], None, 4, "comedy"),
    "intents": ("text", "label", ["alarm set", "weather query", "social post"], None, 2, "weather_query"),
    "trec": ("text", "coarse_label", [5, 4, 3, 2, 1, 0], TREC, 6, "numeric value"),
    "hwu64": ("text", "label", ["alarm set", "weather query", "social post"], None, 3, "alarm_set"),
}
WITHOUT_TEST_SPLIT = {"finaquery": (12, 4)}  # their train and test rows


@pytest.fixture(autouse=True)
def private_datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def local_hub(name, text_column, label_column, labels, names=None):
    """A built-in config, pointed at Parquet files laid out as a hub repository."""
    config = find_config(name)
    splits = ["train"] if name in WITHOUT_TEST_SPLIT else ["train", "test"]
    for split in splits:
        columns = {text_column: [f" {split} text {n}" for n in range(8 * len(labels))], label_column: labels * 8}
        table = datasets.Dataset.from_dict(columns)
        table = table.cast_column(label_column, datasets.ClassLabel(names=names)) if names else table
        table.to_parquet(f"hub/{split}.parquet")
    return at_local_hub(config, splits)


def at_local_hub(config, splits):
    files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    card = {"configs": [{"config_name": config.hub_config or "default", "data_files": files}]}
    Path("hub/README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")
    return config.model_copy(update={"hub": str(Path("hub").resolve())})


def exported(config, cli):
    Path("copy.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json", exclude_defaults=True)))
    assert cli("data", "export", "copy.yaml", "offline").code == 0
    return load_dataset(find_config(config.name), Path("offline"))


def test_every_built_in_data_set_has_a_hub_test():
    elsewhere = {"demo", "cebab", "cebab-2", "goemotions", "financial_phrasebank"}
    elsewhere |= {"hwu-scenarios", "bills"}  # the second is not on the hub
    assert {offer.name for offer in plugins.offers("data set")} == {*HUB, *elsewhere}


@pytest.mark.parametrize("name", HUB)
def test_the_hub_path_and_its_export_give_the_same_rows(name, cli):
    *layout, n_classes, first_label = HUB[name]
    config = local_hub(name, *layout)
    dataset = load_dataset(config, None)
    assert len(dataset.classes) == n_classes
    assert dataset.train[0].text.startswith("train text")
    if first_label:
        assert dataset.train[0].label == first_label
    else:
        assert (len(dataset.train), len(dataset.test)) == WITHOUT_TEST_SPLIT[name]
    offline = exported(config, cli)
    assert (offline.classes, offline.train, offline.test) == (dataset.classes, dataset.train, dataset.test)


@pytest.mark.parametrize(
    ("name", "labels"), [("cebab", "1 2 3 4 5"), ("cebab-2", "negative negative positive positive")]
)
def test_cebab_from_the_hub_has_aspects_and_families(name, labels, cli):
    for split in ("train_inclusive", "test"):
        columns = {
            "description": [f"{split} text {n}" for n in range(6)],
            "review_majority": [*"12345", "no majority"],
            "original_id": [split] * 6,
            "edit_type": ["None", "food", "food", "food", "noise", "food"],
            "food_aspect_majority": ["Negative", "unknown", "Positive", "no majority", "Negative", ""],
        } | {f"{aspect}_aspect_majority": ["Positive"] * 6 for aspect in ("service", "ambiance", "noise")}
        datasets.Dataset.from_dict(columns).to_parquet(f"hub/{split}.parquet")
    config = at_local_hub(find_config(name), ["train_inclusive", "test"])
    dataset = load_dataset(config, None)
    assert [row.label for row in dataset.train] == labels.split()
    food = [dataset.annotations[row].concepts[:2] for row in dataset.train if row.position != 2]
    assert food == [(False, True), (False, False), (None, None), (None, None)]
    assert exported(config, cli).annotations == dataset.annotations


def test_goemotions_from_the_hub_keeps_the_rows_of_one_class(cli):
    names = ["admiration", "anger", "annoyance", "love", "neutral"]
    for split in ("train", "test"):
        table = datasets.Dataset.from_dict(
            {"text": [f"{split} {n}" for n in range(4)], "labels": [[0, 3], [4], [1, 3], [2]]}
        )
        table.cast_column("labels", datasets.List(datasets.ClassLabel(names=names))).to_parquet(f"hub/{split}.parquet")
    config = at_local_hub(find_config("goemotions"), ["train", "test"])
    dataset = load_dataset(config, None)
    found = [
        (
            row.label,
            [c.name for c, label in zip(config.concepts, dataset.annotations[row].concepts, strict=True) if label],
        )
        for row in dataset.train
    ]
    assert found == [("joy", ["admiration", "love"]), ("anger", ["annoyance"])]
    assert exported(config, cli).annotations == dataset.annotations


@pytest.mark.parametrize(
    ("layout", "found"),
    [
        (("sentence", "label", [0, 1]), "columns sentence, label"),
        (("text", "label", [0, -1], NEWS), "label ids -1"),
        (("text", "label", [0, 7]), "label ids 7"),
        (("text", "label", [0, 1], ["Politics", "Sports"]), "label 'Politics'"),
    ],
)
def test_other_columns_or_labels_are_named(layout, found):
    with pytest.raises(InputError, match=found):
        load_dataset(local_hub("agnews", *layout), None)


@pytest.mark.slow
def test_a_silent_hub_gets_a_message_that_names_data_dir():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-m", "cbmbench", "run", "-m", "probe", "-d", "sst2"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "--data-dir" in result.stderr


@pytest.mark.parametrize(
    ("name", "classes", "test_rows"),
    [("sst2", 2, 1821), ("agnews", 4, 7600), ("medabs", 5, 2888), ("dbpedia-14", 14, 7600), ("ledgar", 4, 81)]
    + [("ledgar-100", 99, 1041), ("movie_genre", 4, 1558)],
)
def test_real_rows_load(name, classes, test_rows, shared_data):
    dataset = load_dataset(find_config(name), shared_data)
    assert (len(dataset.classes), len(dataset.test)) == (classes, test_rows)


def test_the_overlap_of_medical_abstracts_is_reported(shared_data):
    sample = draw_sample(load_dataset(find_config("medabs"), shared_data), 10, 0, "test", None)
    assert sample.overlap["with_train_split"] == 849
    assert "849 of the 2888" in sample.warnings[0]
    assert sample.overlap["with_training_rows"] == 0


@pytest.fixture
def uneven():
    def rows(split):
        return [
            (f"{split} {label} {n}", label) for label, count in (("b", 120), ("a", 60), ("c", 20)) for n in range(count)
        ]

    return load_dataset(find_config(write_dataset(rows("train"), rows("test"))), None)


@pytest.mark.parametrize("seed", range(5))
def test_samples_are_nested_stratified_and_disjoint(seed, uneven):
    five, ten = (draw_sample(uneven, shots, seed, "test", 50) for shots in (5, 10))
    assert set(five.task.texts) < set(ten.task.texts)
    assert Counter(ten.task.labels) == {"a": 10, "b": 10, "c": 10}
    assert not ten.task.dev_texts
    other = draw_sample(uneven, 10, seed + 1, "test", 50)
    assert other.task.texts != ten.task.texts
    assert other.evaluation == ten.evaluation
    assert Counter(row.label for row in ten.evaluation) == {"b": 30, "a": 15, "c": 5}
    assert set(ten.evaluation) < set(draw_sample(uneven, 10, seed, "test", 80).evaluation)

    dev = {row.text for row in draw_sample(uneven, 10, seed, "dev", None).evaluation}
    assert dev == {row.text for row in uneven.train} - set(ten.task.texts)
    full = draw_sample(uneven, "all", seed, "dev", None)
    assert (len(full.task.texts), len(full.evaluation)) == (180, 20)
    assert not set(full.task.texts) & set(full.task.dev_texts)


def test_a_short_class_gives_all_it_has(uneven):
    sample = draw_sample(uneven, 30, 0, "test", None)
    assert Counter(sample.task.labels)["c"] == 20
    assert "c (20)" in sample.warnings[0]


def test_a_file_as_people_save_it_gives_the_same_rows():
    rows = [("één\u2028twee", "01"), ("three", "no"), ("four", "1.10")]
    write_dataset(rows, rows)
    Path("typed.yaml").write_text(Path("made-up.yaml").read_text() + "labels: [no, 01, 1.10]\n")
    clean = load_dataset(find_config("typed.yaml"), None)
    assert clean.classes == ("no", "01", "1.10")
    lines = [json.dumps({"label": f" {label}", "text": text}, ensure_ascii=False) for text, label in rows]
    Path("made-up-train.jsonl").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert load_dataset(find_config("typed.yaml"), None).train == clean.train


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": ["x"], "label": "a"}', "line 2 has a list"),
        (b'{"text": "x", "label": "a"', "line 2 is not valid JSON"),
        (b'{"text": "\xe9", "label": "b"}', "Save it as UTF-8"),
        (b'{"text": "y", "label": "a"}', "one class only"),
    ],
)
def test_a_bad_row_is_named(line, message):
    config = write_dataset([], [("z", "a")])
    Path("made-up-train.jsonl").write_bytes(b'{"text": "x", "label": "a"}\n' + line)
    with pytest.raises(InputError, match=message):
        load_dataset(find_config(config), None)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("shots", [2, "all"])
def test_copies_of_a_text_stay_on_one_side_of_every_split(shots, seed):
    dice = random.Random(seed)
    spellings = [str.lower, str.upper, lambda text: text.replace(" ", "  ")]
    rows = [(dice.choice(spellings)(f"text {dice.randrange(60)}"), dice.choice("abc")) for _ in range(200)]
    Path("copies.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    dataset = load_dataset(find_config("copies.csv"), None)
    assert len(dataset.train) + len(dataset.test) == 200
    sample = draw_sample(dataset, shots, seed, "dev", None)
    sides = [sample.task.texts, [row.text for row in sample.evaluation], [row.text for row in dataset.test]]
    numbers = [{text.split()[1] for text in side} for side in sides]
    assert sum(map(len, numbers)) == len(set().union(*numbers))


@pytest.mark.parametrize("shots", [3, "all"])
def test_no_text_of_a_given_test_split_is_learned_from(shots):
    train = [(f"{label} {number}", label) for label in "ab" for number in range(20)]
    dataset = load_dataset(find_config(write_dataset(train, [(t.upper(), c) for t, c in train[4:36]])), None)
    task = draw_sample(dataset, shots, 0, "test", 4).task
    assert {*task.texts, *task.dev_texts} <= {text for text, _ in train[:4] + train[36:]}
    with pytest.raises(InputError, match="nothing is left to learn from"):
        draw_sample(load_dataset(find_config(write_dataset(train, train)), None), shots, 0, "test", None)
