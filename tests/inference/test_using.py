import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import cbmbench
from cbmbench.inference import predict
from conftest import demo_task, predictions_of, scored_texts
from quick_methods import BUILT_IN

PARCEL, INVOICE = "The courier lost my parcel.", "The invoice shows a wrong fee."
CONCEPT_METHODS = ["structcbm", "ctcbm", "c3m", "cbllm", "sparsecbm", "tbm"]


@pytest.fixture
def model(fitted_run):
    return cbmbench.load_model(fitted_run.path, "structcbm")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_moved_model_predicts_what_was_scored(name, fitted_run, server):
    (cell,) = [cell for cell in fitted_run.cells if cell["method"] == name]
    shutil.copytree(Path(cell["path"], "model"), "kept")
    labels = cbmbench.load_model("kept", base_url=server.url).predict(scored_texts(cell)).labels
    assert list(labels) == [row["predicted"] for row in predictions_of(cell)]
    assert bool(server.requests) == (name in ("tbm", "llm-direct", "llm-icl"))


@pytest.mark.parametrize("name", CONCEPT_METHODS)
def test_an_explanation_adds_up_to_the_predicted_scores(name, fitted_run, server):
    model = cbmbench.load_model(fitted_run.path, name, base_url=server.url)
    told, predicted = model.explain(PARCEL), model.predict([PARCEL])
    sums = [sum(concept["contributions"][c] for concept in told["concepts"]) + told["bias"][c] for c in model.classes]
    assert sums == pytest.approx(predicted.scores[0], abs=1e-4)
    assert told["label"] == predicted.labels[0] != told["runner_up"]


def test_explain_shows_two_stages_whose_rows_add_up(cli, fitted_run):
    out = cli("explain", fitted_run.path, "-m", "structcbm", PARCEL).out
    assert all(part in out for part in ("Label: delivery", "Stage 1", "Stage 2", "Why delivery, and why not"))
    *terms, total = map(float, re.findall(r"([+-]\d\.\d+) \|$", out.partition("## Why")[2], re.M))
    assert sum(terms) == pytest.approx(total, abs=0.005)


def test_setting_concepts_changes_the_decision(cli, fitted_run, model):
    states = [f"{concept.name}={'present' if concept.label == 'billing' else 'absent'}" for concept in model.concepts]
    options = [part for state in states for part in ("--set-concept", state)]
    out = cli("explain", fitted_run.path, "-m", "structcbm", PARCEL, *options).out
    assert "Label: billing" in out
    assert "Without --set-concept: delivery" in out


def test_versus_accounts_for_the_whole_change(cli, fitted_run):
    command = ["explain", fitted_run.path, "-m", "structcbm", PARCEL, "--versus", INVOICE]
    before = cli(*command, "--format", "json").json()
    leads = [
        explanation["scores"]["billing"] - explanation["scores"]["delivery"]
        for explanation in (before, before["versus"])
    ]
    out = cli(*command).out
    assert re.search(r"Total.* ([+-][\d.]+) \|", out)[1] == f"{leads[1] - leads[0]:+.3f}"


def test_swapping_words_flips_the_label(cli, fitted_run, model):
    told = cli("explain", fitted_run.path, "-m", "structcbm", PARCEL, "--flip", "--format", "json").json()
    flipped = told["versus"]["text"]
    assert model.predict([flipped]).labels[0] != told["label"]
    assert len(set(flipped.split()) & set(PARCEL.split())) >= 2


@pytest.mark.parametrize(("rewrite", "code"), [(INVOICE, 0), ("The courier dropped my parcel.", 1)])
def test_a_rewrite_counts_only_if_it_flips(rewrite, code, cli, fitted_run, server):
    server.answer = lambda prompt: rewrite
    result = cli("explain", fitted_run.path, "-m", "structcbm", PARCEL, "--flip-by", "llm", "--base-url", server.url)
    assert (result.code, rewrite in result.out) == (code, code == 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([PARCEL], "Choose one with -m"),
        (["-m", "structcmb", PARCEL], "Did you mean 'structcbm'"),
        (["-m", "probe", PARCEL], "no concepts"),
        (["-m", "structcbm", " "], "empty"),
        (["-m", "structcbm", PARCEL, "--set-concept", "Knid=present"], "Unknown concept"),
        (["-m", "structcbm", PARCEL, "--set-concept", "Kind"], "NAME=present"),
    ],
)
def test_a_bad_question_gets_a_message(arguments, message, cli, fitted_run):
    result = cli("explain", fitted_run.path, *arguments)
    assert result.code == 2
    assert message in result.err


