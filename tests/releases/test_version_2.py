"""What release 0.2.0 stored opens whole, predicts the same, and is not bought again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cbmbench
from conftest import ROOT


@pytest.fixture(autouse=True)
def stored(isolated):
    shutil.unpack_archive(ROOT / "tests" / "releases" / "0.2.0.zip", ".")
    return json.loads(Path("expected.json").read_text())


def test_runs_and_fits_open_whole(stored, cli):
    for now, then in zip(cbmbench.load_run("run").cells, stored["cells"], strict=True):
        assert {name: now[name] for name in then} == then
    for command in (["table", "seeds-run"], ["cost", "run"], ["report", "model"], ["concepts", "model"]):
        result = cli(*command)
        assert (result.code, "Warning" in result.err) == (0, False), result.err


def test_models_predict_the_same_and_are_as_unsure(stored):
    for place, scores in stored["scores"].items():
        predicted = cbmbench.load_model(*place.split(), cache_dir="empty").predict(stored["texts"])
        np.testing.assert_allclose(predicted.scores, scores, atol=1e-4, err_msg=place)
    model, fit = cbmbench.load_model("model", cache_dir="empty"), stored["fit"]
    np.testing.assert_allclose(model.predict_proba(fit["texts"]), fit["proba"], atol=1e-3)
    assert model.unsure(fit["texts"]).tolist() == fit["unsure"]


@pytest.mark.parametrize("replay", [False, True])
def test_the_same_command_buys_nothing_and_keeps_its_folders(replay, stored, cli):
    options = stored["options"] | {"max_calls": 0, "concept_sample": 0}
    if replay:
        assert cli("cache", "import", "run", "--cache-dir", "new").code == 0
        options |= {"cache_dir": "new", "replay": True}
    methods = [entry for entry in stored["methods"] if entry["method"] != "anchorcbm"]  # which asks new questions
    cells = cbmbench.run(methods=methods, out="again", **options).cells
    assert {Path(cell["path"]).name for cell in cells} == {folder.name for folder in Path("run/cells").glob("[!a]*")}
    assert [cell["status"] for cell in cells] == ["ok"] * len(cells)
    assert sum(cell["cached_calls"] for cell in cells) == sum(cell["calls"] for cell in cells) > 0
