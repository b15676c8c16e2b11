"""Files as survey tools, labelling tools and people really leave them."""

import csv
import io
import json
from collections import Counter
from pathlib import Path

import pytest

from cbmbench import InputError
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from conftest import write_csv
from scripted_server import LABELS

ROWS = list(LABELS.items())
GERMAN = {
    "Zahlung": "Die Rechnung für {} ist zu hoch.|Warum wurde {} doppelt berechnet?|Ich möchte mein Geld für {} zurück.",
    "Versand": "Wann wird {} geliefert?|Der Bote hat {} nicht gebracht.|Das Paket, in dem {} lag, ist verschwunden.",
}


def read(file, **options):
    return load_dataset(find_config(file).model_copy(update=options), None, to_test=False)


def pairs(dataset):
    return [(row.text, row.label) for row in dataset.train]


def task(text, *annotations, question="label"):
    results = [[{"from_name": question, "value": {"choices": choices}}] for choices in annotations]
    return {"id": 7, "data": {"text": text}, "annotations": [{"was_cancelled": False, "result": r} for r in results]}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("document", "options"),
    [
        ({"tags": [{"id": 1}], "rows": [{"text": text, "label": label} for text, label in ROWS]}, {}),
        ([{"text": text, "label": [label]} for text, label in ROWS], {}),
        ([task(text, [label], [label]) for text, label in ROWS] + [task("Nobody labelled this.")], {}),
        ([task(text, [label], question="team") for text, label in ROWS], {"label_column": "team"}),
        ([{"fields": {"body": text}, "label": label} for text, label in ROWS], {"text_column": "fields.body"}),
    ],
    ids=["wrapped", "lists of one", "Label Studio", "its own question", "nested"],
)
def test_json_in_any_usual_shape_gives_the_same_rows(document, options, indent):
    Path("rows.json").write_text(json.dumps(document, indent=indent))
    assert pairs(read("rows.json", **options)) == ROWS
    for column in options.values():
        with pytest.raises(InputError, match=f"it has .*{column}"):
            read("rows.json")


@pytest.mark.parametrize("ids", [[('{"ImportId":"_recordId"}', '{"ImportId":"QID1"}', '{"ImportId":"QID2"}')], []])
def test_a_surveys_other_header_rows_are_set_aside_and_counted(ids, cli):
    headers = [("Response ID", "What happened?", "Which team?"), *ids]
    write_csv("survey.csv", [*headers, *(("R_1", *row) for row in ROWS)], "ResponseId,Q1,Q2")
    assert pairs(read("survey.csv", text_column="Q1", label_column="Q2")) == ROWS
    fitted = cli("fit", "survey.csv", "-m", "majority", "--text-column", "Q1", "--label-column", "Q2", "--out", "model")
    labelled = cli("predict", "model", "survey.csv")
    assert all(f"{len(headers)} more header rows" in done.err for done in (fitted, labelled))
    found = [bool(row["predicted"]) for row in csv.DictReader(io.StringIO(labelled.out))]
    assert found == [False] * len(headers) + [True] * len(ROWS)


@pytest.mark.parametrize(
    "cell",
    ["billing#account", "Billing, account", "billing; refunds", "['billing', 'account']", '{"choices": ["a", "b"]}'],
)
def test_no_class_is_made_of_several_labels(cell):
    with pytest.raises(InputError, match=r"2 rows hold several labels.*row 2, 93\."):
        read(write_csv("rows.csv", [("One.", cell), *ROWS, ("Two.", cell)]))
    assert cell in read("rows.csv", labels=[cell, *set(LABELS.values())]).classes


def test_names_that_only_look_like_lists_or_typos_are_classes():
    names = ["Sci/Tech", "C#", "Debt, credit", "billing/refund", "R&D", "[none]", "(0, 10]", "level 1"]
    dataset = read(
        write_csv("rows.csv", [*ROWS, *((name, name) for name in names), *((n, "level 2") for n in "abcde")])
    )
    assert set(names) < set(dataset.classes) and dataset.warnings == []


def test_typos_and_conflicts_are_named_with_their_rows():
    text, label = ROWS[0]
    other = min(set(LABELS.values()) - {label})
    dataset = read(write_csv("rows.csv", [*ROWS, ("One.", "biling"), ("Two.", "delivrey"), (text.upper(), other)]))
    typo, swapped, conflict = dataset.warnings
    assert "'biling' resembles the larger class 'billing'" in typo and typo.endswith("row 92.")
    assert "'delivrey' resembles the larger class 'delivery'" in swapped
    assert "1 texts have two or more different labels: rows.csv, row 2 and 94." in conflict


def test_german_gets_the_multilingual_embedder_and_english_does_not(cli):
    things = ["der Drucker", "die Lampe", "das Fahrrad", "der Tisch"]
    rows = [
        (form.format(thing), label) for label, forms in GERMAN.items() for form in forms.split("|") for thing in things
    ]
    for texts, is_german in ((rows, True), (ROWS, False)):
        cell = cli("run", "-m", "probe", "-d", write_csv("rows.csv", texts), "--dry-run", "--format", "json").json()[0]
        assert ("multilingual" in cell["embedder"]) == is_german
    chosen = cli("fit", write_csv("rows.csv", rows), "-m", "probe", "--embedder", "all-MiniLM-L6-v2", "--out", "model")
    assert "commonest language is 'de'" in chosen.err and "knows English alone" in chosen.err


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("plain.csv", {}, []),
        ("wrapped.json", {}, []),
        ("nested-export.json", {}, []),
        ("survey-export.csv", {"text_column": "Q4", "label_column": "Q5"}, ["2 more header rows"]),
        ("conflicts.csv", {}, ["6 texts have two"]),
        ("label-typos.csv", {}, ["'biling' resembles", "'delivrey' resembles"]),
    ],
)
def test_the_shared_cases(name, options, said, shared_data):
    dataset = read(shared_data.parent / "cases" / name, **options)
    assert all(part in warning for part, warning in zip(said, dataset.warnings, strict=True))
    if name not in ("conflicts.csv", "label-typos.csv"):
        assert Counter(row.label for row in dataset.train) == dict.fromkeys(("billing", "delivery", "account"), 12)