def test_predict_keeps_every_row_and_no_formula(cli, fitted_run, model, monkeypatch):
    monkeypatch.setattr(predict, "ROWS_AT_ONCE", 2)
    Path("new.csv").write_text(f'id;Text;predicted\n01;{PARCEL};old\n02;;\n03;"=1+1\nfees";\n04;{INVOICE};@x\n')
    result = cli("predict", fitted_run.path, "new.csv", "-m", "structcbm", "--out", "out.csv")
    assert result.code == 0
    assert "new.csv, row 3" in result.err
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines(keepends=True)))
    assert [row["id"] for row in rows] == ["01", "02", "03", "04"]
    assert [rows[at]["predicted"] for at in (0, 1, 3)] == ["delivery", "", "billing"]
    assert (rows[0]["predicted_"], rows[2]["Text"], rows[3]["predicted_"]) == ("old", "'=1+1\nfees", "'@x")

    lines = cli("predict", fitted_run.path, "new.csv", "-m", "structcbm", "--format", "jsonl").out.splitlines()
    first, _, third, _ = map(json.loads, lines)
    assert list(first["scores"].values()) == pytest.approx(model.predict([PARCEL]).scores[0], abs=1e-4)
    assert third["input"]["Text"] == "=1+1\nfees"
    assert first["concepts"][0] == rows[0]["concept 1"]
    assert first["concepts"][0] in [concept.name for concept in model.concepts if concept.label == "delivery"]


def test_a_bad_last_row_stops_predict_before_any_call(cli, fitted_run, server):
    Path("new.csv").write_text(f"text\n{PARCEL}\na,b\n")
    Path("out.csv").write_text("earlier")
    result = cli("predict", fitted_run.path, "new.csv", "-m", "llm-icl", "--base-url", server.url, "--out", "out.csv")
    assert (result.code, server.requests, Path("out.csv").read_text()) == (2, [], "earlier")


def test_a_changed_model_folder_is_refused(fitted_run):
    shutil.copytree(next(fitted_run.path.glob("cells/c3m-*/model")), "kept")
    cbmbench.write_library("kept/library.json", cbmbench.read_library("kept/library.json")[1:])
    with pytest.raises(cbmbench.InputError, match="--concepts FILE"):
        cbmbench.load_model("kept")
    Path("kept/encoder/model.safetensors").write_bytes(b"")
    with pytest.raises(cbmbench.InputError, match=r"model\.safetensors is cut short"):
        cbmbench.load_model("kept")


@pytest.mark.parametrize("name", ["probe", "llm-icl"])
def test_a_method_works_in_cross_validation(name, hosted):
    task = demo_task(6)
    classifier = cbmbench.Classifier(name, shots=3, options=hosted)
    assert cross_val_score(classifier, task.texts, task.labels, cv=2, error_score="raise").min() > 0.6


def test_the_classifier_returns_the_labels_it_was_given(hosted):
    task = demo_task(4)
    targets = (task.targets == 0) * 10 + 2
    fitted = cbmbench.Classifier("probe", options=hosted).fit(np.array(task.texts)[:, None], targets)
    assert fitted.predict(task.texts).tolist() == targets.tolist()
    assert ((fitted.decision_function(task.texts) > 0) == (targets == 12)).all()


def test_predicting_with_a_backbone_stores_no_artifact(fitted_run):
    cbmbench.load_model(fitted_run.path, "c3m", cache_dir="new").predict(["My parcel is late."])
    assert not list(Path("new").glob("artifacts/*"))
