import csv
import io
from statistics import fmean, stdev

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import cbmbench
from cbmbench.formats import Table
from cbmbench.metrics import scores
from cbmbench.metrics.interventions import intervention_curves
from conftest import ROOT, SMALL_EMBEDDER, write_dataset

CONTRACT = "method variant params dataset shots seed status reason n_test accuracy macro_f1 concept_f1 n_concepts"
CONTRACT += " unparsed calls cached_calls input_tokens output_tokens cost_usd paid_usd path"
PROBE = {"datasets": "demo", "embedder": SMALL_EMBEDDER, "out": "run"}


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_macro_f1_is_over_the_gold_classes_and_unparsed_is_wrong():
    gold, predicted = ["a", "a", "b", "b"], ["a", "c", None, "b"]
    assert (scores.accuracy(gold, predicted), scores.macro_f1(gold, predicted)) == (0.5, pytest.approx(2 / 3))


@pytest.mark.parametrize("seed", range(5))
def test_concept_figures_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    judged, activations = random.random(40) < 0.4, random.integers(5, size=40).astype(float)
    assert scores.presence_f1(judged, activations > 2) == pytest.approx(f1_score(judged, activations > 2))
    assert scores.auc(judged, activations) == pytest.approx(roc_auc_score(judged, activations))


def test_a_concept_that_restates_its_class_cannot_win_within_classes():
    labels, judged = list("aaaabbbb"), np.array([1, 1, 1, 0, 1, 0, 0, 0], dtype=bool)
    restated = np.array([label == "a" for label in labels], dtype=float)
    assert (scores.auc(judged, restated), scores.auc_within_classes(judged, restated, labels)) == (0.75, 0.5)
    never = np.zeros(8, dtype=bool)
    assert (scores.presence_f1(never, never), scores.auc(never, restated)) == (None, None)
    assert scores.presence_f1(judged, never) == 0


def test_tables_average_over_seeds_and_nothing_else(cli):
    cells = cbmbench.run(methods="probe", seeds=[0, 1, 2], shots=1, **PROBE).cells
    assert set(cells[0]) >= set(CONTRACT.split())
    assert (cells[0]["concept_f1"], cells[0]["n_concepts"]) == (None, None)
    cbmbench.run(methods="probe", seeds=[0], shots=2, precision="fp32", **PROBE)
    cbmbench.run(methods="probe", seeds=[1], shots=2, precision="bf16", **PROBE)
    cbmbench.run(methods="probe", seeds=[0], shots=1, llm="local:unused/model", **PROBE)

    rows = csv_rows(cli("table", "run", "--format", "csv").out)
    assert sorted((row["shots"], row["seeds"]) for row in rows) == [("1", "3"), ("2", "1"), ("2", "1")]
    assert len({(row["shots"], row["variant"]) for row in rows}) == 3
    accuracies = [cell["accuracy"] for cell in cells]
    assert f"{fmean(accuracies):.3f} ± {stdev(accuracies):.3f}" in cli("table", "run").out
    assert rf"{fmean(accuracies):.3f} $\pm$ " in cli("table", "run", "--format", "latex").out


def test_a_run_is_one_frame_with_the_keys_of_the_json_table():
    run = cbmbench.load_run(ROOT / "results/regression/real")
    frame = run.to_frame()
    assert (list(frame.columns), frame["accuracy"].tolist()) == (list(run.cells[0]), [c["accuracy"] for c in run.cells])
    assert frame.pivot(index="method", columns="dataset", values="accuracy").shape == (3, 2)


def test_a_method_judged_by_its_own_annotator_is_marked(hosted):
    finished = cbmbench.run(methods="tbm", datasets="demo", shots=2, test_size=9, **hosted)
    assert "1.000 †" in finished.table()
    assert "model-labelled, by scripted on 9 texts" in finished.table()


def test_a_warning_that_variants_share_stands_once():
    rows = [("word " * 600, "a"), ("short", "b")]
    variants = [{"method": "probe", "label": label} for label in ("one", "two")]
    options = PROBE | {"datasets": write_dataset(rows, [("other " * 600, "a"), ("brief", "b")]), "shots": 1}
    (line,) = [line for line in cbmbench.run(methods=variants, **options).table().splitlines() if "were cut" in line]
    assert line.startswith("- one, two on made-up: 1 of 2 texts")


def test_users_text_stays_text():
    finished = cbmbench.run(methods=[{"method": "probe", "label": "=1+1"}], **PROBE)
    assert csv_rows(finished.table("csv"))[0]["variant"] == "'=1+1"
    table = Table(["Name"], [["<b>a|b</b>\n[x](y) *z* top_k"], ["[1] 50% \\input{x} $_&#"]], 1)
    assert r"\<b>a\|b\</b> [x]\(y) \*z\* top_k" in table.markdown()
    assert r"{[}1] 50\% \textbackslash{}input\{x\} \$\_\&\#" in table.latex()
    assert all(rule in table.latex() for rule in (r"\toprule", r"\midrule", r"\bottomrule"))


class TwoConcepts(cbmbench.ConceptMethod):
    """Class a wins when the first activation is the higher."""

    present, absent = np.ones(2), np.zeros(2)
    fit = activations = contributions = None

    def decide(self, activations):
        return cbmbench.Predictions.from_scores(activations, "ab")


def test_interventions_can_harm_unless_they_touch_only_errors():
    activations, truth = np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([[False, True], [False, True]])
    everywhere, on_errors, right_after = intervention_curves(TwoConcepts(), activations, truth, ["a", "b"], 0)
    assert (everywhere, on_errors, right_after.tolist()) == ([0.5] * 5, [0.5, 1, 1, 1, 1], [0, 1])


def test_the_papers_concept_accuracy_gives_a_silent_concept_nearly_half():
    rare = np.arange(100)[:, None] < 5
    assert scores.two_sided_f1(rare, np.zeros_like(rare)) == pytest.approx(95 / 195)
    assert scores.diversity(np.array([[1.0, 0], [1, 0], [0, 1]])) == pytest.approx(2 / 3)
