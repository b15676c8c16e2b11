import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import cbmbench
from cbmbench.data.dataset import find_config
from cbmbench.papers.catalogue import table_ids
from cbmbench.papers.layout import Choices, lay_out
from cbmbench.papers.plan import slot_settings
from cbmbench.papers.spec import SCALES, Rule, read_setup, read_table
from cbmbench.results.cells import read_cells
from cbmbench.workspace.experiment import expand
from conftest import ROOT, SMALL_EMBEDDER, predictions_of, tickets
from tools.results_page.stored import StoredTable


@pytest.mark.parametrize("scale", SCALES)
def test_every_table_asks_for_valid_cells(scale):
    asked = [slot for name in table_ids() for slot in lay_out(read_table(name), Choices(scale)).slots]
    cells = [slot for slot in asked if slot.to_run.method and slot.to_run.dataset]
    assert len(cells) > 500
    for slot in cells:
        assert find_config(slot.to_run.dataset)
        assert len(expand(slot_settings(slot))) == (10 if slot.to_run.repeat else 1)
        hosted = [slot.setting(role) for role in ("llm", "judge") if not slot.setting(role).startswith("local:")]
        assert scale == "paper" or slot.skipped or not hosted


@pytest.mark.parametrize("name", table_ids())
def test_published_figures_are_in_the_paper(name, shared_data):
    spec = read_table(name)
    paper = (shared_data.parent / "papers" / f"{spec.paper}.txt").read_text().replace(",", "")
    assert set(re.findall(r"\d[\d.]*", spec.published)) <= set(re.findall(r"\d+(?:\.\d+)?", paper))


@pytest.mark.parametrize("scale", ["cpu", "paper"])
@pytest.mark.parametrize("name", ["structcbm-2-matched", "ctcbm-2-matched"])
def test_matched_rows_share_their_encoder_text_length_rows_and_number_of_concepts(name, scale):
    def concepts(slot, classes):
        if slot.to_run.method == "structcbm":
            prototypes = slot.setting("max_prototype_proposals") * slot.setting("prototypes_per_proposal")
            return classes * (prototypes + (classes - 1) * slot.setting("max_discriminative_proposals"))
        return slot.setting("min_concepts") or slot.setting("n_concepts")

    slots = lay_out(read_table(name), Choices(scale)).slots
    assert {"probe", "setfit", "class-names"} <= {slot.to_run.method for slot in slots}
    assert len({slot.setting("backbone") or slot.setting("embedder") for slot in slots}) == 1
    assert {slot.setting("max_tokens") for slot in slots} == {None, 256}
    for dataset in {slot.to_run.dataset for slot in slots}:
        alike = [slot for slot in slots if slot.to_run.dataset == dataset]
        classes = {"sst2": 2, "medabs": 5, "dbpedia": 6, "finaquery": 8}.get(dataset, 4)
        assert len({concepts(slot, classes) for slot in alike} - {None}) == 1, dataset
        assert len({str(slot.to_run.options) for slot in alike}) == 1


def test_replacing_one_model_leaves_the_others():
    choices = Choices("paper", replace={"deepseek:deepseek-chat": "deepseek:deepseek-flash"}, datasets=["sst2"])
    slots = lay_out(read_table("structcbm-4a"), choices).slots
    assert [(slot.setting("llm"), slot.published) for slot in slots] == [
        ("deepseek:deepseek-flash", "0.8390"),
        ("openai:gpt-4o", "0.8680"),
        ("qwen:qwen-plus", "0.8011"),
    ]


def test_each_cell_runs_in_the_precision_that_its_set_up_gives_it(cli, data, monkeypatch):
    setup, precisions = read_setup("structcbm"), {"probe": "fp32", "class-names": "bf16"}
    setup.rules.extend(Rule(when={"method": [name]}, options={"precision": at}) for name, at in precisions.items())
    monkeypatch.setattr("cbmbench.papers.layout.read_setup", lambda paper: setup)
    trims = ["--only", "probe", "--only", "class-names", "-d", "sst2"]
    cli("reproduce", "structcbm-2-matched", *trims, "--scale", "smoke", "--data-dir", data, "--out", "run")
    results = [cell.result for cell in read_cells(Path("run"))]
    assert {result.method: result.models["embedder"].precision for result in results} == precisions


@pytest.mark.parametrize(
    ("avx2", "options", "precision"),
    [
        (True, {}, "int8"),
        (True, {"device": "cuda"}, "auto"),
        (False, {}, "auto"),
        (False, {"replay": True}, "int8"),
        (False, {"precision": "int8"}, "int8"),
    ],
)
def test_a_scale_takes_int8_only_where_it_can_run(monkeypatch, avx2, options, precision):
    monkeypatch.setattr("torch.cpu._is_avx2_supported", lambda: avx2)
    slots = lay_out(read_table("structcbm-3"), Choices("cpu", datasets=["sst2"], options=options)).slots
    assert {slot.setting("precision") for slot in slots} == {precision}


