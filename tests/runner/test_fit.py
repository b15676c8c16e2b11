import csv
import datetime
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import cbmbench
from cbmbench.accounting import usage
from cbmbench.data.concept_sheets import read_checked_pairs, read_concept_sheet
from cbmbench.data.readers import read_records
from cbmbench.data.records import Source
from conftest import SMALL_EMBEDDER, demo_task, flags, predictions_of, write_csv

COLUMNS = ("--text-column", "message", "--label-column", "team")
QUICK = ("--set", "anchorcbm.epochs=1", "--set", "anchorcbm.rounds=1", "--set", "anchorcbm.clusters=8")
HOSTILE = ["=1+1", "#N/A x", "+SUM(A1)", "a\x0bb", "_x0041_", "@x"]

MEMORISER = """
import json
from cbmbench import Method, Predictions

class Memoriser(Method):
    def fit(self, task, context):
        self.seen, self.first = dict(zip(task.texts, task.labels)), task.classes[0]

    def predict(self, texts, context):
        return Predictions([self.seen.get(text, self.first) for text in texts])

    def save(self, folder):
        (folder / "seen.json").write_text(json.dumps(self.seen))

    def load(self, folder, classes):
        self.seen, self.first = json.loads((folder / "seen.json").read_text()), classes[0]
"""


@pytest.fixture
def fit(cli):
    assert cli("example").code == 0
    return lambda *more, out="model": cli("fit", "tickets.xlsx", *COLUMNS, "--out", out, *more)


def sheet_rows(path, title):
    header, *rows = openpyxl.load_workbook(path)[title].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_it_learns_from_every_labelled_row_and_scores_none_that_a_fit_has_seen(cli, fit):
    Path("memory.py").write_text(MEMORISER)
    cell = fit("-m", "memory.py:Memoriser", "--format", "json").json()
    assert (cell["n_train"], cell["n_test"], cell["eval_split"]) == (100, 100, "cross-validation")
    assert (cell["accuracy"], cell["unsure_share"], cell["accuracy_when_sure"]) == (0.25, 1, None)
    assert len(json.loads(Path(cell["path"], "model", "seen.json").read_text())) == 100
    assert "60 unlabelled" in cell["warnings"][0]
    assert "not shown to be better than that" in fit("-m", "memory.py:Memoriser").out


def test_predict_gives_a_confidence_and_marks_nonsense_unsure(cli, fit):
    printed = fit("-m", "probe").out
    assert all(part in printed for part in ("all 100 labelled rows", "25% of the time", "not unsure", "Precision"))
    assert cli("predict", "model", "next-week.csv", "--out", "out.csv").code == 0
    rows = pd.read_csv("out.csv").set_index("id")
    assert rows.loc[[202, 203, 207], "unsure"].tolist() == [False, False, True]
    assert rows.loc[207, "unsure because"] == "unlike the training texts"
    assert ((rows["confidence"] < 0.7) <= rows["unsure"]).all()
    model = cbmbench.load_model("model")
    assert model.predict_proba(rows["message"]).max(axis=1) == pytest.approx(rows["confidence"].tolist(), abs=1e-4)
    assert model.unsure(rows["message"]).tolist() == rows["unsure"].tolist()
    assert cli("report", "model").code == 0
    assert "Always guessing the commonest class" in Path("model/report.html").read_text()


def test_copies_of_a_text_are_no_further_evidence(cli):
    task = demo_task(5)
    pd.DataFrame({"text": task.texts * 20, "label": task.labels * 20}).to_csv("copies.csv")
    printed = cli("fit", "copies.csv", "-m", "probe", "--unsure-below", 0, "--out", "model").out
    assert "only a rough figure" in printed
    assert int(re.search(r"at least (\d+)%", printed)[1]) <= 80  # Wilson's bound for 15 of 15


def test_the_size_of_the_job_chooses_the_folds_and_the_clock_does_not(fit, hosted, monkeypatch):
    large = ("-m", "llm-icl", *flags(hosted), "--format", "json")
    least, most = fit(*large, "--dry-run").json()[0]["calls"]
    for _ in ("cold", "cached"):
        shutil.rmtree("model", ignore_errors=True)
        cell = fit(*large).json()
        assert (cell["eval_split"], cell["n_train"], cell["n_test"]) == ("held-out", 100, 20)
        assert least <= cell["calls"] == 20 == most
    assert fit(*large, "--folds", 2).json()["n_test"] == 100
    hours = itertools.count(step=3600)
    monkeypatch.setattr(usage.time, "monotonic", lambda: next(hours))
    assert fit("-m", "probe", "--format", "json").json()["n_test"] == 100


