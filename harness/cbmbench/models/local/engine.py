"""Run many sequences through one decoder, reading each shared prefix once."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import psutil
import torch

from cbmbench.models.local.attention import Batch, Block, Memory

TOKENS_PER_STEP = 256
MAX_SEQUENCES = 48
MAX_FINISHED = 64
# Below this, waiting a step for another sequence to read a shared stretch costs more than reading it twice.
WORTH_WAITING = 24
MOSTLY = 0.75
MOST_CPU_BYTES = 2_000_000_000


@dataclass(eq=False)
class Job:
    """`advance` gets the logits after the tokens so far, and returns the next tokens, or none to finish."""

    prompt: list[int]
    room: int
    advance: Callable[[torch.Tensor], list[int]]


@dataclass(eq=False)
class _Sequence:
    job: Job
    prompt: np.ndarray
    memory: Memory
    unread: list[int]


class Engine:
    """Keeps finished prompts' attention between calls, within a share of the device's memory."""

    def __init__(self, model: Any, max_bytes: int | None = None, kept_in: torch.dtype | None = None) -> None:
        self._model = model
        self._dtype = kept_in or model.dtype
        config = model.config.get_text_config()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        token_bytes = 2 * config.num_hidden_layers * heads * size * self._dtype.itemsize
        self._max_tokens = (max_bytes or _memory_share(model.device)) // token_bytes
        self._finished: list[_Sequence] = []
        self.tokens_read = 0

    def run(self, jobs: Sequence[Job], on_step: Callable[[], None] = lambda: None) -> Iterator[Job]:
        """Yield each job as it finishes."""
        prompts = {job: np.array(job.prompt) for job in jobs}
        # In a fixed order, rounds that overflow the memory would evict each prefix just before it is needed.
        ordered = sorted(jobs, key=lambda job: (not self._mostly_held(prompts[job]), job.prompt))
        waiting = deque((job, prompts[job]) for job in ordered)
        active: list[_Sequence] = []
        while waiting or active:
            self._admit(waiting, active)
            for sequence, logits in self._step(active):
                sequence.unread = sequence.job.advance(logits)
                if not sequence.unread:
                    active.remove(sequence)
                    self._finished = [*self._finished[-MAX_FINISHED:], sequence]
                    yield sequence.job
            on_step()

    def _mostly_held(self, prompt: np.ndarray) -> bool:
        return any(_common_length(prompt, other.prompt) >= MOSTLY * len(prompt) for other in self._finished)

    def _admit(self, waiting: deque[tuple[Job, np.ndarray]], active: list[_Sequence]) -> None:
        passed_over = []
        for _ in range(min(len(waiting), MAX_SEQUENCES)):
            if len(active) >= MAX_SEQUENCES or sum(len(other.unread) for other in active) >= TOKENS_PER_STEP:
                break
            job, prompt = waiting.popleft()
            sequence = self._start(job, prompt, active)
            if sequence is None:
                passed_over.append((job, prompt))
            else:
                active.append(sequence)
        waiting.extendleft(reversed(passed_over))

    def _start(self, job: Job, prompt: np.ndarray, active: list[_Sequence]) -> _Sequence | None:
        # The last token is always read anew, for its logits.
        common = {other: _common_length(prompt[:-1], other.prompt) for other in [*self._finished, *active]}
        ready = {other: min(length, len(other.memory)) for other, length in common.items()}
        donor = max(ready, key=ready.__getitem__, default=None)
        shared = ready[donor] if donor else 0
        if max(common.values(), default=0) >= shared + WORTH_WAITING:
            return None
        memory = Memory(donor.memory.lend(shared) if donor else [], Block(len(prompt) - shared + job.room, self._dtype))
        sequence = _Sequence(job, prompt, memory, job.prompt[shared:])
        if active and _tokens_held([*active, sequence]) > self._max_tokens:
            return None
        if donor in self._finished:
            self._finished.append(self._finished.pop(self._finished.index(donor)))
        while self._finished and _tokens_held([*self._finished, *active, sequence]) > self._max_tokens:
            self._finished.pop(0)
        return sequence

    @torch.inference_mode()
    def _step(self, active: list[_Sequence]) -> list[tuple[_Sequence, torch.Tensor]]:
        ids: list[int] = []
        taken: list[tuple[_Sequence, int]] = []
        ends: dict[_Sequence, int] = {}
        for sequence in sorted(active, key=lambda sequence: len(sequence.unread) > 1):
            count = min(len(sequence.unread), TOKENS_PER_STEP - len(ids))
            if count:
                ids += islice(sequence.unread, count)
                taken.append((sequence, count))
                if count == len(sequence.unread):
                    ends[sequence] = len(ids) - 1
        device = self._model.device
        batch = Batch([(sequence.memory, count) for sequence, count in taken], device)
        logits = self._model(
            input_ids=torch.tensor([ids], device=device),
            position_ids=batch.positions[None].to(device),
            logits_to_keep=torch.tensor(list(ends.values()) or [0], device=device),
            use_cache=False,
            batch=batch,
        ).logits[0]
        for sequence, count in taken:
            sequence.memory.written += count
            sequence.unread = sequence.unread[count:]
        self.tokens_read += len(ids)
        return list(zip(ends, logits.float().cpu(), strict=False))


def _common_length(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def _tokens_held(sequences: Sequence[_Sequence]) -> int:
    return sum(block.capacity for block in {block for sequence in sequences for block, _ in sequence.memory.spans()})


def _memory_share(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    return min(MOST_CPU_BYTES, psutil.virtual_memory().available // 2)
