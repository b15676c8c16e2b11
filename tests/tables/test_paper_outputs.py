import csv
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import cbmbench
from cbmbench.metrics.registry import Metrics
from cbmbench.results.cells import read_cells
from cbmbench.results.groups import group_cells
from cbmbench.tables.plots import plot_against
from cbmbench.tables.summary import class_scores, summary
from conftest import ROOT, SMALL_EMBEDDER, predictions_of, text_of, write_dataset

TRUTH = ROOT / "results" / "truth" / "given"
HOSTILE = r'_50% $x$ & \input{no} #1 ~^`" α--β [a] <b> </svg>'
ADDED = """
import numpy as np

def mean_activation(cell):
    return None if cell.activations is None else cell.activations.mean()

def errors(cell):
    return np.mean(np.array(cell.classes)[cell.scores.argmax(axis=1)] != np.array(cell.gold))

errors.higher_is_better = False

def broken(cell):
    return 1 / 0

def by_method(frame):
    return frame.groupby("variant")["accuracy"].max()
"""


@pytest.fixture
def run():
    rows = [("A parcel came.", "a"), ("A fee is due.", "b"), ("The box is late.", "a"), ("Pay the bill.", "b")]
    other = write_dataset(rows, [("A box came.", "a"), ("An invoice.", "b")], "R&D_1")
    methods = [{"method": "probe", "label": HOSTILE, "grid": {"c": [0.01, 100]}}, "majority"]
    Path("added.py").write_text(ADDED)
    return cbmbench.run(
        methods=methods, datasets=["demo", other], shots=[1, 2], seeds=[0, 1], embedder=SMALL_EMBEDDER, out="run"
    )


def records(text):
    return list(csv.DictReader(text.splitlines()))


def test_the_pivot_has_a_row_a_method_and_the_best_in_bold(cli):
    lines = cli("table", TRUTH, "--pivot", "--columns", "accuracy,leakage").out.splitlines()
    header, _, *rows = [[text.strip() for text in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    assert header[:3] == ["Method", "cebab-2: Accuracy", "cebab-2: Leakage"]
    frame = cbmbench.load_run(TRUTH).to_frame().query("dataset == 'cebab-2' and control.isna()")
    means = frame.groupby("variant")[["accuracy", "leakage"]].mean()
    assert [[row[0] for row in rows if row[at].startswith("**")] for at in (1, 2)] == [
        [means["accuracy"].idxmax()],
        [means["leakage"].idxmin()],
    ]
    by_name = {row["variant"]: row for row in records(cli("table", TRUTH, "--pivot", "--format", "csv").out)}
    assert float(by_name["c3m"]["cebab-2 accuracy"]) == pytest.approx(means.loc["c3m", "accuracy"])
    row = cli("table", TRUTH, "--columns", "truth", "--format", "json").json()[0]
    assert row["truth_sd"] == pytest.approx(
        frame[frame["variant"] == row["variant"]]["human_concept_auc_within_classes"].std()
    )
    assert "Did you mean 'macro_f1'?" in cli("table", TRUTH, "--columns", "macro-f1").err


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles_as_it_is_and_shows_names_as_typed(cli, run, packages):
    commands = [
        ("run", "--pivot"),
        ("run", "--columns", "accuracy,cost_usd"),
        ("run", "--layout", "added.py:by_method"),
    ]
    commands.append((TRUTH, "--pivot", "--columns", "accuracy,truth,bank_f1,n_concepts"))
    body = "\n\n\\clearpage\n".join(cli("table", *command, "--format", "latex").out for command in commands)
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\pdfpagewidth=60cm"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}" + f"\n{body}\n" + r"\end{document}")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], capture_output=True, text=True
    )
    assert compiled.returncode == 0, compiled.stdout
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], capture_output=True, text=True).stdout
    assert all(part in text for part in (r"50% $x$ & \input{no} #1", "α--β [a] <b> </svg>[c=100.0], 2 shots", "R&D"))
    assert "Table 2: Accuracy, AUC within classes" in text


