"""Local annotation, against one one-token `generate` call a pair to the same model in the same precision."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.common import Figure, cold_context, concepts_of, sample, timed
from cbmbench.models.annotator import PAIR_PROMPT, verdict
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local.scorers import first_tokens, yes_margin
from cbmbench.models.runtime import choose_precision, torch_dtype
from cbmbench.runner.settings import DEFAULT_LLM

TEXTS = {"local:google/flan-t5-base": 24, DEFAULT_LLM: 8}


def pair_by_pair(name: str, is_decoder: bool, prompts: list[str]) -> tuple[list[int], float]:
    checkpoint = find_checkpoint(name)
    tokenizer = checkpoint.load(AutoTokenizer)
    loader = AutoModelForCausalLM if is_decoder else AutoModelForSeq2SeqLM
    model = checkpoint.load(loader, dtype=torch_dtype(choose_precision("auto", "cpu")))
    yes, no = first_tokens(tokenizer, "yes"), first_tokens(tokenizer, "no")

    def judge(prompt: str) -> int:
        if is_decoder:
            chat = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(prompt, add_special_tokens=not is_decoder, return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True)
        return verdict([yes_margin(output.logits[0][0], yes, no)], name)

    judge("Warms up.")
    return timed(lambda: list(map(judge, prompts)))


def measure(data_dir: Path) -> Iterator[Figure]:
    concepts = [concept.description for concept in concepts_of("agnews")]
    for annotator, count in TEXTS.items():
        name, is_decoder = annotator.removeprefix("local:"), annotator == DEFAULT_LLM
        texts = [row.text for row in sample(data_dir, count).evaluation]
        prompts = [PAIR_PROMPT.format(text=text, concept=concept) for text in texts for concept in concepts]
        theirs, their_seconds = pair_by_pair(name, is_decoder, prompts)
        with cold_context(annotator=annotator) as context:
            context.annotator.annotate([(["Loads the model."], concepts[:1])], "warm up")
            (ours,), seconds = timed(context.annotator.annotate, [(texts, concepts)], "annotate")
        yield Figure(
            f"Annotation by {name.partition('/')[2]}, times as fast",
            their_seconds / seconds,
            f"{seconds:.1f} against {their_seconds:.1f} s, {count} texts × {len(concepts)} concepts",
            at_least=5 if is_decoder else 1.5,
        )
        yield Figure("… share of judgements unchanged", np.mean(ours.ravel() == theirs), "", at_least=0.98)
