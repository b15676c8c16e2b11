"""Writes VERSION.zip: what a release stores. Run it with that release on PYTHONPATH, and give its version."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from transformers import BertConfig, BertModel, BertTokenizer

import cbmbench

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from quick_methods import quick_params  # noqa: E402
from scripted_server import LABELS, ScriptedServer, sensible_answer  # noqa: E402

METHODS = ["probe", "llm-icl", "structcbm", "anchorcbm", "c3m", "sparsecbm"]


def write_models():
    """Untrained, so that they are small. The second has the prompts that e5 models have."""
    words = sorted({word for text in LABELS for word in re.findall(r"\w+", text.lower())})
    vocabulary = {token: at for at, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(vocabulary), max_position_embeddings=64, **sizes)).save_pretrained("tiny")
    BertTokenizer(vocab=vocabulary, model_max_length=64).save_pretrained("tiny")
    SentenceTransformer("tiny", prompts={"query": "my account: "}).save("prompted", create_model_card=False)


def main():
    write_models()
    rows = list(LABELS.items())
    # The copies fell on both sides of the split.
    for name, chosen in (("tickets", rows), ("copies", rows[::3] * 2)):
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"text": t, "label": c}) + "\n" for t, c in chosen))
    with ScriptedServer() as server:
        options = {"datasets": "tickets.jsonl", "shots": 3, "test_size": 9, "embedder": "tiny", "precision": "fp32"}
        options |= {"llm": "compatible:plain", "judge": "compatible:plain", "base_url": server.url, "price": "1,2"}
        options |= {"cache_dir": "cache"}
        entries = [{"method": name, "label": name, "params": quick_params(name, "tiny")} for name in METHODS]
        cbmbench.run(methods=entries, out="run", **options)
        cbmbench.run(methods="probe", out="prompted-run", **options | {"embedder": "prompted"})
        cbmbench.run(methods="llm-icl", out="copies-run", **options | {"datasets": "copies.jsonl"})
        # Every label was unparsed, and every table of verdicts invalid.
        plain, server.answer = (
            server.answer,
            lambda prompt: f"<think>{{Hm}}, let me see.</think>\n{sensible_answer(prompt)}",
        )
        thinker = {"llm": "compatible:thinker", "annotator": "compatible:plain"}
        cbmbench.run(methods=["llm-direct", entries[3]], out="thinker-run", **options | thinker | {"concept_sample": 0})
        server.answer = plain
        if sys.argv[1] != "0.1.0":
            seeds = options | {"seeds": [0, 1], "controls": True, "datasets": ["tickets.jsonl", "demo"]}
            cbmbench.run(
                methods=[entries[0], {"method": "tbm", "params": {"rounds": 3}}, "llm-direct"], out="seeds-run", **seeds
            )
            given = [
                f"--{name.replace('_', '-')}={options[name]}"
                for name in ("llm", "judge", "base_url", "embedder", "precision", "cache_dir")
            ]
            subprocess.run(
                [sys.executable, "-m", "cbmbench", "fit", "tickets.jsonl", "--out", "model", *given], check=True
            )
        server.shutdown()
    subprocess.run([sys.executable, "-m", "cbmbench", "cache", "export", "run", "--cache-dir", "cache"], check=True)

    texts = [text for text, _ in rows[::9]]
    expected = {"options": options, "methods": entries, "texts": texts, "scores": {}}
    expected["cells"] = cbmbench.load_run("run").cells
    for run, name in [("prompted-run", "probe"), *(("run", name) for name in METHODS if name != "llm-icl")]:
        scores = cbmbench.load_model(run, name, cache_dir="other").predict(texts).scores
        expected["scores"][f"{run} {name}"] = scores.tolist()
    if sys.argv[1] != "0.1.0":
        model, new = cbmbench.load_model("model", cache_dir="other"), [*texts, "asdf qwer zxcv"]
        expected["fit"] = {
            "texts": new,
            "proba": model.predict_proba(new).tolist(),
            "unsure": model.unsure(new).tolist(),
        }
    Path("expected.json").write_text(json.dumps(expected))
    for unneeded in ("other", "cache/locks", "cache/artifacts"):
        shutil.rmtree(unneeded)
    shutil.make_archive(str(HERE / sys.argv[1]), "zip")


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    main()