def test_every_figure_is_in_the_csv(cli):
    rows = records(cli("table", TRUTH, "--format", "csv").out)
    cells = [
        cell
        for cell in cli("table", TRUTH, "--format", "json").json()
        if (cell["variant"], cell["dataset"]) == ("c3m", "cebab-2")
    ]
    (row,) = [row for row in rows if (row["variant"], row["dataset"]) == ("c3m", "cebab-2")]
    numbers = [key for key, value in cells[0].items() if type(value) in (int, float) and key != "seed"]
    assert {key: float(row[key]) for key in numbers} == pytest.approx(
        {key: np.mean([c[key] for c in cells]) for key in numbers}
    )
    assert [name for name in Metrics.model_fields if name not in row and f"{name}_4" not in row] == []
    assert float(row["accuracy_by_interventions_2"]) == pytest.approx(
        np.mean([c["accuracy_by_interventions"][2] for c in cells])
    )


def test_the_leaderboard_has_csv_and_json(cli, run):
    rows, shown = cli("leaderboard", "run", "--format", "json").json(), cli("leaderboard", "run").out
    assert len(rows) == len(records(cli("leaderboard", "run", "--format", "csv").out)) == 12
    assert all(f"{row['interval_low']:.3f} to {row['interval_high']:.3f}" in shown for row in rows)
    assert sum(row["is_worse"] for row in rows) == len(re.findall(r"\d\\\*", shown))
    best, *_, last = [row for row in rows if row["dataset"] == "demo"]
    assert (best["rank"], best["p_value"], last["method"]) == (1, None, "majority")
    assert last["gap_to_best"] == pytest.approx(last["accuracy"] - best["accuracy"])
    assert last["mean_rank"] > best["mean_rank"]


def test_a_metric_and_a_layout_are_added_to_a_finished_run(cli, run):
    rows = cli("table", "run", "--columns", "accuracy,added.py:errors", "--format", "json").json()
    assert [row["errors"] for row in rows] == pytest.approx([1 - row["accuracy"] for row in rows])
    bold = [
        re.findall(r"^.*?\*\*", cli("table", "run", "--pivot", "--columns", key).out.replace(" ", ""), re.M)
        for key in ("accuracy", "added.py:errors")
    ]
    assert [line.split("|")[1] for line in bold[0]] == [line.split("|")[1] for line in bold[1]] != []
    stored = next(cell for cell in cli("table", TRUTH, "--format", "json").json() if cell["variant"] == "tbm")
    rows = cli("table", TRUTH, "--columns", "added.py:mean_activation", "--format", "json").json()
    found = next(row for row in rows if (row["variant"], row["dataset"]) == ("tbm", stored["dataset"]))
    assert found["mean_activation"] == pytest.approx(np.mean([line["activations"] for line in predictions_of(stored)]))
    assert "ZeroDivisionError" in cli("table", "run", "--columns", "added.py:broken").err
    best = {
        row["variant"]: row["accuracy"]
        for row in cli("table", "run", "--layout", "added.py:by_method", "--format", "json").json()
    }
    assert best == run.to_frame().groupby("variant")["accuracy"].max().to_dict()


def test_a_curve_has_the_mean_of_each_setting_and_other_methods_are_levels(run):
    groups, frame = group_cells(read_cells(run.path)), run.to_frame().query("dataset == 'demo'")
    points = [point for point in plot_against("shots", groups).points if point.dataset == "demo"]
    assert {(p.series, p.x): p.y for p in points} == pytest.approx(
        frame.groupby(["variant", "shots"])["accuracy"].mean().to_dict()
    )
    points = [(p.series, p.x) for p in plot_against("c", groups).points if p.dataset == "demo" and "1 shot" in p.series]
    assert set(points) == {(f"{HOSTILE}, 1 shot", 0.01), (f"{HOSTILE}, 1 shot", 100), ("majority, 1 shot", None)}


