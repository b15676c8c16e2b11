"""Choose how a chat model runs: in our engine if that gives transformers' own logits, or else in transformers."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface, GenerationConfig

from cbmbench.models.local.attention import IMPLEMENTATION, attend
from cbmbench.models.local.engine import Engine, Job
from cbmbench.models.runtime import has_native_bf16

log = logging.getLogger(__name__)

AttentionInterface.register(IMPLEMENTATION, attend)

# A check on short prompts cannot see what depends on a prompt's length, so only tested architectures get that far.
ARCHITECTURES = (
    *("llama", "mistral", "mixtral", "smollm3", "granite", "olmo2", "phi3"),
    *("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text"),
)
LENGTH_DEPENDENT_POSITIONS = ("longrope", "dynamic")
# The root mean square of the differences, as a share of the logits' standard deviation.
TOLERANCES = {"fp32": 0.002, "int8": 0.15, "bf16": 0.15}


class PlainEngine:
    """One job at a time through `generate`, which knows every architecture's cache."""

    def __init__(self, model: Any) -> None:
        self._model = model
        model.generation_config = GenerationConfig()  # the job chooses each token, and when to stop

    def run(self, jobs: Sequence[Job], on_step: Callable[[], None] = lambda: None) -> Iterator[Job]:
        for job in jobs:
            self._generate(job, on_step)
            yield job

    def _generate(self, job: Job, on_step: Callable[[], None]) -> None:
        chosen: deque[int] = deque()
        is_done = False

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            nonlocal is_done
            chosen.extend(() if chosen else job.advance(logits[0].float().cpu()))
            is_done = not chosen
            on_step()
            forced = torch.full_like(logits, -torch.inf)
            forced[0, chosen.popleft() if chosen else 0] = 0
            return forced

        prompt = torch.tensor([job.prompt], device=self._model.device)
        self._model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=job.room + 1,
            logits_processor=[choose],
            stopping_criteria=[lambda *_, **__: torch.tensor([is_done], device=prompt.device)],
        )


def is_tested(config: Any) -> bool:
    config = config.get_text_config()
    positions = str(getattr(config, "rope_parameters", None))
    return config.model_type in ARCHITECTURES and not any(kind in positions for kind in LENGTH_DEPENDENT_POSITIONS)


def choose_engine(model: Any, precision: str, name: str) -> Engine | PlainEngine:
    """`model` was loaded with eager attention, which is the reference."""
    if is_tested(model.config):
        if _engine_matches(model, precision):
            return _engine(model, precision)
        model.set_attn_implementation("eager")
    log.info("%s runs through plain transformers, one request at a time, which is slower.", name)
    return PlainEngine(model)


def _engine(model: Any, precision: str) -> Engine:
    # Where the processor has bf16, attention over it is twice as fast as over the finer fp16.
    narrow = torch.bfloat16 if has_native_bf16("cpu") else torch.float16
    return Engine(model, kept_in=narrow if precision == "int8" else None)


def _engine_matches(model: Any, precision: str) -> bool:
    """On two prompts that share a start, each read and then continued by one token."""
    tokens = np.random.default_rng(0).integers(min(model.config.get_text_config().vocab_size, 5000), size=40).tolist()
    sequences = [tokens[:36], tokens[:30] + tokens[36:]]
    with torch.inference_mode():
        expected = [model(torch.tensor([ids], device=model.device), logits_to_keep=2).logits[0] for ids in sequences]
    found: list[list[torch.Tensor]] = [[], []]

    def job_for(ids: list[int], seen: list[torch.Tensor]) -> Job:
        def advance(logits: torch.Tensor) -> list[int]:
            seen.append(logits)
            return ids[-1:] if len(seen) == 1 else []

        return Job(ids[:-1], 1, advance)

    try:
        model.set_attn_implementation(IMPLEMENTATION)
        list(_engine(model, precision).run(list(map(job_for, sequences, found))))
    except Exception:
        return False
    reference, ours = torch.cat(expected).float().cpu(), torch.stack([*found[0], *found[1]])
    return bool((ours - reference).square().mean().sqrt() <= TOLERANCES[precision] * reference.std())