def test_the_column_with_peoples_labels_asks_only_for_the_labels_that_they_left_out(cli, shared_data):
    trims = ["-d", "cebab-2", "--scale", "smoke", "--data-dir", shared_data]
    planned = cli("reproduce", "ctcbm-8", *trims, "--dry-run", "--format", "json").json()
    fits = [record for record in planned if record["part"] == "method"]
    assert [record["calls"] for record in fits] == [[0, 0]] * 2
    texts, concepts = 8, 8
    assert all(record["judgements"][0] == record["judgements"][1] < texts * concepts for record in fits)
    assert all(record["variant"].endswith("+ concept labels") for record in fits)


def test_a_table_stands_beside_the_paper_with_an_added_method(smoke, server):
    trimmed = ["structcbm-2", "--only", "llm-direct", "--add-method", "probe", "-d", "sst2", "-d", "finaquery"]
    server.answer = lambda prompt: "negative"
    printed = smoke(*trimmed)
    assert printed.code == 0
    assert re.search(r"\| scripted, direct +\| +0\.500\*? \(0\.9610, -0\.461\) \|.* not run \(0\.8499\)", printed.out)
    for note in (
        "llm is compatible:scripted (paper: deepseek:deepseek-chat)",
        "shots is 2 (paper: 10)",
        "Not run: data/fina",
    ):
        assert note in printed.out
    page = Path("run/structcbm-2.md").read_text()
    assert "0.500" in page and "not run (" not in page and "FinaQuery Acc" not in page
    assert "These did not run, and are left out: FinaQuery." in page
    assert re.search(r"\| llm +\| compatible:scripted +\| deepseek:deepseek-chat +\| for llm-direct", page)
    assert page.count("deepseek:deepseek-chat") == 1

    direct, probe = cbmbench.load_run("run").cells
    assert [row["index"] for row in predictions_of(direct)] == [row["index"] for row in predictions_of(probe)]
    added = next(record for record in smoke(*trimmed, "--format", "json").json() if record["row"] == "probe")
    assert (added["measured"], added["published"], added["difference"]) == (probe["accuracy"], None, None)
    assert len(server.requests) == 10
    assert r"\toprule" in smoke(*trimmed, "--format", "latex").out


def test_a_table_run_in_parts_is_printed_whole_from_its_stored_cells(smoke, server):
    parts = [
        smoke("structcbm-2", "--only", "llm-direct", "-d", name, "--format", "json") for name in ("sst2", "agnews")
    ]
    server.requests.clear()
    whole = smoke("structcbm-2", "--stored", "--format", "json")
    assert (whole.code, server.requests, len(cbmbench.load_run("run").cells)) == (0, [], 2)
    assert [record for record in whole.json() if record["runs"]] == parts[0].json() + parts[1].json()
    assert {record["text"] for record in whole.json() if not record["runs"]} == {"not run"}
    assert "Not run: These cells are not stored." in smoke("structcbm-2", "--stored").out
    assert re.search("left out: .*MedAbs.*TBM", Path("run/structcbm-2.md").read_text())


@pytest.mark.slow
def test_tables_share_cells_and_count_calls_as_the_server_does(smoke, server):
    records = smoke("structcbm-8", "structcbm-10", "structcbm-fig3", "-d", "agnews", "--format", "json").json()
    figures = {(record["table"], record["row"], record["column"]): record["measured"] for record in records}
    built = figures["structcbm-8", "AG News", "Calls"]
    assert built == figures["structcbm-10", "AG News StructCBM", "One-time calls"] == len(server.requests) - 10
    assert figures["structcbm-10", "AG News scripted, in context", "Recurring calls"] == 10
    assert figures["structcbm-8", "AG News", "Pairs"] == 6
    assert len(cbmbench.load_run("run").cells) == 5 + 1
    assert "alpha 0.25" in Path("run/structcbm-fig3.svg").read_text()


@pytest.mark.slow
def test_human_rows_wait_for_a_filled_sheet(smoke, server):
    def column(*more):
        records = smoke("structcbm-6", "-d", "sst2", "--format", "json", *more).json()
        return [record["text"] or record["measured"] for record in records]

    assert column() == ["needs human raters", "needs human raters", 100]
    assert sum(body.get("temperature") == 0.7 and '"T1"' in json.dumps(body) for body in server.requests) == 3
    (sheet,) = Path("run").glob("rating-sheet-*.csv")
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))

    def filled(name, presence, rating):
        lines = [f"{row['id']};{presence if row['id'][0] == 'p' else rating}" for row in rows]
        Path(name).write_text("\n".join(["ID;Answer", *lines]))
        return f"--ratings={name}"

    yes, no = filled("a.csv", "Yes", 5), filled("b.csv", "no", 2)
    assert column(yes)[1] + column(no)[1] == 100
    assert column(yes, yes, no)[:2] == [4, column(yes)[1]]
    assert "row 2 has the answer 'maybe'" in smoke("structcbm-6", filled("c.csv", "maybe", 1)).err

    rated = Path("run/structcbm-6.md").read_text()
    assert "Leave out --stored" in smoke("structcbm-6", "--stored", yes).err
    assert (smoke("structcbm-6", "--stored").code, Path("run/structcbm-6.md").read_text()) == (0, rated)


