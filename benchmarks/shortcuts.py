"""What cbmbench's own kernels and model shortcuts gain over torch's and transformers' public ways."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.annotation import MODELS, scorer_type
from benchmarks.common import Figure, concepts_of, in_turns, sample, timed
from cbmbench.models.backend import Pair
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local.int8 import FbgemmLinear, int8_layer
from cbmbench.models.local.loading import pack_weights
from cbmbench.models.runtime import choose_precision, has_native_int8, language_model_precision, torch_dtype

TEXTS, PAIRS_A_TURN = 6, 12
# Layers of the default LLM's size, enough of them that none stays in the processor's cache.
LAYERS, WIDTH, BATCH = 24, 2048, 8


@torch.inference_mode()
def packing() -> Iterator[Figure]:
    def seconds(layers: Any, inputs: torch.Tensor) -> float:
        return min(timed(lambda: [layer(inputs) for layer in layers])[1] for _ in range(5))

    def linear_layers(precision: str) -> torch.nn.Sequential:
        layers = (torch.nn.Linear(WIDTH, WIDTH, bias=False, dtype=torch_dtype(precision)) for _ in range(LAYERS))
        return torch.nn.Sequential(*layers)

    usual = choose_precision("auto", "cpu")
    inputs, source = torch.randn(1, BATCH, WIDTH).to(torch_dtype(usual)), f"{BATCH} tokens, {WIDTH} wide"
    ratio = seconds(linear_layers(usual), inputs) / seconds(pack_weights(linear_layers(usual), usual), inputs)
    yield Figure(f"oneDNN's packed {usual} layer, times as fast as `Linear`", ratio, source, at_least=1.1)
    if has_native_int8("cpu"):
        weights = [torch.randint(-63, 63, (WIDTH, WIDTH), dtype=torch.int8).T for _ in range(LAYERS)]
        products = [partial(torch._int_mm, mat2=weight) for weight in weights]
        ours = seconds(pack_weights(linear_layers("int8"), "int8"), inputs.float())
        ratio = seconds(products, inputs[0].to(torch.int8)) / ours
        yield Figure("… its int8 layer, times as fast as `torch._int_mm`", ratio, source, at_least=1.1)
        if int8_layer(writes=True) is FbgemmLinear:
            ratio = ours / seconds(pack_weights(linear_layers("int8"), "int8", writes=True), inputs.float())
            yield Figure("FBGEMM's int8 layer, times as fast as oneDNN's", ratio, source, at_least=1.1)


def measure(data_dir: Path) -> Iterator[Figure]:
    yield from packing()
    texts = [row.text for row in sample(data_dir, TEXTS).evaluation]
    pairs = [Pair(f"{text} {c.name}", text, c.description) for c in concepts_of("agnews") for text in texts]
    for name in MODELS.values():
        load = partial(scorer_type(name), find_checkpoint(name), language_model_precision("auto", "cpu", name), "cpu")
        with patch("cbmbench.models.local.loading.streamline"):
            plain = load()
        _, rates = in_turns({"ours": load().score, "plain": plain.score}, pairs, PAIRS_A_TURN)
        source = f"{rates['ours']:.1f} against {rates['plain']:.1f} pairs a second, {len(pairs)} pairs of AG News"
        title = f"The shortcuts in {name.partition('/')[2]}, times as fast"
        yield Figure(title, rates["ours"] / rates["plain"], source, at_least=1.05)