def test_a_deleted_model_is_fitted_again_and_a_table_shows_every_fit(cli, fit):
    assert fit("-m", "probe").code == 0
    shutil.rmtree("model/cells/fit/model")
    assert "up to date" not in fit("-m", "probe").err and cbmbench.load_model("model").classes
    fit("-m", "probe", "--folds", 4, out="four")
    fit("-m", "probe", "--unsure-below", 0.9, out="strict")
    rows = cli("table", "model", "four", "strict", "--format", "json", "--columns", "unsure_share").json()
    assert [row["variant"] for row in rows] == [
        f"probe (folds {folds}, unsure below {below})" for folds, below in ((5, 0.7), (4, 0.7), (5, 0.9))
    ]


@pytest.mark.parametrize("method", ["probe", "tuned", "finetune", "sparsecbm", "llm-direct", "tbm"])
def test_a_text_that_is_not_read_whole_is_unsure(method, cli, fitted_run, server):
    text = "My parcel was late, and the courier lost it. " * 800 + "That is settled, but the invoice is wrong."
    write_csv("new.csv", [(text, ""), ("My parcel was late.", "")])
    done = cli("predict", fitted_run.path, "new.csv", "-m", method, "--format", "jsonl", "--base-url", server.url)
    long, short = (json.loads(line) for line in done.out.splitlines())
    assert (long["unsure"], long["unsure_because"]) == (True, "not read whole")
    assert short["unsure_because"] != "not read whole"


def test_only_an_earlier_model_of_the_same_file_is_replaced_and_only_by_a_finished_one(cli, fit, hosted):
    assert fit("-m", "majority").code == fit("-m", "class-names").code == 0
    assert fit("-m", "llm-direct", *flags(hosted), "--max-calls", 1).code == 3
    assert cbmbench.load_model("model").info.method == "class-names"
    Path("other.csv").write_text("text,label\nOne.,a\nTwo.,a\nThree.,b\nFour.,b\nFive.,c\n")
    assert "model of another file" in cli("fit", "other.csv", "-m", "probe", "--out", "model").err
    assert "No text of c was scored" in cli("fit", "other.csv", "-m", "probe", "--out", "other").out
    assert "'cbmbench fit' made" in cli("run", "-m", "majority", "-d", "demo", "--out", "model").err
    cli("run", "-m", "majority", "-d", "demo", "--out", "run")
    for taken in ("run", ".", "tickets.xlsx"):
        assert "is no model that 'fit' made" in fit("-m", "probe", out=taken).err
    Path("few.csv").write_text("text,label\nOne.,a\nTwo.,b\n")
    assert "Label more rows" in cli("fit", "few.csv", "-m", "probe", "--out", "few").err


def test_a_runs_model_is_calibrated_without_its_test_labels(cli):
    task, found = demo_task(10), []
    pd.DataFrame({"text": task.texts, "label": task.labels}).to_csv("train.csv")
    for number, label in enumerate(task.classes[:2]):
        Path("test.csv").write_text(f"text,label\nWhere is my parcel?,{label}\n")
        cbmbench.run(
            methods="probe",
            datasets="train.csv",
            test_file="test.csv",
            shots=3,
            embedder=SMALL_EMBEDDER,
            out=str(number),
        )
        found.append(cbmbench.load_model(str(number)).info.calibration)
    assert found[0] == found[1] and found[0].rows == 21


def test_the_concepts_beside_a_label_are_present_and_of_its_class(cli, hosted):
    entry = {"method": "structcbm", "params": {"refine": False, "finetune": False}}
    cbmbench.run(methods=[entry], datasets="demo", concept_sample=0, out="run", **hosted)
    cli("example")
    lines = cli("predict", "run", "tickets.xlsx", "--text-column", "message", "--format", "jsonl").out.splitlines()
    model, listed, helped = cbmbench.load_model("run"), 0, 0
    for row in map(json.loads, lines[:40]):
        explanation = model.explain(row["input"]["message"])
        for concept in explanation["concepts"]:
            terms = concept["contributions"]
            helps = terms[row["predicted"]] > terms[explanation["runner_up"]]
            helped += helps and concept["label"] != row["predicted"]
            if concept["name"] in row["concepts"]:
                listed += 1
                assert (concept["label"], concept["present"], helps) == (row["predicted"], True, True)
    assert listed and helped


