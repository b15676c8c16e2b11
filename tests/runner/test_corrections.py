import csv
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import cbmbench
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from conftest import flags, write_csv
from scripted_server import LABELS

QUICK = ("--set", "anchorcbm.rounds=1", "--set", "anchorcbm.clusters=9", "--folds", 1)


def loaded(first, *more):
    config = find_config(first).model_copy(update={"more_files": list(map(Path, more))})
    return load_dataset(config, None, to_test=False)


def test_a_correction_wins_over_every_earlier_label_and_a_prediction_is_none():
    first = write_csv("a.csv", [("Fees.", "x"), ("A box.", "y"), ("Late.", "x"), ("Open.", ""), ("Kept.", "y")])
    rows = [("late. ", "x", "x", "y"), ("Open.", "", "y", "x"), ("Kept.", "y", "x", ""), ("New.", "", "x", " ")]
    second = write_csv("b.csv", rows, "text,label,predicted,corrected")
    third = write_csv("c.csv", [("Fees.", "x", "X."), ("Added.", "x", "y")], "Text,Predicted,CORRECTED")
    dataset = loaded(first, second, third)
    assert [(row.text, row.label) for row in dataset.train] == [
        *[("Fees.", "x"), ("A box.", "y"), ("Late.", "y"), ("Open.", "x"), ("Kept.", "y"), ("Added.", "y")]
    ]
    assert (dataset.unlabelled_texts, dataset.corrected) == (["New."], {"fees.", "late.", "open.", "added."})
    assert "5 of b.csv" in " ".join(dataset.warnings)
    assert [row.label for row in loaded(second).train] == ["y", "x", "y"]


def test_a_column_of_that_name_in_another_kind_of_file_is_no_label():
    file = write_csv("a.csv", [("Teh fee.", "x", "The fee."), ("A bxo.", "y", "A box.")], "text,label,corrected")
    assert loaded(file).classes == ("x", "y")
    assert "has no column 'label'" in " ".join(
        loaded(file, write_csv("b.csv", [("More.", "x")], "text,lable")).warnings
    )


@pytest.mark.slow
def test_corrections_come_back_and_the_refit_keeps_its_concepts(cli, hosted, server):
    rows = list(LABELS.items())
    train, new = write_csv("train.csv", rows[:60]), write_csv("new.csv", [[text] for text, _ in rows[60:]], "text")
    first = cli("fit", train, "--out", "model", *QUICK, *flags(hosted), "--format", "json").json()
    before = {concept.name for concept in cbmbench.load_model("model").concepts}
    assert cli("predict", "model", new, "--out", "labelled.xlsx").code == 0

    book = openpyxl.load_workbook("labelled.xlsx")
    page, classes = book["Labelled"], [row[0].value for row in book["Classes"]][1:]
    (rule,) = page.data_validations.dataValidation
    assert (page["C1"].value, rule.formula1, "C9" in rule.sqref) == ("corrected", "Classes!$A$2:$A$4", True)
    wanted = {}
    for text, predicted, corrected, *_ in list(page)[1::3]:  # against all that the other rows teach
        wanted[text.value] = corrected.value = classes[classes.index(predicted.value) - 1]
    book.save("labelled.xlsx")

    server.requests.clear()
    command = ["fit", train, "labelled.xlsx", "--out", "model", *QUICK, *flags(hosted)]
    said, model = cli(*command).out, cbmbench.load_model("model")
    right = sum(label == wanted[text] for text, label in zip(wanted, model.predict(list(wanted)).labels, strict=True))
    assert right >= 9 and f"right on {right} of the 10 corrected rows" in said
    assert {concept.name for concept in model.concepts} <= before
    assert not any("statements" in prompt for prompt in server.prompts)
    assert "had learnt from 60 rows" in said and "rows that were held out from both" in said
    assert "up to date" in cli(*command).err
    assert "fitted on" in cli("predict", "model", new, "--out", "labelled.xlsx", "--overwrite").err
    assert cli("report", "model").code == 0 and "Left out" not in Path("model/report.html").read_text()

    probe = cli("fit", train, "-m", "probe", "--out", "probe", "--folds", 1, "--format", "json").json()
    assert first["black_box_accuracy"] == probe["accuracy"] and "A plain black box" in said


@pytest.mark.parametrize(("corrections", "scored"), [(10, 80), (60, 90)])
def test_corrected_rows_are_scored_only_if_they_are_most_of_the_rows(corrections, scored, cli):
    rows = list(LABELS.items())
    fixes = write_csv("b.csv", [(text, "?", label) for text, label in rows[:corrections]], "text,predicted,corrected")
    cell = cli("fit", write_csv("a.csv", rows), fixes, "-m", "majority", "--out", "model", "--format", "json").json()
    assert (cell["n_train"], cell["n_test"]) == (90, scored)


def test_a_refit_is_compared_on_the_rows_that_both_held_out(cli):
    rows = list(LABELS.items())
    noisy = [(text, rows[at - 1][1] if at % 2 else label) for at, (text, label) in enumerate(sorted(rows))]
    fit = ["fit", "rows.csv", "-m", "probe", "--out", "model", "--format", "json"]
    write_csv("rows.csv", noisy)
    assert "rows_compared" not in cli(*fit).json()["notes"]
    write_csv("rows.csv", rows)
    notes = cli(*fit).json()["notes"]
    assert notes["rows_compared"] == 90 and notes["rows_gained"] > 5 + notes["rows_lost"]
    assert "a clear gain" in cli(*fit[:-2]).out


def test_the_share_for_review_is_the_least_sure(cli):
    rows = list(LABELS.items())
    assert cli("fit", write_csv("train.csv", rows[:45]), "-m", "probe", "--out", "model").code == 0
    new = write_csv("new.csv", [*rows[51:], ("asdf qwer zxcv", ""), ("", "blank")])
    assert cli("predict", "model", new, "--review-share", 0.1, "--out", "out.xlsx").code == 0
    frame = pd.read_excel("out.xlsx").dropna(subset="predicted")
    marked, rest = frame[frame["review"] == 1], frame[frame["review"] == 0]
    assert (len(marked), len(rest)) == (4, 36) and "asdf qwer zxcv" in set(marked["text"])
    assert marked["confidence"].min() == frame["confidence"].min()
    assert "review" not in next(csv.reader(cli("predict", "model", new).out.splitlines()))
    assert "such as 0.1" in cli("predict", "model", new, "--review-share", 10).err