def test_a_table_names_the_default_annotator_of_a_local_llm(cli, shared_data):
    where = ["--data-dir", shared_data, "--out", stored_table("structcbm-8")]
    printed = cli("reproduce", "structcbm-8", "-d", "sst2", "--scale", "cpu", "--stored", *where).out
    assert "annotator is local:google/flan-t5-large (paper: the LLM)" in printed


def test_a_retired_model_is_refused_by_the_dry_run_too(cli, data):
    asked = ["reproduce", "structcbm-2", "--only", "llm-direct", "-d", "sst2", "--scale", "paper", "--data-dir", data]
    assert cli(*asked, "--dry-run").err == cli(*asked).err
    (forecast,) = cli(*asked, "--llm", "openai:gpt-6-luna", "--dry-run", "--format", "json").json()
    assert forecast["calls"] == [40, 40]
    assert forecast["cost_usd"][0] > 0
    refused = cli(*asked)
    assert refused.code == 2
    assert "--replace deepseek:deepseek-chat=" in refused.err


def test_one_limit_holds_over_the_tables(smoke, server):
    assert smoke("structcbm-2", "--only", "llm-direct", "--only", "llm-icl", "--max-calls", "25").code == 3
    assert len(server.requests) == 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["structcbm2"], "Did you mean 'structcbm-2'"),
        (["structcbm-2", "--only", "tmb"], "Did you mean 'tbm'"),
        (["structcbm-2", "--add-method", "prob"], "Did you mean 'probe'"),
        (["structcbm-2", "--replace", "openai:gpt4o=x"], "Unknown model in --replace"),
        (["structcbm-2", "--set", "structcbm.alfa=1"], "Did you mean 'alpha'"),
        (["structcbm-4c", "--add-method", "probe"], "has no place"),
        (["structcbm-3", "--skip", "structcbm"], "leave nothing"),
        (["structcbm-3", "-d", "finaquery"], "No cell can run"),
    ],
)
def test_mistakes_are_refused_before_any_call(arguments, message, smoke, server):
    refused = smoke(*arguments)
    assert (refused.code, server.requests) == (2, [])
    assert message in refused.err


def test_rows_are_found_in_another_copy_or_named(hosted, server, data):
    def run(**more):
        server.requests.clear()
        cbmbench.run(methods="llm-icl", datasets="sst2", shots=2, test_size=6, data_dir=data, **hosted, **more)
        return sorted(json.dumps(body["messages"]) for body in server.requests)

    first = run(out="first", cache_dir="one")
    for file in Path(data, "sst2").iterdir():
        added = [json.dumps({"text": f"{file.stem} {number}", "label": "positive"}) for number in range(200)]
        file.write_text("\n".join(added + file.read_text().splitlines()[::-1]))
    assert run(cache_dir="two") != first
    assert run(cache_dir="three", rows_from="first") == first

    Path(data, "sst2", "test.jsonl").write_text(added[0])
    with pytest.raises(cbmbench.InputError, match=r"lacks 6 rows .*: scored row 1, "):
        run(rows_from="first")


def stored_table(name):
    """A run folder with the stored cells of one table."""
    table = StoredTable(ROOT / "results", name)
    for folder in {cell.folder for entry in table.measured for cell in entry.cells}:
        shutil.copytree(folder, Path(name, "cells", folder.name))
    return name


def test_the_leaderboard_marks_only_real_differences(cli):
    lines = cli("leaderboard", stored_table("structcbm-3")).out.splitlines()
    worse = r"agnews +\| structcbm\[finetune=false\] +\| +0\.\d+\\\* .* \\< 0\.001"
    assert any(re.search(worse, line) for line in lines)
    close = cli("leaderboard", stored_table("ctcbm-2")).out.splitlines()
    assert {"*" in line for line in close if line.startswith("| dbpedia")} == {False}


def test_the_ranking_across_data_sets_needs_the_same_settings_on_each(cli):
    def leaderboard(folder, **on_tickets):
        for dataset, params in (("demo", {}), (tickets(30), on_tickets)):
            methods = ["majority", {"method": "probe", "params": params}]
            cbmbench.run(methods=methods, datasets=dataset, shots=4, embedder=SMALL_EMBEDDER, out=folder)
        return cli("leaderboard", folder).out

    mixed, alike = leaderboard("mixed", c=5), leaderboard("alike")
    assert "No ranking across data sets" in mixed
    assert "Mean rank" not in mixed
    assert re.search(r"\| probe +\| +0\.\d+ \| +1\.0 \| +2 of 2", alike)
    assert "No ranking" not in alike