def test_a_workbook_of_labels_keeps_every_value_and_runs_no_formula(cli, fit):
    fit("-m", "probe")
    day = datetime.datetime(2026, 3, 1, 9, 30)
    frame = pd.DataFrame({"=id": ["007"] * 6, "long": [10**17 + 1] * 6, "n": 1.5, "day": day, "message": HOSTILE})
    frame.to_parquet("new.parquet")
    assert cli("predict", "model", "new.parquet", "--out", "out.xlsx").code == 0
    page = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for row in page for cell in row} == {"s", "n", "d", "b"}
    assert [cell.value for cell in page[1]][4:9] == ["message", "predicted", "corrected", "confidence", "unsure"]
    assert [cell.value for cell in page[2]][:4] == ["007", str(10**17 + 1), 1.5, day]
    assert [row.cells["message"] for row in read_records(Source(Path("out.xlsx"), ["message"]))] == HOSTILE
    Path("long.csv").write_text(f"message\nHello.\n{'a' * 40_000}\n")
    assert "row 3 has a cell over 32,767" in cli("predict", "model", "long.csv", "--out", "long.xlsx").err
    assert not Path("long.xlsx").exists()
    assert "needs --out" in cli("predict", "model", "long.csv", "--format", "xlsx").err


@pytest.mark.parametrize("method", ["llm-icl", "tbm", "probe"])
def test_a_dry_run_of_predict_sends_nothing_and_covers_the_real_calls(cli, hosted, server, method):
    params = {"rounds": 2} if method == "tbm" else {}
    entry = {"method": method, "params": params}
    cbmbench.run(methods=[entry], datasets="demo", shots=3, test_size=3, concept_sample=0, out="run", **hosted)
    Path("new.csv").write_text("text\nWhere is my parcel?\nAn invoice please\nWhere is my parcel?\n")
    command, before = ("predict", "run", "new.csv", "--base-url", server.url, "--price", "1,2"), len(server.requests)
    command = command[:3] if method == "probe" else command
    estimate = cli(*command, "--dry-run", "--format", "json").json()
    assert (estimate["rows"], len(server.requests)) == (3, before)
    assert cli(*command, "--dry-run", "--out", "out.csv").code == 0 and not Path("out.csv").exists()
    cli(*command)
    assert estimate["calls"] == [len(server.requests) - before] * 2
    assert (estimate["cost_usd"][1] > 0) == (method != "probe")


def test_edited_concepts_and_a_persons_labels_come_back(cli, fit, hosted, few_steps):
    assert fit(*QUICK, *flags(hosted), "--folds", 1).code == 0
    listed = cli("concepts", "model", "--format", "json").json()
    assert all(row["weight"] > 0 and row["verdict"] != "unchecked" and len(row["top_texts"]) == 3 for row in listed)
    assert listed[0]["name"] in cli("concepts", "model").out
    assert cli("concepts", "model", "--out", "concepts.xlsx").code == 0
    model = cbmbench.load_model("model")
    assert read_concept_sheet(Path("concepts.xlsx")) == list(model.concepts)

    book = openpyxl.load_workbook("concepts.xlsx")
    book["Concepts"].append(["Badge", "A badge does not open a door.", " access "])
    pairs = list(book["Pairs"].iter_rows(min_row=2, max_row=13))
    names = [pairs[0][1].value, pairs[6][1].value]
    for name, rows, answers in zip(names, (pairs[:6], pairs[6:]), (("no", "Yes "), (True, 0)), strict=True):
        strength = {
            r[0].value: c["activation"]
            for r in rows
            for c in model.explain(r[0].value)["concepts"]
            if c["name"] == name
        }
        for rank, row in enumerate(sorted(rows, key=lambda row: strength[row[0].value])):
            row[3].value = answers[rank >= 3]
    next(row for row in book["Concepts"].iter_rows() if row[0].value == names[1])[0].value = "Renamed"
    book.save("concepts.xlsx")

    cell = fit(*QUICK, *flags(hosted), "--concepts", "concepts.xlsx", "--format", "json").json()
    assert (cell["n_concepts"], cell["reference_labels"]) == (len(listed) + 1, "people")
    scored = {
        row["name"]: (row["human_auc"], row["human_texts"])
        for row in cli("concepts", "model", "--format", "json").json()
    }
    assert (scored[names[0]], scored["Renamed"], scored["Badge"]) == ((1, 6), (0, 6), (None, None))
    assert "someone's work" in cli("predict", "model", "next-week.csv", "--out", "concepts.xlsx").err
    book["Pairs"]["D2"] = None
    book.save("concepts.xlsx")
    assert "flatters it" in fit(*QUICK, *flags(hosted), "--concepts", "concepts.xlsx").out
    assert "on 5 texts" in cli("concepts", "model").out
    book["Pairs"]["D3"] = "perhaps"
    book.save("concepts.xlsx")
    assert "row 3 has 'perhaps'" in fit("--concepts", "concepts.xlsx").err
    book["Pairs"]["D1"] = "answer"
    book.save("concepts.xlsx")
    assert "needs the columns 'concept' and 'present'" in fit("--concepts", "concepts.xlsx").err


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv", "sheet.json"])
def test_concepts_stay_text_in_their_sheets_and_return_unchanged(cli, name):
    classes = demo_task(1).classes
    concepts = [
        cbmbench.Concept(name=text, description=f"{text} too", label=classes[at % 3]) for at, text in enumerate(HOSTILE)
    ]
    cbmbench.write_library("mine.json", concepts)
    untuned = {"method": "structcbm", "params": {"refine": False, "finetune": False}}
    options = {"methods": [untuned], "datasets": "demo", "embedder": SMALL_EMBEDDER}
    (first,) = cbmbench.run(concepts="mine.json", concept_sample=0, out="run", **options).cells
    shutil.copytree(Path(first["path"], "model"), "moved")
    assert "No texts are shown" in cli("concepts", "moved").err
    assert cli("concepts", "run", "--out", name).code == 0
    if name.endswith("xlsx"):
        assert {cell.data_type for page in openpyxl.load_workbook(name) for row in page for cell in row} == {"s", "n"}
        assert (len(sheet_rows(name, "Pairs")), read_checked_pairs(Path(name))) == (36, [])
    elif name.endswith("csv"):
        assert not [row for row in csv.reader(Path(name).read_text("utf-8-sig").splitlines()) if row[0][0] in "=+@"]
    (again,) = cbmbench.run(concepts=name, concept_sample=0, out="again", **options).cells
    assert list(cbmbench.load_model("again").concepts) == concepts
    assert predictions_of(again) == predictions_of(first)