def test_plots_come_in_three_formats_with_names_as_typed(cli, run):
    for axis, name, start in (("shots", "a.svg", b"<?xml"), ("c", "a.pdf", b"%PDF"), ("cost", "a.PNG", b"\x89PNG")):
        assert cli("plot", "run", "--against", axis, "--out", name).code == 0
        assert Path(name).read_bytes().startswith(start)
    assert HOSTILE in " ".join("".join(ElementTree.parse("a.svg").getroot().itertext()).split())
    assert "accuracy-against-shots.pdf" in cli("plot", "run").out
    for axis, message in (("truth", "judge on"), ("interventions", "has interventions"), ("shot", "'shots'?")):
        assert message in cli("plot", "run", "-x", axis).err
    for axis, title in (("truth", "against people"), ("interventions", "concepts corrected")):
        cli("plot", TRUTH, "run", "-x", axis, "--out", "b.svg")
        assert title in Path("b.svg").read_text()


def test_precision_and_recall_are_scikit_learns():
    (group,) = [g for g in group_cells(read_cells(TRUTH)) if (g.name, g.first.dataset) == ("probe", "goemotions")]
    rows = [
        json.loads(line) for cell in group.cells for line in text_of(cell.folder / "predictions.jsonl").splitlines()
    ]
    scores = class_scores(group)
    expected = precision_recall_fscore_support(
        [r["gold"] for r in rows], [r["predicted"] for r in rows], labels=[s.name for s in scores]
    )
    assert pytest.approx(np.array(expected[:2])) == np.array([(s.precision, s.recall) for s in scores]).T


def test_peoples_labels_and_a_judge_that_also_annotated_temper_the_trust():
    said = {(group.name, group.first.dataset): summary(group)[-1] for group in group_cells(read_cells(TRUTH))}
    assert "can mostly be trusted" in said["tbm", "cebab-2"] and "no independent check" in said["tbm", "cebab-2"]
    assert "can be trusted in part" in said["tbm", "goemotions"]
    assert "should not be taken at their word" in said["cbllm", "cebab-2"]


def test_another_embedder_is_not_taken_for_more_shots(cli, tiny_bert):
    for shots, embedder in ((1, SMALL_EMBEDDER), (2, tiny_bert)):
        cbmbench.run(methods="probe", datasets="demo", shots=shots, embedder=embedder, out="run")
    assert len({point.series for point in plot_against("shots", group_cells(read_cells(Path("run")))).points}) == 2
    assert "embedder is not the same" in cli("table", "run", "--pivot").out


def test_the_leaderboard_is_filtered_and_set_against_one_method(cli, run):
    rows = cli("leaderboard", "run", "-d", "demo", "--shots", 2, "--against", "majority", "--format", "json").json()
    means = run.to_frame().query("dataset == 'demo' and shots == 2").groupby("variant")["accuracy"].mean()
    leads = (means - means["majority"]).drop("majority").to_dict()
    assert {row["variant"]: row["difference"] for row in rows} == pytest.approx(leads)
    assert all(row["low"] < row["difference"] < row["high"] for row in rows)
    assert {row["method"] for row in cli("leaderboard", "run", "-m", "probe", "--format", "json").json()} == {"probe"}
    assert "'demo'" in cli("leaderboard", "run", "-d", "dmeo").err
    assert "Give one of these" in cli("leaderboard", "run", "--against", "probe").err


def test_the_latex_pivot_marks_real_gaps_and_takes_a_label_and_names(cli):
    text = cli("table", TRUTH, "--pivot", "--format", "latex", "--label", "tab:a", "--name", "majority=A & B").out
    rows = {line.split(" & ")[0].strip(): line for line in text.splitlines() if " & " in line}
    assert r"\label{tab:a}" in text and r"\downarrow" in rows[r"A \& B"]
    assert not re.search(r"\\textbf\{[^}]*downarrow", text)
    assert "--label takes" in cli("table", TRUTH, "--pivot", "--label", "a}b").err


def test_the_default_plot_compares_the_methods(cli):
    assert cli("plot", TRUTH, "--out", "a.svg").code == 0
    assert all(f">{name}<" in Path("a.svg").read_text() for name in ("c3m", "probe", "majority"))
