import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cbmbench.metrics.scores import two_sided_f1
from cbmbench.metrics.statistics import Gap, gap_over_seeds
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import StoredCell, read_cells
from conftest import ROOT
from tools.results_page import gaps
from tools.results_page.against_structcbm import needs_table, on_the_same_rows, shared_cells
from tools.results_page.claims import CLAIMS
from tools.results_page.few_shot import OURS, SETFIT, WITH_UNLABELLED
from tools.results_page.stored import StoredTable
from tools.results_page.verdicts import FAILS, HOLDS, NO_VERDICT, UNCLEAR, Comparison, mean_comparison, verdict
from tools.results_page.writing import pages

RESULTS = ROOT / "results"
ALL_CLAIMS = [claim for claims in CLAIMS.values() for claim in claims]


def test_the_pages_are_those_that_the_stored_runs_give():
    assert [file for file, text in pages().items() if file.read_text() != text] == []


def test_the_front_page_is_short():
    words = [word for word in (RESULTS / "README.md").read_text().split() if word != "|"]
    assert len(words) <= 2000


@pytest.mark.parametrize(
    ("by_dataset", "floor", "expected"),
    [
        ([[Gap(3, 1.5)]], 0, f"{HOLDS} on a"),
        ([[Gap(3, 1.5)], [Gap(30, 1)]], 0, f"{UNCLEAR} on a, b"),  # two comparisons widen 1.96 errors to 2.24
        ([[Gap(30, 1)], [Gap(-3, 1)]], 0, f"{FAILS} on b"),
        ([[Gap(30, 1), Gap(-3, 1)]], 0, f"{UNCLEAR} on a"),
        ([[Gap(-1, 0.2)]], -2, f"{HOLDS} on a"),
        ([[Gap(-1, 0.2)]], 0, f"{FAILS} on a"),
        ([[Gap(0)]], 0, f"{FAILS} on a"),
        ([[Gap(30, 1)], []], 0, f"{HOLDS} on a"),
        ([[], []], 0, NO_VERDICT),
    ],
)
def test_verdicts(by_dataset, floor, expected):
    comparisons = [
        Comparison(name, "", listed, 3 * bool(listed)) for name, listed in zip("ab", by_dataset, strict=False)
    ]
    assert verdict(comparisons, floor) == expected


def test_one_seed_neither_proves_nor_refutes_a_claim():
    one, three = Comparison("a", "C3M", [Gap(-30, 1)], 1), Comparison("b", "C3M", [Gap(30, 1)], 3)
    assert verdict([one]) == verdict([one, three._replace(dataset="a", rival="TBM")]) == NO_VERDICT
    assert verdict([one, three]) == f"{HOLDS} on b"


def test_a_claim_on_average_is_judged_on_the_mean_over_data_sets():
    mean = mean_comparison([Comparison("a", "", [Gap(10, 3)], 3), Comparison("b", "", [Gap(2, 4)], 3)])
    assert (mean.gaps, verdict([mean])) == ([Gap(6, 2.5)], f"{HOLDS} on the mean of a and b")


def test_a_comparison_takes_only_the_seeds_that_both_sides_have():
    claim, table = ALL_CLAIMS[0], StoredTable(RESULTS, "structcbm-2")
    ours, rival = (table.cells_of(table.slot("sst2", name)) for name in ("StructCBM", "C3M"))
    table.cells_of = lambda slot: ours if slot.to_run.method == "structcbm" else rival[:1]
    found = replace(claim, datasets=["sst2"], rivals=[("C3M",)]).comparisons(table)[0]
    lead = ours[0].result.metrics.accuracy - rival[0].result.metrics.accuracy
    assert (len(ours), found.seeds, found.gaps[0].value) == (3, 1, pytest.approx(100 * lead))


def detecting(seed, labelled, detected, descriptions):
    codes = ["".join(map(str, column)) for column in (2 * labelled + detected).T]
    concepts = [SimpleNamespace(description=description) for description in descriptions]
    return SimpleNamespace(result=SimpleNamespace(seed=seed, concepts=concepts, bank_outcomes=codes))


def test_choosing_the_easy_concepts_is_no_better_detection():
    labelled = np.random.default_rng(0).random((100, 2)) < 0.4
    detected = np.c_[labelled[:, 0], ~labelled[:, 1]]
    chooser, whole = [detecting(0, labelled[:, :1], detected[:, :1], "a")], [detecting(0, labelled, detected, "ab")]
    assert gaps.detection(chooser, whole).value == pytest.approx(0)
    assert gaps.detection_of_the_chosen(chooser, whole).value == pytest.approx(
        100 - 100 * two_sided_f1(labelled, detected)
    )


def test_random_draws_count_as_their_mean_and_not_as_more_texts():
    labelled = np.random.default_rng(0).random((100, 2)) < 0.4
    perfect, wrong = (detecting(0, labelled, detected, "ab") for detected in (labelled, labelled[::-1]))
    once = gaps.detection([perfect], [wrong])
    assert gaps.detection([perfect], [wrong, perfect]).value == pytest.approx(once.value / 2)
    assert gaps.detection([perfect], [wrong] * 10).error == pytest.approx(once.error)


def test_the_interval_of_detection_is_as_wide_as_its_spread_over_texts():
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        labelled = random.random((150, 4)) < 0.3
        sides = [[detecting(0, labelled, labelled ^ (random.random((150, 4)) < wrong), "abcd")] for wrong in (0.1, 0.2)]
        found.append(gaps.detection(*sides))
    assert np.mean([gap.error for gap in found]) == pytest.approx(np.std([gap.value for gap in found]), rel=0.2)


def test_counts_have_an_interval_over_seeds():
    assert gap_over_seeds([-2, 1, 4]).half_width() == pytest.approx(4.303 * 3 / 3**0.5, rel=1e-3)


def test_interventions_count_only_on_peoples_labels():
    table = StoredTable(RESULTS, "ctcbm-8")
    by_judge = table.cells_of(table.slot("agnews", "CT-CBM"))
    assert by_judge and gaps.interventions(by_judge, by_judge) is None
    by_people = [
        cell
        for cell in map(StoredCell.read, unpacked(RESULTS / "truth").glob("cells/ctcbm-cebab*"))
        if not cell.result.control
    ]
    curves = np.mean([cell.result.metrics.accuracy_by_interventions for cell in by_people], axis=0)
    assert gaps.interventions(by_people, by_people).value == pytest.approx(100 * (curves[-1] - curves[0]))


def test_a_cell_of_another_size_does_not_stand_in(tmp_path):
    shutil.copytree(RESULTS / "papers", tmp_path / "papers", ignore=shutil.ignore_patterns("model", "answers.*"))
    whole = StoredTable(tmp_path, "structcbm-2")
    for cell in whole.cells_of(whole.slot("sst2", "StructCBM")):
        shutil.rmtree(cell.folder)
    table = StoredTable(tmp_path, "structcbm-2")
    assert table.finished and table.cells_of(table.slot("sst2", "StructCBM")) == []


def test_a_missing_seed_makes_a_cell_missing(tmp_path):
    shutil.copytree(RESULTS / "papers", tmp_path / "papers", ignore=shutil.ignore_patterns("model", "answers.*"))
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
