"""`predict` and `explain` through the command, against importing torch and a bare ONNX Runtime script in fp32."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.common import SMALL_EMBEDDER, WORK, Figure, timed
from benchmarks.embedding import Vectors
from benchmarks.startup import seconds
from cbmbench.data.dataset import Row, find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import stratified
from cbmbench.files import write_text
from cbmbench.formats import as_csv
from cbmbench.models.checkpoints import find_checkpoint

TRAINING_ROWS, TEXTS, SCORED = 300, 10_000, 1000
DATASETS = {"short": "hwu-scenarios", "long": "agnews"}
METHODS = ("anchorcbm", "probe")
PEER = """
import csv, os, sys, numpy as np, onnxruntime, tokenizers
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = len(os.sched_getaffinity(0))  # by default it counts cores that it may not use
session, tokenizer = onnxruntime.InferenceSession(sys.argv[1], options), tokenizers.Tokenizer.from_file(sys.argv[2])
tokenizer.enable_truncation(256); tokenizer.enable_padding()
texts = sorted((row["text"] for row in csv.DictReader(open(sys.argv[3], encoding="utf-8"))), key=len)
for start in range(0, len(texts), 32):
    batch = tokenizer.encode_batch(texts[start : start + 32])
    session.run(None, {"ids": np.array([e.ids for e in batch]), "mask": np.array([e.attention_mask for e in batch])})
"""


def peer_files() -> list[Path]:
    if not (graph := WORK / "minilm.onnx").exists():
        graph.parent.mkdir(parents=True, exist_ok=True)
        inputs = torch.ones(2, 9, dtype=torch.long), torch.ones(2, 9, dtype=torch.long).tril(7)
        axes = {name: {0: "texts", 1: "tokens"} for name in ("ids", "mask")}
        torch.onnx.export(
            Vectors(SMALL_EMBEDDER).eval(), inputs, str(graph), input_names=list(axes), dynamic_axes=axes, dynamo=False
        )
    return [graph, find_checkpoint(SMALL_EMBEDDER).folder / "tokenizer.json"]


def python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def written(file: Path, rows: list[Row]) -> Path:
    write_text(file, as_csv(["text", "label"], [[row.text, row.label] for row in rows]))
    return file


def predicted(model: Path, file: Path, *options: str) -> tuple[list[bool], float]:
    """Whether each row is right, and the seconds, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        lines, spent = timed(python, "-m", "cbmbench", "predict", model, file, "--cache-dir", cache, *options)
    return [row["predicted"] == row["label"] for row in csv.DictReader(lines.splitlines())], spent


def fitted(method: str, data_dir: Path) -> Path:
    """On short texts. It is kept, since a fit takes minutes."""
    if not (model := WORK / f"fitted-{method}").exists():
        rows = stratified(load_dataset(find_config(DATASETS["short"]), data_dir).train, TRAINING_ROWS)
        python("-m", "cbmbench", "fit", written(WORK / "train.csv", rows), "-m", method, "--out", model)
    return model


def measure(data_dir: Path) -> Iterator[Figure]:
    peer, models = peer_files(), {method: fitted(method, data_dir) for method in METHODS}
    importing, model = seconds("-c", "import torch"), str(models[METHODS[0]])
    for command in (["predict", model, "--text"], ["explain", model]):
        ours = seconds("-m", "cbmbench", *command, "wake me up at {}")
        source = f"{ours:.2f} against {importing:.2f} s, AnchorCBM"
        yield Figure(f"`{command[0]}` of one text, times `import torch`", ours / importing, source, at_most=1.5)
    for length, name in DATASETS.items():
        dataset = load_dataset(find_config(name), data_dir)
        rows = enumerate(islice(cycle([*dataset.test, *dataset.train]), TEXTS))
        file = written(WORK / f"{length}.csv", [row._replace(text=f"{row.text} {at}") for at, row in rows])
        theirs = timed(python, "-c", PEER, *peer, file)[1]
        for method in METHODS:
            ours = predicted(models[method], file)[1]
            title = f"{TEXTS:,} {length} texts with `{method}`, times as fast as ONNX Runtime in fp32"
            yield Figure(title, theirs / ours, f"{ours:.1f} against {theirs:.1f} s, {name}", at_least=2)
    file = written(WORK / "test.csv", stratified(load_dataset(find_config(DATASETS["short"]), data_dir).test, SCORED))
    for method in METHODS:
        quick, exact = (
            fmean(predicted(models[method], file, *options)[0]) for options in ((), ("--precision", "fp32"))
        )
        source = f"{quick:.3f} against {exact:.3f}, {SCORED:,} test rows"
        yield Figure(f"Points of accuracy that `{method}` loses in int8", 100 * (exact - quick), source, at_most=0.3)
