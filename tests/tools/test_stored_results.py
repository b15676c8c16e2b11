import json
import re
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import cbmbench
from cbmbench.cache.exports import export_of, import_answers
from cbmbench.cache.store import Store
from cbmbench.papers.plan import slot_settings
from cbmbench.results.bundles import SHIPPED_FILE, unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.workspace.roles import LLM_ROLES, Models
from conftest import ROOT, predictions_of, text_of
from tools.results_page.stored import StoredTable
from tools.shrink_results import SHIPPED_RUNS, drop_from_predictions

RESULTS = ROOT / "results"
RUNS = sorted(bundle.parent for bundle in RESULTS.rglob("run.zip"))
SHARDS = sorted(folder.parent for folder in RESULTS.glob("regression/*/cells"))

# Common phrases that the LLM wrote without seeing them: what it copies from a prompt is stored as offsets.
STOCK_PHRASES = (
    "right to a trial by jury in any",
    "party agrees to submit to the exclusive jurisdiction of",
    "in the late 19th and early 20th centuries",
    "an increased risk of heart attack and stroke",
    "is the first of its kind in the",
    "the presence of hepatitis B virus DNA in",
)


def exports():
    return [*RESULTS.glob("*/answers.jsonl*"), *filter(Path.is_file, (export_of(unpacked(run)) for run in RUNS))]


def runs_of_eight(text):
    words = re.findall(r"\w+", text.casefold())
    return {" ".join(words[at : at + 8]) for at in range(len(words) - 7)}


def strings_in(value):
    if isinstance(value, dict | list):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in strings_in(part)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_opens_and_matches_its_predictions(run, cli):
    stored = cbmbench.load_run(run)
    for cell in stored.cells:
        rows = predictions_of({"path": unpacked(run) / "cells" / Path(cell["path"]).name})
        assert cell["accuracy"] == sum(row["gold"] == row["predicted"] for row in rows) / cell["n_test"]
    assert cli("cost", run).code == 0


@pytest.mark.slow
def test_stored_answers_import_and_few_are_stored_twice(cli):
    """Each bundle replays by itself, so two runs that ask the same question both keep its answer."""
    imported = cli("cache", "import", *exports())
    counts = re.findall(r"(\d+) new answers (\d+) already there", imported.out.replace(",", ""))
    assert (imported.code, len(counts)) == (0, len(exports()))
    assert all(int(old) < int(new) / 4 for new, old in counts)


def test_a_replay_takes_each_papers_cell_in_its_own_precision(tmp_path):
    precisions = set()
    with closing(Store(tmp_path)) as store:
        import_answers(export_of(unpacked(RESULTS / "papers")), store.answers)
        for table in (StoredTable(RESULTS, page.stem) for page in RESULTS.glob("papers/*.md")):
            for entry in table.measured:
                settings = slot_settings(entry.slot).model_copy(update={"replay": True})
                assert settings.precision != "auto"  # which would follow the machine, and the order of the export
                models = Models(settings, store.answers)
                for cell in entry.cells:
                    used = {role: model for role, model in cell.result.models.items() if role in (*LLM_ROLES, "torch")}
                    assert {role: models.identity(role) for role in used} == used
                    precisions |= {model.precision for model in used.values()}
    assert precisions == {"int8", "bf16", "fp32"}


def test_the_stored_runs_stay_small():
    files = [file for file in RESULTS.rglob("*") if file.is_file()]
    kept = [file for file in files if "model" not in file.parts[len(RESULTS.parts) :] or file.name == "library.json"]
    assert sum(file.stat().st_size for file in kept) < 40e6 and len(kept) < 400


def test_dropping_activations_leaves_the_rest_of_a_cell(tmp_path):
    entries = StoredTable(RESULTS, "structcbm-2").measured
    stored = next(entry.cells[0] for entry in entries if entry.slot.to_run.method == "structcbm")
    drop_from_predictions(copy := shutil.copytree(stored.folder, tmp_path / "cell"), "activations")
    assert stored.predictions()[0].activations
    assert StoredCell.read(copy).predictions() == [replace(row, activations=None) for row in stored.predictions()]


def test_the_package_ships_the_stored_cells_and_their_predictions():
    def labels(cells):
        return {c.folder.name: (c.result.metrics, [row.predicted for row in c.predictions()]) for c in cells}

    assert labels(read_cells(Path("stored"))) == labels(c for run in SHIPPED_RUNS for c in read_cells(RESULTS / run))
    assert SHIPPED_FILE.stat().st_size < 10e6


def test_no_cell_is_stored_twice():
    files = (file for run in RUNS for file in unpacked(run).glob("cells/*/predictions.jsonl*"))
    cells = [(file.parent.name, text_of(file)) for file in files if not file.parent.name.startswith("majority")]
    assert len(set(cells)) == len(cells) > 300


@pytest.mark.slow
def test_stored_runs_quote_no_data_row(shared_data):
    files = [file for run in RUNS + SHARDS for file in unpacked(run).rglob("*.json*") if "embedder" not in file.parts]
    files += exports()
    documents = [
        json.loads(part)
        for file in files
        for part in (text_of(file).splitlines() if ".jsonl" in file.suffixes else [text_of(file)])
    ]
    stored = set().union(*map(runs_of_eight, set(strings_in(documents))))
    stored -= set().union(*map(runs_of_eight, STOCK_PHRASES))
    assert stored
    for split in shared_data.glob("*/*.jsonl"):
        for line in split.read_text().rstrip("\n").split("\n"):
            assert not stored & runs_of_eight(json.loads(line)["text"]), split
