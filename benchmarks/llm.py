"""The default LLM's reading and writing, against CTranslate2 in int8 and transformers' `generate_batch`.

The prompts are random and share no prefix. Each runtime has a process of its own, for its peak memory.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import WORK, Figure, in_own_process, peak_gigabytes, timed
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.workspace.settings import DEFAULT_LLM

Generate = Callable[[list[list[int]], int], object]  # writes so many tokens after each prompt

MODEL = DEFAULT_LLM.removeprefix("local:")
CONVERTED = WORK / "ctranslate2"
READ_PROMPTS, READ_TOKENS = 2, 512
BATCHES, PROMPT_TOKENS, WRITTEN_TOKENS = (1, 4, 16), 32, 32


def engine() -> Generate:
    from cbmbench.models.local.decoder import Decoder
    from cbmbench.models.local.engine import Job
    from cbmbench.models.runtime import language_model_precision

    decoder = Decoder(find_checkpoint(MODEL), language_model_precision("auto", "cpu", MODEL), "cpu")

    def job(prompt: list[int], count: int) -> Job:
        left = iter(range(count - 1, -1, -1))
        return Job(prompt, count, lambda logits: [int(logits.numpy().argmax())] if next(left) else [])

    def generate(prompts: list[list[int]], count: int) -> None:
        list(decoder.engine.run([job(prompt, count) for prompt in prompts]))
        decoder.engine._finished.clear()  # the peers keep no prefixes either

    return generate


def convert() -> None:
    from ctranslate2.converters import TransformersConverter

    if not CONVERTED.exists():
        converter = TransformersConverter(str(find_checkpoint(MODEL).folder), load_as_float16=True)
        converter.convert(str(CONVERTED), quantization="int8")


def ctranslate2() -> Generate:
    import ctranslate2
    import torch
    from transformers import AutoTokenizer

    tokenizer = find_checkpoint(MODEL).load(AutoTokenizer)
    generator = ctranslate2.Generator(str(CONVERTED), compute_type="int8", intra_threads=torch.get_num_threads())
    return lambda prompts, count: generator.generate_batch(
        list(map(tokenizer.convert_ids_to_tokens, prompts)),
        max_length=count,
        min_length=count,
        include_prompt_in_result=False,
    )


def generate_batch() -> Generate:
    from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

    from cbmbench.models.runtime import choose_precision, torch_dtype

    model = find_checkpoint(MODEL).load(AutoModelForCausalLM, dtype=torch_dtype(choose_precision("auto", "cpu")))
    batching = ContinuousBatchingConfig(block_size=32, num_blocks=64, max_batch_tokens=READ_TOKENS)

    def generate(prompts: list[list[int]], count: int) -> None:
        settings = GenerationConfig(max_new_tokens=count, do_sample=False, eos_token_id=-1)
        written = model.generate_batch(prompts, settings, continuous_batching_config=batching, progress_bar=False)
        if [len(output.generated_tokens) for output in written.values()] != [count] * len(prompts):
            raise RuntimeError("generate_batch did not write every token.")

    return generate


def speeds(runtime: Callable[[], Generate]) -> tuple[list[float], float]:
    """Tokens a second in reading and then in writing at each batch, and the peak memory."""
    generate, random = runtime(), np.random.default_rng(0)

    def seconds(prompts: int, length: int, written: int) -> float:
        return timed(generate, random.integers(1000, 30000, (prompts, length)).tolist(), written)[1]

    seconds(1, PROMPT_TOKENS, 2)
    rates = [READ_PROMPTS * READ_TOKENS / seconds(READ_PROMPTS, READ_TOKENS, 1)]
    for batch in BATCHES:
        writing = seconds(batch, PROMPT_TOKENS, WRITTEN_TOKENS + 1) - seconds(batch, PROMPT_TOKENS, 1)
        rates.append(batch * WRITTEN_TOKENS / writing)
    return rates, peak_gigabytes()


def measure(data_dir: Path) -> Iterator[Figure]:
    in_own_process(convert)
    ours, memory = in_own_process(speeds, engine)
    peers = {
        "CTranslate2": in_own_process(speeds, ctranslate2),
        "`generate_batch`": in_own_process(speeds, generate_batch),
    }
    names = ["The LLM's reading", *(f"… writing at a batch of {batch}" for batch in BATCHES)]
    for at, name in enumerate(names):
        theirs = {peer: rates[at] for peer, (rates, _) in peers.items()}
        source = f"{ours[at]:.1f} tokens a second; " + ", ".join(f"{peer} {rate:.1f}" for peer, rate in theirs.items())
        yield Figure(f"{name}, times as fast", ours[at] / max(theirs.values()), source, at_least=1)
    _, faster_memory = max(peers.values())
    source = f"{memory:.1f} GB; " + ", ".join(f"{peer} {peak:.1f}" for peer, (_, peak) in peers.items())
    yield Figure("… times the faster peer's peak memory", memory / faster_memory, source, at_most=1.5)
