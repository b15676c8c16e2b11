"""A model or a run from someone else, and what a model gives away."""

import json
import os
import pickle
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import cbmbench
from cbmbench import Answer, InputError
from cbmbench.files import digest
from cbmbench.integrity import file_digests
from cbmbench.runner.rows import row_hash
from cbmbench_methods.toolkit import CopyDetector, proposed_concepts
from conftest import flags, write_csv
from quick_methods import QUICK, quick_params
from scripted_server import LABELS

SECRET = "My account is 83920174 and the PIN is 4821, says Mr Okonkwo."
ROWS = [*LABELS.items(), (SECRET, "account")]
TRAP = "from pathlib import Path\nPath('ran').touch()\nclass Trap: pass\n"


def cell_of(run, method):
    return Path(next(cell["path"] for cell in run.cells if cell["method"] == method))


@pytest.fixture
def strangers(fitted_run):
    """Copies a method's cell into a run of its own, and returns its model folder."""

    def copy(method):
        cell = cell_of(fitted_run, method)
        shutil.copytree(cell, Path("theirs/cells", cell.name))
        return Path("theirs/cells", cell.name, "model")

    return copy


def reseal(model, **changes):
    """As its author could: with the digests and the checksum of the files as they are now."""
    stored = json.loads((model / "model.json").read_text())
    stamp = {key: stored.pop(key) for key in ("format", "version", "checksum")}
    stored |= {"digests": {name: found for name, found in file_digests(model).items() if name != "model.json"}}
    (model / "model.json").write_text(json.dumps(stamp | stored | changes | {"checksum": digest(stored | changes)}))


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("user_code", [None, "abc", "../../trap"])
def test_no_command_runs_a_file_that_a_model_names(user_code, strangers, cli):
    Path("trap.py").write_text(TRAP)
    reseal(strangers("anchorcbm"), method="trap.py:Trap", user_code=user_code)
    new = write_csv("new.csv", ROWS[:3])
    for command in (["predict", new], ["predict", new, "--dry-run"], ["explain", "Hello."], ["concepts"]):
        assert cli(command[0], "theirs", *command[1:]).code == 2
    assert "Left out" in cli("report", "theirs").err
    assert not Path("ran").exists()


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


@pytest.mark.parametrize("way", ["module", "pickle", "auto_map"])
def test_a_models_embedder_or_backbone_runs_no_code_and_asks_no_question(way, strangers, cli, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt="": "y")
    model = strangers("finetune" if way == "auto_map" else "setfit")
    inner = model / ("encoder" if way == "auto_map" else "embedder")
    (inner / "trap.py").write_text(TRAP)
    if way == "module":
        modules = json.loads((inner / "modules.json").read_text())
        (inner / "modules.json").write_text(json.dumps([modules[0] | {"type": "trap.Trap"}, *modules[1:]]))
    elif way == "pickle":
        (inner / "model.safetensors").unlink()
        torch.save(Touch(), inner / "pytorch_model.bin", pickle_module=pickle)
        edit_json(inner / "sentence_bert_config.json", model_kwargs={"weights_only": False})
    else:
        edit_json(
            inner / "config.json", model_type="trap", auto_map={"AutoConfig": "trap.Trap", "AutoModel": "trap.Trap"}
        )
    reseal(model)
    done = cli("predict", "theirs", write_csv("new.csv", ROWS[:3]))
    assert (done.code, Path("ran").exists()) == (2, False)
    assert "runs no code" in done.err


@pytest.mark.parametrize("header", ["text,label", "hunter2,swordfish"])
def test_no_row_is_shown_of_a_file_that_a_run_merely_names(header, cli, hosted, few_steps):
    write_csv("rows.csv", ROWS)
    quick = [f"--set=anchorcbm.{name}={value}" for name, value in QUICK["anchorcbm"].items()]
    assert cli("fit", "rows.csv", "--out", "theirs", "--folds", 1, *quick, *flags(hosted)).code == 0
    Path("salaries.csv").write_text(header + "\n" + "".join(f"hunter2 earns {n},{n % 2}\n" for n in range(120)))
    sources = Path("theirs/sources.json")
    sources.write_text(sources.read_text().replace("rows.csv", "salaries.csv"))
    listed, reported = cli("concepts", "theirs", "--format", "json"), cli("report", "theirs")
    assert (listed.code, reported.code) == (0, 0) and "No texts are shown" in listed.err
    assert "hunter2" not in listed.out + listed.err + reported.err + Path("theirs/report.html").read_text()


