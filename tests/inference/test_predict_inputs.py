"""Whatever is given to predict comes back whole, with one label a row."""

import csv
import io
import json
import os
import random
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from transformers import AutoTokenizer

import cbmbench
from cbmbench import InputError
from conftest import SMALL_EMBEDDER, demo_task

PARCEL, INVOICE = "The courier lost my parcel.", "The invoice shows a wrong fee."


@pytest.fixture
def predict(cli, fitted_run):
    def call(file, *options):
        result = cli("predict", fitted_run.path, file, "-m", "probe", *options)
        assert result.code == 0, result.err
        is_json = "jsonl" in options
        rows = map(json.loads, result.out.splitlines()) if is_json else csv.DictReader(io.StringIO(result.out))
        return list(rows), result.err

    return call


def test_json_values_come_back_as_they_came(predict):
    rows = [{"id": 2**60, "text": PARCEL, "meta": {"x": [1.5, None]}, "ok": True, "z": None}, {"text": [1]}, {"a": "1"}]
    Path("new.json").write_text(json.dumps(rows))
    lines, _ = predict("new.json", "--format", "jsonl")
    assert json.dumps([line["input"] for line in lines]) == json.dumps(rows)
    assert [line["predicted"] for line in lines] == ["delivery", None, None]


def test_json_numbers_booleans_and_cut_emoji_come_back_as_written(cli, fitted_run):
    row = '{"text": "A parcel \\ud83d", "sum": 12345678901234567.89, "ok": true}'
    Path("new.jsonl").write_text(row)
    command = ["predict", fitted_run.path, "new.jsonl", "-m", "probe"]
    assert f'"input": {row}' in cli(*command, "--format", "jsonl").out
    assert ",12345678901234567.89,true," in cli(*command).out


def test_parquet_keeps_its_types_and_its_blank_rows(predict):
    pd.DataFrame({"text": [PARCEL, None], "n": pd.array([2**60 + 1, None], "Int64")}).to_parquet("new.parquet")
    lines, _ = predict("new.parquet", "--format", "jsonl")
    assert [line["input"] for line in lines] == [{"text": PARCEL, "n": 2**60 + 1}, {"text": None, "n": None}]


def test_blank_and_overlong_rows_keep_their_place(predict):
    Path("new.csv").write_text(f'text\n{PARCEL}\n\n""\n{"x" * 1_000_001}\n{INVOICE}\n\n')
    rows, messages = predict("new.csv")
    assert [row["predicted"] for row in rows] == ["delivery", "", "", "", "billing"]
    assert "row 3, 4, 5" in messages


def test_a_workbook_loses_no_value_column_or_row(predict):
    book = openpyxl.Workbook()
    first = [PARCEL, 12.75, 0.12345, 123, date(2026, 3, 1), "a note"]
    for row in (["text", "hours", "rate", "zip", "day"], first, ["#NAME?"], [], ['="Late"'], [INVOICE]):
        book.active.append(row)
    for place, style in (("B2", "0"), ("C2", "0.00"), ("D2", "00000")):
        book.active[place].number_format = style
    book.save("new.xlsx")
    rows, messages = predict("new.xlsx")
    assert list(rows[0].values())[:6] == [PARCEL, "12.75", "0.12345", "00123", "2026-03-01", "a note"]
    assert [row["text"] for row in rows[1:4]] == ["#NAME?", "", '\'="Late"']
    assert [row["predicted"] for row in rows] == ["delivery", "", "", "", "billing"]
    assert "1 formulas have no stored value, and count as blank (A5)" in messages


def test_odd_characters_stop_nothing_and_an_unknown_script_is_counted(predict):
    Path("my file.csv").write_text(f"text\n{PARCEL}\0\nพัสดุมาช้า\n")
    rows, messages = predict("my file.csv")
    assert [row["text"] for row in rows] == [f"{PARCEL}\0", "พัสดุมาช้า"]
    assert "1 texts are in a script that the embedder does not know" in messages


def test_a_file_without_a_header_keeps_its_first_row(predict):
    Path("new.csv").write_text(f"7,{PARCEL}\n8,{INVOICE}\n")
    rows, _ = predict("new.csv", "--no-header", "--text-column", 2)
    assert [(row["column 1"], row["predicted"]) for row in rows] == [("7", "delivery"), ("8", "billing")]