def test_a_model_is_picked_by_method_data_set_seed_and_shots(cli):
    cli("example")
    config = "files: {train: tickets.xlsx}\ntest_fraction: 0.3\ntext_column: message\nlabel_column: team"
    Path("tickets.yaml").write_text(f"description: Tickets.\n{config}")
    cbmbench.run(
        methods=["majority", "probe"],
        datasets=["demo", "tickets.yaml"],
        seeds=[0, 1],
        shots="1,2",
        embedder=SMALL_EMBEDDER,
        out="run",
    )
    message = cli("predict", "run", "next-week.csv", "-m", "probe", "--shots", 2).err
    assert "-d (demo, tickets) and --seed (" in message and "-m" not in message and "--shots" not in message
    assert (
        cli("predict", "run", "next-week.csv", "-m", "probe", "-d", "tickets.xlsx", "--seed", 1, "--shots", 2).code == 0
    )
    model = cbmbench.load_model("run", "probe", dataset="demo", seed=1, shots=1)
    result = json.loads((model.folder.parent / "result.json").read_text())
    assert (result["method"], result["dataset"], result["seed"], result["n_train"]) == ("probe", "demo", 1, 3)
    assert "It has 0, 1" in cli("explain", "run", "Hello", "--seed", 7).err


def test_the_classifier_is_searched_explains_and_saves(cli, hosted, few_steps):
    task = demo_task(10)
    texts, labels = pd.Series(task.texts, index=range(100, 130)), task.labels
    classifier = cbmbench.Classifier("anchorcbm", params={"epochs": 1}, options=hosted)
    assert classifier.get_params()["params__threshold"] == 0.75
    with pytest.raises(ValueError, match="params__threshold"):
        clone(classifier).set_params(params__treshold=1)
    search = GridSearchCV(classifier, {"params__threshold": np.array([0, 0.99])}, cv=2, scoring="neg_log_loss").fit(
        texts, labels
    )
    best = search.best_estimator_
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert (best.params, classifier.params) == (
        {"epochs": 1, "threshold": search.best_params_["params__threshold"]},
        {"epochs": 1},
    )

    probabilities, frame, explanation = best.predict_proba(texts), best.transform(texts), best.explain(texts[100])
    assert best.classes_[probabilities.argmax(axis=1)].tolist() == best.predict(texts).tolist()
    assert frame.loc[100].to_dict() == pytest.approx(
        {c["name"]: c["activation"] for c in explanation["concepts"]}, abs=1e-5
    )
    assert explanation["unmatched_share"] is not None
    best.save("saved")
    best.save("saved")
    model = cbmbench.load_model("saved")
    assert (model.explain(texts[100]), model.predict_proba(texts)) == (explanation, pytest.approx(probabilities))
    Path("saved/notes.txt").write_text("Mine.")
    with pytest.raises(cbmbench.InputError, match="other than a saved model"):
        best.save("saved")
    assert not hasattr(cbmbench.Classifier("probe"), "transform")
    one_shot = cbmbench.Classifier("probe", shots=1, options={"embedder": SMALL_EMBEDDER}).fit(texts, labels)
    assert one_shot.predict_proba(texts).max(axis=1).mean() == pytest.approx(one_shot.score(texts, labels), abs=0.1)
