"""What release 0.1.0 stored opens whole, predicts the same, and is not bought again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cbmbench
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.model_files import ModelInfo
from conftest import ROOT, predictions_of

UNJUDGED = {"concept_sample": 0}


@pytest.fixture(autouse=True)
def stored(isolated):
    shutil.unpack_archive(ROOT / "tests" / "releases" / "0.1.0.zip", ".")
    return json.loads(Path("expected.json").read_text())


def model_of(name):
    return next(Path("run/cells").glob(f"{name}-*/model"))


def test_a_run_opens_whole(stored, cli):
    for now, then in zip(cbmbench.load_run("run").cells, stored["cells"], strict=True):
        assert {name: now[name] for name in then} == then
    for command in (["table", "run"], ["leaderboard", "run"], ["cost", "run"], ["report", "copies-run"]):
        result = cli(*command)
        assert result.code == 0, result.err
        assert "Warning" not in result.err, result.err


def test_models_predict_the_same(stored):
    for place, scores in stored["scores"].items():
        predicted = cbmbench.load_model(*place.split(), cache_dir="empty").predict(stored["texts"])
        np.testing.assert_allclose(predicted.scores, scores, atol=1e-4, err_msg=place)


def test_a_model_keeps_the_annotator_that_was_the_default_when_it_was_fitted():
    settings = {"llm": "local:some/llm", "annotator": None}
    models = {"annotator": {"provider": "local", "model": "google/flan-t5-base"}}
    info = ModelInfo(method="tbm", params={}, classes=("a", "b"), seed=0, settings=settings, models=models)
    assert make_settings(None, info.options).model_for("annotator") == "local:google/flan-t5-base"


def test_the_same_command_buys_nothing_and_keeps_its_folders(stored):
    def labels(cells):
        return {c["path"]: [(line["index"], line["predicted"]) for line in predictions_of(c)] for c in cells}

    asks_anew = ("anchorcbm", "structcbm")
    methods = [entry for entry in stored["methods"] if entry["method"] not in asks_anew]
    before = labels(cell for cell in stored["cells"] if cell["method"] not in asks_anew)
    calls = len(Path("run/ledger.jsonl").read_text().splitlines())
    cells = cbmbench.run(methods=methods, out="run", max_calls=0, **stored["options"]).cells
    assert labels(cells) == before
    assert len(Path("run/ledger.jsonl").read_text().splitlines()) == calls


def without_tuning(stored):
    (entry,) = (entry for entry in stored["methods"] if entry["method"] == "structcbm")
    return entry | {"params": entry["params"] | {"refine": False}}


def test_structcbm_finds_all_its_proposals_and_their_annotations(stored):
    (cell,) = cbmbench.run(methods=[without_tuning(stored)], max_calls=0, **stored["options"] | UNJUDGED).cells
    assert cell["calls"] == cell["cached_calls"] > 0


def test_structcbm_refits_on_its_stored_concepts_without_a_call(stored):
    library = model_of("structcbm") / "library.json"
    entry = {"method": "structcbm", "params": {"library": library, "refine": False}}
    (cell,) = cbmbench.run(methods=[entry], out="run", max_calls=0, **stored["options"]).cells
    assert cbmbench.load_model(cell["path"]).concepts == cbmbench.load_model(library.parent).concepts


def test_anchorcbm_refits_on_its_stored_concepts(stored, hosted):
    library = model_of("anchorcbm") / "library.json"
    entry = {"method": "anchorcbm", "params": {"library": library, "epochs": 1}}
    (cell,) = cbmbench.run(methods=[entry], **stored["options"] | hosted | UNJUDGED).cells
    assert cbmbench.load_model(cell["path"]).concepts == cbmbench.load_model(library.parent).concepts


def test_an_export_replays(stored, cli):
    assert cli("cache", "import", "run", "--cache-dir", "new").code == 0
    options = stored["options"] | UNJUDGED | {"cache_dir": "new", "replay": True}
    options["methods"] = [*stored["methods"][:2], without_tuning(stored)]
    assert [cell["status"] for cell in cbmbench.run(**options).cells] == ["ok"] * 3


def test_rows_that_are_now_split_otherwise_can_be_taken_again(stored):
    options = stored["options"] | {"datasets": "copies.jsonl", "rows_from": "copies-run", "max_calls": 0}
    (cell,) = cbmbench.run(methods="llm-icl", **options).cells
    assert cell["accuracy"] == cbmbench.load_run("copies-run").cells[0]["accuracy"]


def test_an_edited_file_replaces_its_cell_and_another_file_does_not(stored):
    lines = Path("tickets.jsonl").read_text().splitlines(keepends=True)
    Path("feb").mkdir()
    for file, kept, count in (("feb/tickets.jsonl", lines[2:], 7), ("tickets.jsonl", lines[1:], 7)):
        Path(file).write_text("".join(kept))
        cbmbench.run(methods=stored["methods"][:1], out="run", **stored["options"] | {"datasets": file})
        assert len(cbmbench.load_run("run").cells) == count


@pytest.mark.parametrize("name", ["probe", "llm-icl", "structcbm", "c3m", "sparsecbm"])
def test_a_model_with_any_file_missing_or_cut_is_refused_by_name(name):
    for file in filter(Path.is_file, sorted(model_of(name).rglob("*"))):
        content = file.read_bytes()
        for damage in (file.unlink, lambda file=file, content=content: file.write_bytes(content[: len(content) // 2])):
            # Nothing reads these any more, or they hold no setting.
            if damage == file.unlink and (file.name == "weights.sha256" or "Normalize" in file.parent.name):
                continue
            damage()
            with pytest.raises(cbmbench.InputError, match=file.name):
                cbmbench.load_model(model_of(name))
            file.write_bytes(content)


def test_altered_weights_are_refused():
    weights = model_of("c3m") / "encoder" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"abcd")
    with pytest.raises(cbmbench.InputError, match=r"model\.safetensors"):
        cbmbench.load_model(model_of("c3m"))


def test_predict_never_overwrites_the_training_file(cli):
    shutil.copytree(model_of("probe"), "moved")
    command = ["copies.jsonl", "--out", "tickets.jsonl"]
    assert "fitted on" in cli("predict", model_of("probe"), *command, "--overwrite").err
    assert "someone's work" in cli("predict", "moved", *command).err


def test_an_emptied_cache_is_noticed(stored):
    Path("cache/answers/cache.db").write_bytes(b"")
    with pytest.raises(cbmbench.errors.RunStoppedError, match="was emptied"):
        cbmbench.run(methods="llm-icl", **stored["options"])


def test_answers_that_were_misread_are_read_anew_without_a_call(stored):
    assert cbmbench.load_run("thinker-run").cells[1]["accuracy"] == 0
    thinker = {"llm": "compatible:thinker", "annotator": "compatible:plain", "concept_sample": 0, "max_calls": 0}
    (direct,) = cbmbench.run(methods="llm-direct", **stored["options"] | thinker).cells
    assert direct["accuracy"] == 1


def test_a_new_seed_joins_the_row_of_the_stored_one(stored, cli):
    probe = stored["methods"][0] | {"params": {"c": 1.0}}  # which was the default
    cbmbench.run(methods=[probe], out="run", seeds=1, **stored["options"])
    assert "probe,3,test,9,2," in cli("table", "run", "--format", "csv").out
    assert "ran on different versions" in cli("table", "run").out


def test_a_model_without_digests_is_refused_with_an_added_embedder():
    shutil.copytree(model_of("probe"), "moved")
    shutil.copytree(Path(model_of("anchorcbm"), "embedder"), "moved/embedder")
    with pytest.raises(cbmbench.InputError, match="was added"):
        cbmbench.load_model("moved")