def test_out_is_never_the_input_or_the_training_file(cli):
    training = "text,label\n" + "".join(f"{word} {n},{word}\n" for word in ("fee", "box") for n in range(3))
    for name in ("train.csv", "new.csv"):
        Path(name).write_text(training + f"{name},fee\n")
    (cell,) = cbmbench.run(methods="probe", datasets="train.csv", embedder=SMALL_EMBEDDER).cells
    shutil.move(Path(cell["path"], "model"), "kept")
    os.link("new.csv", "linked.csv")
    shutil.copy("train.csv", "moved.csv")
    Path("train.csv").write_text(training)
    for out in ("linked.csv", "train.csv", "moved.csv"):
        assert cli("predict", "kept", "new.csv", "--out", out).code == 2
        assert Path(out).read_text().startswith(training)
    assert [cli("predict", "kept", "new.csv", "--out", "out.csv").code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_the_start_of_a_long_text_gives_the_same_tokens(seed, tiny_bert):
    tokenizer, dice = AutoTokenizer.from_pretrained(tiny_bert), random.Random(seed)
    pieces = dice.sample(["parcel ", "unbelievably", " " * 90, "配送", "x" * 150 + " ", "é, "], 3) + ["a "]
    text = "".join(dice.choices(pieces, k=20_000))
    start = cbmbench.text_start(text, tokenizer, 32)
    assert len(start) < len(text) / 20
    assert tokenizer(start, truncation=True, max_length=33) == tokenizer(text, truncation=True, max_length=33)


@pytest.mark.parametrize("name", ["probe", "c3m"])
def test_no_tokenizer_is_given_the_part_of_a_text_that_is_cut(name, fitted_run, monkeypatch):
    from transformers import PreTrainedTokenizerBase

    longest, tokenize = [], PreTrainedTokenizerBase.__call__

    def watched(self, text=None, *arguments, **options):
        longest.append(len(text) if isinstance(text, str) else max(map(len, text)))
        return tokenize(self, text, *arguments, **options)

    monkeypatch.setattr(PreTrainedTokenizerBase, "__call__", watched)
    assert len(cbmbench.load_model(fitted_run.path, name).predict([f"{PARCEL} " * 30_000]).labels) == 1
    assert max(longest) < 10_000


TEXTS = [PARCEL, INVOICE, PARCEL]
ONE_A_ROW = {
    "generator": lambda: (text for text in TEXTS),
    "column with its own index": lambda: pd.Series(TEXTS, index=[9, 4, 7]),
    "frame": lambda: pd.DataFrame({"message": TEXTS}),
    "array": lambda: np.array(TEXTS)[:, None],
    "list of rows": lambda: [[text] for text in TEXTS],
}
NOT_A_COLUMN = [
    PARCEL,
    {"text": TEXTS},
    set(TEXTS),
    None,
    [PARCEL, 7],
    [["a", "b"]],
    pd.DataFrame({"a": TEXTS, "b": 1}),
]


@pytest.mark.parametrize("entry_point", ["load_model", "Classifier"])
def test_every_entry_point_gives_one_label_a_row_or_an_input_error(entry_point, fitted_run):
    task, model = demo_task(4), cbmbench.load_model(fitted_run.path, "probe")
    classifier = cbmbench.Classifier("probe", options={"embedder": SMALL_EMBEDDER}).fit(
        iter(task.texts), iter(task.labels)
    )
    labels_of = classifier.predict if entry_point == "Classifier" else lambda texts: model.predict(texts).labels
    for kind, make in ONE_A_ROW.items():
        assert list(labels_of(make())) == ["delivery", "billing", "delivery"], kind
    assert len(labels_of([])) == 0
    for given in NOT_A_COLUMN:
        with pytest.raises(InputError):
            labels_of(given)
    assert model.predict(pd.DataFrame({"id": 1, "Text": TEXTS})).labels == ["delivery", "billing", "delivery"]


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA, "", "nan"])
@pytest.mark.parametrize("classes", [("billing", "delivery"), (0, 1)])
def test_the_classifier_takes_missing_labels_as_unlabelled_rows(classes, missing):
    texts, labels = [INVOICE, PARCEL, "Not sorted.", None], pd.Series([*classes, missing, classes[0]])
    classifier = cbmbench.Classifier("probe", options={"embedder": SMALL_EMBEDDER}).fit(texts, labels)
    assert classifier.classes_.tolist() == classifier.predict(texts[:2]).tolist() == list(classes)
    assert (classifier.score(texts, labels), classifier.score(texts[:2], classes[::-1])) == (1, 0)
