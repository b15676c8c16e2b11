"""A training step in emulated bf16, against torch's own bf16 and against fp32. Only on a processor without bf16."""

from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModel

from benchmarks.common import SMALL_EMBEDDER, Figure, timed
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.runtime import emulate_if_needed, has_native_bf16


def measure(_: Path) -> Iterator[Figure]:
    if has_native_bf16("cpu"):
        return
    model = find_checkpoint(SMALL_EMBEDDER).load(AutoModel).train()
    tokens = torch.randint(1000, 2000, (8, 64))

    def step(bf16: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            model(tokens).last_hidden_state.square().mean().backward()

    def seconds(bf16: bool) -> float:
        return min(timed(step, bf16)[1] for _ in range(3))

    fp32, torchs = seconds(False), seconds(True)
    emulate_if_needed("bf16", "cpu")
    ours = seconds(True)
    yield Figure("Emulated bf16, times as fast as torch's", torchs / ours, f"{ours:.2f} against {torchs:.1f} s, MiniLM")
    yield Figure("… times fp32's time", ours / fp32, f"{fp32:.2f} s", at_most=1.5)
