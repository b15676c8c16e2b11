"""The time and the memory that a local language model needs, from its config and a short trial of this machine."""

import time
from functools import cache
from typing import NamedTuple

import torch
from transformers import AutoConfig, AutoModel

from cbmbench.models.checkpoints import NO_CODE, find_checkpoint
from cbmbench.models.local.loading import pack_weights
from cbmbench.models.runtime import choose_device, emulate_if_needed, torch_dtype

BYTES = {"fp32": 4, "bf16": 2, "int8": 1}
TRIAL_TOKENS, TRIAL_WIDTH, TRIALS = 256, 2048, 5
# A whole model against one linear layer, which leaves out attention and what lies between the layers.
EFFICIENCY = 0.7


class Size(NamedTuple):
    """A token goes through `multiplied` weights. Where only one token is decoded, that is the encoder's."""

    weights: int
    multiplied: int
    embeddings: int


@cache
def size_of(name: str, revision: str | None) -> Size:
    config = AutoConfig.from_pretrained(find_checkpoint(name, revision).folder, **NO_CODE)
    with torch.device("meta"):
        model = AutoModel.from_config(config, **NO_CODE)
    reader, embeddings = model.get_encoder() if config.is_encoder_decoder else model, model.get_input_embeddings()
    counts = [sum(weight.numel() for weight in part.parameters()) for part in (model, reader, embeddings)]
    return Size(counts[0] - counts[2], counts[1] - counts[2], counts[2])


def bytes_needed(name: str, revision: str | None, precision: str) -> int:
    size = size_of(name, revision)
    return size.weights * BYTES[precision] + size.embeddings * BYTES["bf16" if precision == "bf16" else "fp32"]


def seconds_to_read(tokens: float, name: str, revision: str | None, precision: str, device: str) -> float:
    return tokens * size_of(name, revision).multiplied / (EFFICIENCY * _products_a_second(precision, device))


@cache
@torch.inference_mode()
def _products_a_second(precision: str, device: str) -> float:
    emulate_if_needed(precision, device)
    place = {"device": choose_device(device), "dtype": torch_dtype(precision)}
    layer = pack_weights(torch.nn.Sequential(torch.nn.Linear(TRIAL_WIDTH, TRIAL_WIDTH)).to(**place), precision)
    seconds = []
    for _ in range(TRIALS):
        inputs, start = torch.ones(1, TRIAL_TOKENS, TRIAL_WIDTH, **place), time.perf_counter()
        layer(inputs)[0, 0, 0].item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    return TRIAL_TOKENS * TRIAL_WIDTH**2 / min(seconds)
