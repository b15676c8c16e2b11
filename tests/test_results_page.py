import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cbmbench.metrics.statistics import Gap
from cbmbench.results import read_cells
from conftest import ROOT
from tools.results_page.against_structcbm import needs_table, on_the_same_rows, shared_cells
from tools.results_page.claims import CLAIMS
from tools.results_page.few_shot import OURS, SETFIT, WITH_UNLABELLED
from tools.results_page.stored import StoredTable
from tools.results_page.verdicts import FAILS, HOLDS, INCOMPLETE, UNCLEAR, verdict
from tools.results_page.writing import pages

RESULTS = ROOT / "results"
ALL_CLAIMS = [claim for claims in CLAIMS.values() for claim in claims]


def test_the_pages_are_those_that_the_stored_runs_give():
    assert [file for file, text in pages().items() if file.read_text() != text] == []


@pytest.mark.parametrize(
    ("gaps", "floor", "expected"),
    [
        ([[Gap(3, 1.5)]], 0, HOLDS),
        ([[Gap(3, 1.5)], [Gap(30, 1)]], 0, UNCLEAR),  # two comparisons widen 1.96 errors to 2.24
        ([[Gap(30, 1)], [Gap(-3, 1)]], 0, FAILS),
        ([[Gap(30, 1), Gap(-3, 1)]], 0, UNCLEAR),
        ([[Gap(-1, 0.2)]], -2, HOLDS),
        ([[Gap(-1, 0.2)]], 0, FAILS),
        ([[Gap(0)]], 0, FAILS),
        ([[Gap(1.5, slack=2)]], 0, UNCLEAR),
        ([[Gap(30, 1)], []], 0, INCOMPLETE),
        ([[Gap(-30, 1)], []], 0, FAILS),
    ],
)
def test_verdicts(gaps, floor, expected):
    assert verdict(gaps, floor) == expected


def test_a_claim_on_average_is_judged_on_the_mean_over_data_sets():
    (claim,) = (claim for claim in ALL_CLAIMS if claim.on_average)
    table, claim = StoredTable(RESULTS, claim.table), replace(claim, datasets=("agnews", "dbpedia"))
    apart = replace(claim, on_average=False).comparisons(table)
    means = np.mean([[gap.value for gap in gaps] for gaps in apart.values()], axis=0)
    assert [gap.value for gap in claim.comparisons(table)["mean"]] == pytest.approx(means)


def test_a_cell_of_another_size_does_not_stand_in(tmp_path):
    shutil.copytree(RESULTS / "papers", tmp_path / "papers", ignore=shutil.ignore_patterns("model", "answers.jsonl"))
    whole = StoredTable(tmp_path, "structcbm-2")
    for cell in whole.cells_of(whole.slot("sst2", "StructCBM")):
        shutil.rmtree(cell.folder)
    table = StoredTable(tmp_path, "structcbm-2")
    assert table.finished and table.cells_of(table.slot("sst2", "StructCBM")) == []


def test_a_missing_seed_makes_a_cell_missing(tmp_path):
    shutil.copytree(RESULTS / "papers", tmp_path / "papers", ignore=shutil.ignore_patterns("model", "answers.jsonl"))
    whole = StoredTable(tmp_path, "structcbm-8")
    slot = whole.slot("sst2", "Calls")
    assert [cell.result.seed for cell in whole.cells_of(slot)] == [0, 1, 2]
    shutil.rmtree(whole.cells_of(slot)[1].folder)
    assert StoredTable(tmp_path, "structcbm-8").cells_of(slot) == []


def test_anchorcbm_meets_its_rivals_on_the_same_seeds_rows_and_encoder():
    cells = [cell for run in ("test", "rivals", "setfit") for cell in read_cells(RESULTS / "few-shot" / run)]
    met = {}
    for cell in (cell for cell in cells if cell.result.variant in (OURS, WITH_UNLABELLED, SETFIT)):
        met.setdefault((cell.result.dataset, cell.result.seed), []).append(cell)
    assert len(met) == 27
    for first, *others in met.values():
        assert [cell.row_hashes() for cell in others] == [first.row_hashes()] * 2
        assert {cell.result.models["embedder"].model for cell in others} == {first.result.models["embedder"].model}
    sides = shared_cells(cells)
    assert sides.keys() - on_the_same_rows(sides).keys() == {"medabs"}


def test_needs_are_averaged_over_seeds_and_summed_over_data_sets():
    def group(*seeds):
        cells = []
        for calls, judgements in seeds:
            usage = [SimpleNamespace(model="llm", input_tokens=9 * calls, output_tokens=calls)]
            usage.append(SimpleNamespace(model="annotator", input_tokens=judgements, output_tokens=0))
            figures = {"calls": calls, "judgements": judgements}
            figures |= {"input_tokens": 9 * calls + judgements, "output_tokens": calls}
            result = SimpleNamespace(models={"llm": SimpleNamespace(name="llm")}, usage=usage)
            cells.append(SimpleNamespace(result=result, summary=figures.copy))
        return SimpleNamespace(cells=cells)

    sides = {"a": (group((4, 0), (4, 0)), group((10, 100), (30, 300))), "b": (group((6, 0)), group((80, 700)))}
    total = "| Sum | 10 / 100 = 0.100 | 10 / 1,000 = 0.010 | 100 / 1,000 = 0.100 | 100 / 1,900 = 0.053 |"
    assert needs_table(sides).splitlines()[-1] == total
