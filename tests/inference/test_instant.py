import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cbmbench
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.onnx_graph import BertEmbedder
from conftest import SMALL_EMBEDDER, flags, write_csv
from scripted_server import LABELS

TEXTS = [
    *list(LABELS)[::3],
    "Mein Paket fehlt. " * 3,
    "The courier lost my parcel, but that is settled. " * 60 + "Fees?",
]
# Only these may be imported, beside the standard library and the export's own files.
BARE = """
import runpy, sys
class Bare:
    def find_spec(self, name, path=None, target=None):
        allowed = {"numpy", "onnxruntime", "tokenizers", "onnx_encoder", "clauses", *sys.stdlib_module_names}
        if name.partition(".")[0] not in allowed and not name.startswith("_"):
            raise ImportError(name)
sys.meta_path.insert(0, Bare())
sys.path.insert(0, "exported")
runpy.run_path("exported/classify.py", run_name="__main__")
"""


def python(*arguments, piped=""):
    done = subprocess.run([sys.executable, *arguments], input=piped, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def fit(cli):
    train = write_csv("train.csv", [row for at, row in enumerate(LABELS.items()) if at % 3])
    return lambda *options: cli("fit", train, "--out", "model", "--folds", 1, *options)


def test_int8_vectors_are_those_of_torch_whatever_else_is_embedded(make_context):
    quick, exact = make_context(int8_embedder=True), make_context()
    vectors = quick.embedder.encode(TEXTS)
    assert (vectors * exact.embedder.encode(TEXTS)).sum(axis=1).min() > 0.97
    assert quick.tracker.cut_texts == exact.tracker.cut_texts == {TEXTS[-1]}
    assert np.array_equal(make_context(int8_embedder=True, cache_dir="other").embedder.encode(TEXTS[:1]), vectors[:1])


def test_a_tuned_copy_keeps_its_prompt_and_another_pooling_stays_in_torch(make_context):
    model = find_checkpoint(SMALL_EMBEDDER).load_sentence_transformer("cpu")
    model.prompts["own"], model.default_prompt_name, model.max_seq_length = "query: ", "own", 20
    model.save("copy")
    assert BertEmbedder.of(find_checkpoint("copy")) == BertEmbedder(Path("copy"), 20, "query: ")
    pooling = Path("copy/1_Pooling/config.json")
    pooling.write_text(pooling.read_text().replace('"mean"', '"cls"'))
    assert make_context(int8_embedder=True, embedder="copy").models.identity("embedder").precision == "fp32"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["anchorcbm", "probe"])
def test_an_export_and_a_prediction_need_no_torch_and_agree(method, fit, cli, hosted):
    options = (
        ["--set", "anchorcbm.rounds=1", "--set", "anchorcbm.threshold=0.5", *flags(hosted)]
        if method == "anchorcbm"
        else []
    )
    assert fit("-m", method, *options).code == cli("export", "model", "--out", "exported").code == 0
    piped = "\n".join(TEXTS)
    ours = python("-X", "importtime", "-m", "cbmbench", "predict", "model", "--format", "jsonl", piped=piped)
    imported = {line.rpartition("|")[2].strip() for line in ours.stderr.splitlines()}
    assert imported & {"torch", "pandas", "sklearn", "onnxruntime"} == {"onnxruntime"}
    assert ("were cut" in ours.stderr) == (method == "probe")
    ours, theirs = (list(map(json.loads, done.stdout.splitlines())) for done in (ours, python("-c", BARE, piped=piped)))
    keys = ("predicted", "concepts", "evidence", "decided_by") if method == "anchorcbm" else ("predicted",)
    assert [[row[key] for key in keys] for row in theirs] == [[row[key] for key in keys] for row in ours]
    assert len(ours) == len(TEXTS) and len({row["predicted"] for row in ours}) == 3
    if method == "anchorcbm":
        assert {row["decided_by"] for row in ours} == {"concepts", "resemblance"}
        model = cbmbench.load_model("model")
        explained = {concept["name"]: concept["activation"] for concept in model.explain(TEXTS[0])["concepts"]}
        assert model.transform(TEXTS).iloc[0].to_dict() == pytest.approx(explained, abs=1e-5)
    assert "not an empty folder" in cli("export", "model", "--out", "exported").err


def test_texts_are_given_without_a_file(fit, cli):
    fit("-m", "probe")
    lines = cli("predict", "model", "--text", "Where is my parcel?", "--text", "=A refund, please.").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["text", "Where is my parcel?", "\"'=A refund"]
    assert "delivery" in lines[1] and "billing" in lines[2]
    assert "not both" in cli("predict", "model", "train.csv", "--text", "A").err
    assert "no text to label" in cli("predict", "model", "--text", " ").err


def test_only_a_model_that_was_scored_in_int8_is_exported(fit, cli):
    fit("-m", "probe", "--precision", "fp32")
    assert "scored in int8" in cli("export", "model", "--out", "exported").err
    fit("-m", "majority")
    assert "cannot be exported" in cli("export", "model", "--out", "exported").err
