import re
from pathlib import Path

import pytest

import cbmbench
from cbmbench.papers.catalogue import table_ids
from cbmbench.papers.layout import Choices, lay_out
from cbmbench.papers.plan import slot_settings
from cbmbench.papers.spec import read_table
from cbmbench.results.cells import read_cells
from cbmbench.workspace.roles import LLM_ROLES
from conftest import SMALL_ANNOTATOR, SMALL_LLM

DIRECT = ("structcbm-2", "--only", "llm-direct", "-d", "sst2")


def models_of(name, choices):
    slots = [slot for slot in lay_out(read_table(name), choices).slots if slot.to_run.method and slot.to_run.dataset]
    asked = [(role, settings) for settings in map(slot_settings, slots) for role in LLM_ROLES]
    used = [(role, settings.model_for(role)) for role, settings in asked if role != "judge" or settings.concept_sample]
    return {role: {model for of, model in used if of == role} for role in LLM_ROLES}


def test_one_model_takes_the_place_of_all_that_the_papers_call():
    for name in table_ids():
        used = models_of(name, Choices("paper", llm="openai:mine"))
        assert used["llm"] | used["annotator"] | used["judge"] <= {"openai:mine"}, name


def test_a_model_is_replaced_by_its_name_on_a_page_and_the_annotator_stays():
    before = models_of("structcbm-3", Choices("cpu"))
    after = models_of("structcbm-3", Choices("cpu", {"SmolLM2-1.7B-Instruct": "openai:mine"}))
    assert after == before | {"llm": {"openai:mine"}}


def test_a_pilot_with_one_key_says_what_stands_in(cli, server, data):
    options = ["--llm", "compatible:scripted", "--base-url", server.url, "--data-dir", data, "--out", "run"]
    done = cli("reproduce", *DIRECT, "--scale", "paper", "--test-size", 6, *options)
    assert (done.code, len(server.requests)) == (0, 6)
    assert "takes the place of the papers' LLMs" in done.err and "compatible:scripted" in done.out


def test_a_total_that_leaves_cells_out_says_so(smoke):
    whole, part = smoke(*DIRECT, "--dry-run").out, smoke(*DIRECT, "-d", "medabs", "--dry-run").out
    assert "ncomplete" not in whole
    assert "Total (incomplete)" in part and re.search(r"Incomplete: \d+ figures are not run: .*medabs", part)


def test_the_forecast_counts_shared_answers_once_and_cached_ones_not_at_all(smoke, cli, hosted):
    def to_pay(records):
        return sum(record["to_pay"]["calls"][1] for record in records)

    shared = smoke("structcbm-fig3", "-d", "sst2", "--dry-run", "--format", "json").json()
    assert len(shared) > 3 and 0 < to_pay(shared) < sum(record["calls"][1] for record in shared) / 2
    (before,) = smoke(*DIRECT, "--dry-run", "--format", "json").json()
    smoke(*DIRECT)
    (after,) = smoke(*DIRECT, "--dry-run", "--format", "json").json()
    assert (to_pay([before]), to_pay([after]), after["calls"]) == (10, 0, [10, 10])
    assert before["minutes"] > 0 == after["to_pay"]["minutes"]


def test_the_judge_can_be_left_out(cli, data):
    asked = ["reproduce", "ctcbm-2", "--only", "c3m", "-d", "agnews", "--scale", "smoke", "--data-dir", data]
    for options, parts in (([], {"method", "judge"}), (["--concept-sample", 0], {"method"})):
        assert {record["part"] for record in cli(*asked, *options, "--dry-run", "--format", "json").json()} == parts


def test_a_model_that_is_gone_costs_only_its_own_cells(cli, server, data):
    gone = (404, {"message": "The model `gone` does not exist", "code": "model_not_found"})
    server.fault = lambda number, body: gone if body["model"] == "gone" else None
    swaps = [f"--replace={SMALL_LLM}=compatible:gone", f"--replace={SMALL_ANNOTATOR}=compatible:gone"]
    options = ["--scale", "smoke", "--base-url", server.url, "--data-dir", data, "--format", "json"]
    done = cli(
        "reproduce", "structcbm-2-matched", "--only", "probe", "--only", "structcbm", "-d", "sst2", *swaps, *options
    )
    ran = {record["row"]: bool(record["runs"]) for record in done.json() if record["figure"] == "accuracy"}
    assert (done.code, sorted(ran.values())) == (0, [False, True])
    assert "does not exist" in done.err


def test_a_new_method_with_its_own_llm_runs_on_the_shipped_cells_rows(cli, server, shared_data):
    Path("asks.py").write_text("from cbmbench_methods.llm_classifier.method import Direct\nclass Asks(Direct): pass")
    options = ["--llm", "compatible:scripted", "--base-url", server.url, "--data-dir", shared_data, "--seeds", 0]
    done = cli(
        *("reproduce", "structcbm-2-matched", "--scale", "cpu", "--stored", "--add-method", "asks.py:Asks"),
        *("-d", "sst2", *options, "--out", "run", "--format", "json"),
    )
    runs = {record["row"]: record["runs"] for record in done.json() if record["figure"] == "accuracy"}
    assert len(runs) > 5 and all(runs.values())
    (mine,) = read_cells(Path("run"))
    assert mine.row_hashes() in [c.row_hashes() for c in read_cells(Path("stored")) if c.result.dataset == "sst2"]
    ranked = cli("leaderboard", "run", "stored", "-d", "sst2", "--against", "Asks", "--format", "json").json()
    assert ranked and all(
        row["difference"] == pytest.approx(0.25, abs=0.25) for row in ranked if "struct" in row["variant"]
    )
    assert len(cbmbench.load_run("stored").cells) > 200
