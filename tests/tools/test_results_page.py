import shutil

import pytest

from cbmbench.results.cells import read_cells
from conftest import ROOT
from tools.results_page.papers import cost_plot
from tools.results_page.stored import StoredTable
from tools.results_page.writing import pages

RESULTS = ROOT / "results"


def test_the_pages_are_those_that_the_stored_runs_give():
    assert [file for file, text in pages().items() if file.read_text() != text] == []


@pytest.mark.parametrize("table", ["structcbm-2", "ctcbm-2"])
def test_a_method_has_one_legend_entry_for_all_data_sets(table):
    svg = cost_plot(StoredTable(RESULTS, table)).decode()
    assert svg.count("CB-LLM") == svg.count("C3M") == 1 and svg.count("roberta-base") in (0, 2)


def test_the_front_page_is_short():
    words = [word for word in (RESULTS / "README.md").read_text().split() if word != "|"]
    assert len(words) <= 2000


def test_a_missing_seed_makes_a_figure_missing(tmp_path):
    def on_sst2():
        return [e for e in StoredTable(tmp_path, "structcbm-8").measured if e.slot.to_run.dataset == "sst2"]

    (tmp_path / "papers").mkdir()
    shutil.copy(RESULTS / "papers" / "run.zip", tmp_path / "papers")
    cells = on_sst2()[0].cells
    assert [cell.result.seed for cell in cells] == [0, 1, 2]
    shutil.rmtree(cells[1].folder)
    assert on_sst2() == []


def test_the_compared_methods_have_the_same_rows_encoder_and_llm():
    met = {}
    for cell in [*read_cells(RESULTS / "few-shot" / "shots"), *read_cells(RESULTS / "truth" / "own")]:
        met.setdefault((cell.result.dataset, cell.result.seed), []).append(cell)
    assert len(met) == 6
    for first, *others in met.values():
        assert [cell.row_hashes() for cell in others] == [first.row_hashes()] * len(others)
        for role in ("embedder", "llm", "judge"):
            assert len({cell.result.models[role].model for cell in others if role in cell.result.models}) == 1
