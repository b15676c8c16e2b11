"""Concept lists, controls, the check and judges, through the commands."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml

import cbmbench
from cbmbench_methods.anchorcbm.method import AnchorCBM
from conftest import flags, hosted_options, predictions_of
from scripted_server import TOPICS, ScriptedServer

METHODS = ["anchorcbm", "structcbm", "tbm", "ctcbm", "majority", "class-names"]
TEXT = "Ticket 999 is about parcels."


def labelled_tickets(folder):
    """People's labels of a concept for each class. Half of the rows are billing's."""
    labels = ["billing", "delivery", "billing", "account"]
    rows = [
        {"text": f"Ticket {number} is about {TOPICS[label][number // 4 % 6]}.", "label": label}
        | {f"{name} trouble": int(name == label) for name in TOPICS}
        for number in range(96)
        for label in [labels[number % 4]]
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    concepts = [
        {"name": f"{name} trouble", "description": f"It is about {', '.join(words)}.", "label": name.title()}
        for name, words in TOPICS.items()
    ]
    config = {"description": "Tickets.", "files": {"train": "rows.jsonl"}, "test_fraction": 0.25, "concepts": concepts}
    (folder / "tickets.yaml").write_text(yaml.safe_dump(config))
    return folder / "tickets.yaml"


@pytest.fixture(scope="module")
def controlled(tmp_path_factory, tiny_bert):
    folder = tmp_path_factory.mktemp("controlled")
    quick = ["structcbm.finetune=false", f"ctcbm.backbone={tiny_bert}", "ctcbm.finetuned=true"]
    with ScriptedServer() as server:
        options = hosted_options(server) | {"out": folder / "run", "cache_dir": folder / "cache", "shots": 4}
        options |= {"set": [*quick, "ctcbm.strategy=projection"], "concepts": "dataset", "controls": True}
        run = cbmbench.run(methods=METHODS, datasets=labelled_tickets(folder), **options)
        server.shutdown()
    run.by_name = {(cell["method"], cell["control"]): cell for cell in run.cells}
    return run


def test_every_method_that_takes_the_list_gets_it_and_its_controls(controlled):
    assert [cell["reason"] for cell in controlled.cells if cell["reason"]] == []
    controls = {key for key in controlled.by_name if key[1]}
    assert controls == {(name, "irrelevant") for name in METHODS[:4]} | {(name, "shuffled") for name in METHODS[:2]}
    for name in METHODS[:3]:
        cell = controlled.by_name[name, None]
        assert (cell["n_concepts"], cell["concept_list"], cell["reference_labels"]) == (3, "dataset", "people")
        assert cell["human_concept_auc"] > 0.9 and cell["concepts_covered"]["human_concept_auc"] == 3
        # Each concept is its class, so there is nothing to rank within a class.
        assert cell["human_concept_auc_within_classes"] is None
    assert controlled.by_name["tbm", None]["human_concept_kappa"] == 1
    assert controlled.by_name["structcbm", None]["calls"] == 0


def test_a_control_shows_how_much_of_the_lead_needs_meaning(controlled, cli):
    real, wrong = (controlled.by_name["structcbm", kind] for kind in (None, "shuffled"))
    assert real["majority_accuracy"] == controlled.by_name["majority", None]["accuracy"] == 0.5
    assert real["accuracy"] > 0.8 and wrong["accuracy"] < 0.2
    assert wrong["lead_needing_meaning"] == pytest.approx(
        (real["accuracy"] - wrong["accuracy"]) / (real["accuracy"] - 0.5)
    )
    refused = controlled.by_name["ctcbm", "irrelevant"]
    assert (refused["status"], refused["accuracy"]) == ("ok", 0.5) and "refused to fit" in refused["warnings"][0]
    assert controlled.by_name["class-names", None]["accuracy"] > 0.6

    share = f"{wrong['lead_needing_meaning']:.0%}"
    table, ranking = (cli(command, controlled.path).out for command in ("table", "leaderboard"))
    assert share in next(line for line in table.splitlines() if "finetune=false], shuffled concepts" in line)
    assert share in next(line for line in ranking.splitlines() if "structcbm" in line)
    rows = csv.DictReader(io.StringIO(cli("table", controlled.path, "--format", "csv").out))
    assert share in {f"{float(row['lead_needing_meaning']):.0%}" for row in rows if row["control"] == "shuffled"}
    assert "shuffled concepts" not in ranking and "With one seed" in ranking
    assert "How well the judge scripted agrees with people is not known" in table


def test_scores_and_activations_are_stored_without_texts(controlled):
    cell = controlled.by_name["anchorcbm", None]
    result = json.loads(Path(cell["path"], "result.json").read_text())
    for line in predictions_of(cell):
        assert line["predicted"] == result["classes"][line["scores"].index(max(line["scores"]))]
        assert len(line["activations"]) == len(result["concepts"]) == 3
    assert [file for file in Path(cell["path"]).glob("*.json*") if "Ticket " in file.read_text()] == []


def test_a_concept_that_failed_is_never_called_present_or_absent(controlled, cli):
    control = controlled.by_name["structcbm", "irrelevant"]
    assert (control["concepts_passed"], control["called_present"]) == (0, 0)
    found = cli("explain", control["path"], TEXT, "--format", "json").json()
    assert {(concept["check"], concept["present"]) for concept in found["concepts"]} == {("failed", None)}
    assert found["unmatched_share"] == 1
    name = found["concepts"][0]["name"]
    for more in ([], ["--versus", "Ticket 5 is about refunds."], ["--set-concept", f"{name}=present"]):
        shown = cli("explain", control["path"], TEXT, *more).out
        assert "100% of this decision rests on signals" in shown and "signal that does not match its name" in shown
        assert [word for word in ("present", "absent", "appears") if word in shown] == []

    Path("new.csv").write_text(f"text\n{TEXT}\n")
    (row,) = csv.DictReader(io.StringIO(cli("predict", control["path"], "new.csv").out))
    assert (row["concept 1"], row["unmatched share"]) == ("", "1.0") and row["unmatched signals"]


def test_a_concept_that_is_its_class_is_undecided_and_still_named(controlled, cli):
    found = cli("explain", controlled.path, TEXT, "-m", "anchorcbm", "--format", "json").json()
    assert [(c["name"], c["check"]) for c in found["concepts"] if c["present"]] == [("delivery trouble", "undecided")]
    assert found["unmatched_share"] == 0


def test_the_report_marks_what_failed(controlled, cli):
    control = Path(controlled.by_name["structcbm", "irrelevant"]["path"])
    assert cli("report", controlled.path, "--out", "all.html").code == 0
    page = Path("all.html").read_text()
    assert page.index("Accuracy") < page.index("Needs meaning: irrelevant") < page.index("95% interval")
    assert "3 are undecided" in page and control.name not in page


def test_the_check_reads_no_scored_text_and_can_be_skipped(server, hosted, cli, tmp_path):
    command = [
        "run",
        "-m",
        "structcbm",
        "--set",
        "structcbm.finetune=false",
        "-d",
        labelled_tickets(tmp_path),
        *flags(hosted),
    ]
    command += ["--concepts", "dataset", "--shots", 3, "--format", "json", "--out", "run"]
    (cell,) = cli(*command, "--concept-sample", 0).json()
    assert not server.requests and cell["concepts_passed"] is None and cell["human_concept_auc"] > 0.9
    assert "unchecked" in cli("explain", "run", TEXT).out

    (cell,) = cli(*command, "--max-calls", 3).json()
    assert (cell["status"], cell["concepts_passed"]) == ("ok", None) and "unchecked" in cell["warnings"][0]

    (planned,) = (part for part in cli(*command, "--dry-run").json() if part["part"] == "judge")
    (cell,) = cli(*command).json()
    assert planned["calls"][0] <= len(server.requests) <= planned["calls"][1]
    for_check = "".join(prompt for prompt in server.prompts if "\n2. " not in prompt)
    assert "Ticket" in for_check and cell["concepts_failed"] == 0
    assert [line for line in predictions_of(cell) if f"Ticket {line['index']} " in for_check] == []


def test_controls_are_made_from_a_methods_own_concepts_and_are_not_run_twice(server, hosted, cli):
    command = [
        "run",
        "-m",
        "structcbm",
        "--set",
        "structcbm.finetune=false",
        "-d",
        "demo",
        "--shots",
        3,
        "--test-size",
        9,
    ]
    command += [*flags(hosted), "--controls", "--format", "json"]
    assert len({part["variant"] for part in cli(*command, "--dry-run").json()}) == 3
    real, replaced, moved = (
        cbmbench.read_library(Path(cell["path"], "model", "library.json")) for cell in cli(*command).json()
    )
    assert [c.label for c in replaced] == [c.label for c in real] and not {c.name for c in replaced} & {
        c.name for c in real
    }
    assert all(old.name == new.name and old.label != new.label for old, new in zip(real, moved, strict=True))
    assert "2 of 2 cells are up to date" in cli(*command).err


def test_anchorcbm_keeps_none_of_its_lead_with_irrelevant_concepts(controlled):
    real, irrelevant = (controlled.by_name["anchorcbm", kind] for kind in (None, "irrelevant"))
    assert real["accuracy"] > 0.8 and irrelevant["lead_needing_meaning"] == 1
    assert "refused to fit" in irrelevant["warnings"][0]


def test_a_control_that_lacks_a_model_fails_instead_of_counting_as_the_majority(hosted, tmp_path, monkeypatch):
    def fit(self, task, context, fit=AnchorCBM.fit):
        if "trouble" not in task.concepts[0].name:
            raise cbmbench.InputError("Cannot get the model.")
        fit(self, task, context)

    monkeypatch.setattr(AnchorCBM, "fit", fit)
    options = hosted | {"concepts": "dataset", "controls": True, "concept_sample": 0}
    run = cbmbench.run(methods="anchorcbm", datasets=labelled_tickets(tmp_path), **options)
    assert [cell["status"] for cell in run.cells] == ["ok", "failed", "ok"]
    assert "irrelevant concepts on tickets, seed 0, failed" in run.table()


def test_a_classifier_takes_a_concept_list(server, hosted):
    cbmbench.write_library("two.json", [cbmbench.Concept(name=n, description=n, label=n) for n in ("fees", "parcels")])
    options = hosted | {"concepts": "two.json"}
    classifier = cbmbench.Classifier("structcbm", params={"finetune": False}, options=options)
    classifier.fit(["A high fee.", "A lost parcel."], ["fees", "parcels"])
    assert (classifier.predict(["Where is my parcel?"]).tolist(), server.requests) == (["parcels"], [])
    with pytest.raises(cbmbench.InputError, match="belong to a run"):
        classifier.set_params(options=options | {"controls": True}).fit(["a", "b"], ["fees", "parcels"])


def test_concept_labels_reach_only_their_own_variant(server, hosted, tmp_path, tiny_bert, few_steps):
    params = {"backbone": tiny_bert, "black_box": True, "finetuned": True}
    options = hosted | {"shots": 3, "concepts": "dataset", "concept_labels": True, "concept_sample": 0}
    entry = {"method": "c3m", "label": "c3m", "params": params}
    plain, taught = cbmbench.run(methods=[entry], datasets=labelled_tickets(tmp_path), **options).cells
    assert (plain["variant"], plain["judgements"]) == ("c3m", 27)
    assert (taught["variant"], taught["judgements"]) == ("c3m + concept labels", 0)


def test_only_a_method_that_learnt_from_the_judge_is_marked(fitted_run):
    lines = {line.split("|")[2].strip(): line for line in fitted_run.table().splitlines() if line.startswith("| demo")}
    assert "†" in lines["c3m"] and "†" not in lines["cbllm"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "structcbm", "--concepts", "dataset"], "demo has no concepts"),
        (["-m", "structcbm", "--concepts", "nowhere.json"], "Cannot read nowhere.json"),
        (["-m", "probe", "--controls"], "--controls applies to none of these methods"),
        (["-m", "c3m", "--concept-labels"], "Add --concepts dataset"),
        (["-m", "tbm", "--concepts", "one.json", "--set", "tbm.library=one.json"], "both library and --concepts"),
        (["-m", "structcbm", "--concepts", "one.json"], "has no prototype for delivery, account"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(arguments, message, server, hosted, cli):
    cbmbench.write_library("one.json", [cbmbench.Concept(name="a", description="b", label="billing")])
    answer = cli("run", "-d", "demo", *arguments, *flags(hosted))
    assert (answer.code, server.requests) == (2, []) and message in answer.err


def test_judges_are_scored_against_people_on_training_rows(server, cli, tmp_path):
    command = ["judges", "-d", labelled_tickets(tmp_path), "--base-url", server.url, "--concept-sample", 18]
    (right,) = cli(*command, "--judge", "compatible:right", "--format", "json").json()
    assert (right["kappa"], right["auc"], right["pairs"]) == (1, 1, 54) and right["seconds_per_pair"] > 0
    server.answer = lambda prompt: json.dumps({f"T{number}": [1] * 3 for number in range(1, 19)})
    both = cli(*command, "--judge", "compatible:right", "--judge", "compatible:yes", "--format", "json").json()
    assert [(row["kappa"], row["auc"], row["recall"]) for row in both] == [(1, 1, 1), (0, 0.5, 1)]
    assert "cached" in cli(*command, "--judge", "compatible:right").out
    assert "has no concepts labelled by people" in cli("judges", "-d", "demo").err
