"""Embedding AG News with mpnet, against ONNX Runtime and OpenVINO in batches of the same size."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoTokenizer

from benchmarks.common import Figure, cold_context, in_own_process, in_turns, sample
from benchmarks.runtimes import RUNTIMES, Forward, exported
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.embedder import CPU_BATCH_TOKENS
from cbmbench.models.runtime import batches_by_length
from cbmbench.workspace.settings import DEFAULT_EMBEDDER

TEXTS = 400
TEXTS_A_TURN = 110


class Vectors(torch.nn.Module):
    def __init__(self, name: str = DEFAULT_EMBEDDER) -> None:
        super().__init__()
        self.model = find_checkpoint(name).load_sentence_transformer(device="cpu")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model({"input_ids": ids, "attention_mask": mask})["sentence_embedding"]


def measure(data_dir: Path) -> Iterator[Figure]:
    drawn, tokenizer = sample(data_dir, TEXTS), find_checkpoint(DEFAULT_EMBEDDER).load(AutoTokenizer)
    shots, texts = len(drawn.task.texts), [*drawn.task.texts, *(row.text for row in drawn.evaluation)]

    def encode(forward: Forward, some: list[str]) -> list[np.ndarray]:
        vectors: dict[int, np.ndarray] = {}
        for batch in batches_by_length(list(map(len, tokenizer(some)["input_ids"])), CPU_BATCH_TOKENS):
            inputs = tokenizer([some[at] for at in batch], padding=True, return_tensors="np")
            vectors.update(zip(batch, forward(inputs["input_ids"], inputs["attention_mask"]), strict=True))
        return [vectors[at] for at in range(len(some))]

    def predicted(vectors: list[np.ndarray]) -> np.ndarray:
        return LogisticRegression().fit(vectors[:shots], drawn.task.labels).predict(vectors[shots:])

    files = in_own_process(exported, DEFAULT_EMBEDDER, "fp32", Vectors)
    peers = {name: partial(encode, load(file)) for (name, load), file in zip(RUNTIMES.items(), files, strict=True)}
    with cold_context() as context:
        vectors, rates = in_turns({"ours": context.embedder.encode} | peers, texts, TEXTS_A_TURN)
        source = f"{rates['ours']:.1f} texts a second in {context.precision}; "
    source += ", ".join(f"{name} {rates[name]:.1f}" for name in peers)
    yield Figure("Embedding, times as fast", rates["ours"] / max(map(rates.get, peers)), source, at_least=1)
    same = np.mean(predicted(vectors["ours"]) == predicted(vectors["ONNX Runtime"]))
    source = f"against ONNX Runtime's fp32; logistic regression on {shots} shots, {TEXTS} texts"
    yield Figure("… share of predictions unchanged", same, source, at_least=0.99)
