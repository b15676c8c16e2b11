"""`llm-icl` with 40 shots on the local LLM, against one `generate` call a text in the same precision."""

from collections.abc import Iterator
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.common import Figure, cold_context, sample, timed
from cbmbench import Request
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.runtime import torch_dtype
from cbmbench.runner.settings import DEFAULT_LLM
from cbmbench_methods.llm_classifier.method import InContext

TEXTS = 50
PEER_TEXTS = 2  # each costs the peer the same, since it shares nothing between them
ANSWER_TOKENS = 3


def measure(data_dir: Path) -> Iterator[Figure]:
    drawn, method = sample(data_dir, TEXTS), InContext()
    texts = [row.text for row in drawn.evaluation]
    with cold_context() as context:
        context.llm.ask([Request("Loads the model.", max_tokens=1, choices=["a"])], "warm up")
        method.fit(drawn.task, context)
        ours = timed(method.predict, texts, context)[1] / TEXTS
        requests, precision = method._requests(texts[:PEER_TEXTS], context), context.precision

    checkpoint = find_checkpoint(DEFAULT_LLM.removeprefix("local:"))
    tokenizer = checkpoint.load(AutoTokenizer)
    model = checkpoint.load(AutoModelForCausalLM, dtype=torch_dtype(precision))

    def generate(request: Request) -> None:
        inputs = tokenizer.apply_chat_template(request.messages(), add_generation_prompt=True, return_tensors="pt")
        model.generate(**inputs, max_new_tokens=ANSWER_TOKENS)

    generate(Request("Warms up."))
    theirs = sum(timed(generate, request)[1] for request in requests) / PEER_TEXTS
    source = f"{ours:.2f} s a text over {TEXTS}, against {theirs:.1f} s over {PEER_TEXTS}"
    yield Figure("In-context classification, times as fast", theirs / ours, source, at_least=10)
