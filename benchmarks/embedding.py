"""Embedding AG News with mpnet, against `SentenceTransformer.encode` with its defaults."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from benchmarks.common import Figure, cold_context, sample, timed
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.runtime import choose_precision, torch_dtype
from cbmbench.runner.settings import DEFAULT_EMBEDDER

TEXTS = 400
MATRIX_SIDE = 2048


def operations_a_second(precision: str) -> float:
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE).to(torch_dtype(precision))
    return 2 * MATRIX_SIDE**3 / min(timed(torch.mm, matrix, matrix)[1] for _ in range(10))


def measure(data_dir: Path) -> Iterator[Figure]:
    drawn = sample(data_dir, TEXTS)
    shots, texts = list(drawn.task.texts), [row.text for row in drawn.evaluation]

    def predicted(shot_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return LogisticRegression().fit(shot_vectors, drawn.task.labels).predict(vectors)

    peer = SentenceTransformer(DEFAULT_EMBEDDER, revision=find_checkpoint(DEFAULT_EMBEDDER).revision, device="cpu")
    their_shots = peer.encode(shots)
    theirs, their_seconds = timed(peer.encode, texts)
    weights = sum(
        layer.weight.numel() for layer in peer[0].auto_model.encoder.modules() if type(layer) is torch.nn.Linear
    )
    operations = 2 * weights * sum(map(len, peer.tokenizer(texts)["input_ids"]))

    for precision in dict.fromkeys((choose_precision("auto", "cpu"), "fp32")):
        with cold_context(precision=precision) as context:
            our_shots = context.embedder.encode(shots)
            ours, seconds = timed(context.embedder.encode, texts)
        rates = f"{TEXTS / seconds:.1f} against {TEXTS / their_seconds:.1f} texts a second, {TEXTS} texts"
        target = 2.5 if precision == "bf16" else 1
        yield Figure(f"Embedding in {precision}, times as fast", their_seconds / seconds, rates, at_least=target)
        if precision == "bf16":
            limit = operations_a_second(precision)
            yield Figure(
                "… share of the matrix-multiply limit", operations / seconds / limit, f"{limit / 1e9:.0f} GFLOP/s"
            )
            same = np.mean(predicted(our_shots, ours) == predicted(their_shots, theirs))
            yield Figure("… share of predictions unchanged", same, "logistic regression on 40 shots", at_least=0.99)