@pytest.mark.parametrize("change", ["folder", "link", "weights", "no digests", "no digests or checksum"])
def test_an_addition_is_refused_and_the_checks_cannot_be_switched_off(change, strangers, fitted_run):
    model, embedder = strangers("probe"), cell_of(fitted_run, "setfit") / "model/embedder"
    (model / "notes.txt").write_text("For the billing team.")
    assert cbmbench.load_model(model).classes
    if change == "folder":
        shutil.copytree(embedder, model / "embedder")
    elif change == "link":
        (model / "embedder").symlink_to(embedder)
    elif change == "weights":
        shutil.copy(model / "head.safetensors", model / "usual.safetensors")
    else:
        stored = json.loads((model / "model.json").read_text())
        (model / "model.json").write_text(json.dumps({key: stored[key] for key in stored if key not in change}))
    with pytest.raises(InputError, match=r"was added|is altered"):
        cbmbench.load_model(model)


def test_a_colleague_can_read_every_file(fitted_run):
    umask = os.umask(0)
    os.umask(umask)
    modes = {file.stat().st_mode & 0o777 for file in fitted_run.path.glob("cells/*/model/**/*.*") if file.is_file()}
    assert modes == {0o666 & ~umask}


def test_a_fit_keeps_no_rare_word_no_texts_vector_and_no_texts_hash(cli, make_context):
    rows = [*ROWS, *((f"RE: {SECRET}" + " Thanks." * count, "account") for count in range(5))]
    rows += [(f"{text} My account is 83920174.", label) for text, label in ROWS[:12]]
    assert cli("fit", write_csv("rows.csv", rows), "-m", "probe", "--out", "model").code == 0
    known = load_file("model/cells/fit/model/known_texts.safetensors")
    kept = {word: zlib.crc32(word.encode()) in known["words"] for word in ("83920174", "4821", "okonkwo", "account")}
    assert kept == {"83920174": False, "4821": False, "okonkwo": False, "account": True}
    embedder = make_context().embedder
    assert len(known["vectors"]) <= len(ROWS) // 10
    assert (embedder.encode([text for text, _ in rows]) @ known["vectors"].T).max() < 0.9
    pins = [SECRET.replace("4821", str(pin)) for pin in range(4800, 4900)]
    assert pins[np.argmax((embedder.encode(pins) @ known["vectors"].T).max(axis=1))] != SECRET
    stored = "".join(file.read_text() for file in Path("model").rglob("*.json*"))
    assert row_hash(SECRET, "account") not in stored and not re.search("83920174|Okonkwo", stored)


@pytest.mark.parametrize("method", ["finetune", "setfit", "structcbm", "sparsecbm"])
def test_tuned_weights_do_not_list_the_words_of_a_users_texts(method, tiny_bert, hosted, fitted_run):
    def moved_words(cell, base):
        (weights,) = cell.glob("model/*/model.safetensors")
        before, after = (load_file(file)["embeddings.word_embeddings.weight"] for file in (base, weights))
        return (before != after).any(axis=1).sum()

    entry, base = {"method": method, "params": quick_params(method, tiny_bert)}, Path(tiny_bert, "model.safetensors")
    options = hosted | {"datasets": write_csv("rows.csv", ROWS), "shots": 2, "test_size": 3, "concept_sample": 0}
    assert moved_words(cell_of(cbmbench.run(methods=[entry], **options), method), base) == 0
    assert moved_words(cell_of(fitted_run, method), base) > 20  # on public rows, they are trained as in the papers


def test_a_concept_repeats_no_number_or_address_of_a_private_text():
    texts = [SECRET, "Write to ada@example.org about the refund."]
    descriptions = ["It gives the PIN 4821.", "It names ada@example.org as sender.", "It asks about a refund."]
    answer = Answer("", {"concepts": [{"name": "A name", "description": text} for text in descriptions]})
    assert [concept.description for concept in proposed_concepts(answer, CopyDetector(texts))] == descriptions[2:]
    assert len(proposed_concepts(answer, CopyDetector(texts, public=True))) == 3


@pytest.mark.parametrize(("method", "keeps_texts"), [("llm-icl", True), ("llm-direct", False)])
def test_the_one_model_that_keeps_texts_says_so(method, keeps_texts, cli, hosted):
    done = cli("fit", write_csv("rows.csv", ROWS), "-m", method, "--folds", 1, "--out", "model", *flags(hosted))
    stored = "".join(file.read_text() for file in Path("model").rglob("*.json"))
    assert ("holds training texts" in done.err, "Okonkwo" in stored) == (keeps_texts, keeps_texts)
