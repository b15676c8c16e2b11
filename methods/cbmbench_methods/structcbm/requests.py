"""The LLM requests that propose, rewrite and name concepts."""

import json
from collections.abc import Sequence
from typing import Any

from cbmbench import Concept, Context, Request, Task
from cbmbench_methods import toolkit
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.toolkit import Groups, fit_shots, one_line, prompt_file

MATCHED_SHOWN = 3
TOKENS_PER_NAME = 32


def proposal_request(
    task: Task,
    params: StructCBMParams,
    context: Context,
    label: str,
    against: str | None,
    tried: Sequence[str] = (),
    uncovered: Sequence[int] = (),
    sample: int = 0,
) -> Request:
    count = params.prototypes_per_proposal if against is None else params.discriminative_per_proposal
    return toolkit.proposal_request(task, context, label, against, count, params.temperature, tried, uncovered, sample)


def rewrite_request(
    task: Task,
    params: StructCBMParams,
    context: Context,
    concept: Concept,
    text: str,
    matched: Sequence[str],
    closer: bool,
    sample: int,
) -> Request:
    """`text` was misclassified. `matched` are texts that a prototype must go on covering (A.4)."""

    def render(groups: Groups) -> Request:
        return Request(
            _rewrite_prompt(task.description, concept, groups[0][0], groups[1], closer, params.rewrites),
            examples=[_worked_example(closer, bool(matched))],
            schema=toolkit.record(descriptions=toolkit.array(toolkit.SENTENCE, params.rewrites)),
            temperature=params.temperature,
            max_tokens=params.rewrites * toolkit.TOKENS_PER_SENTENCE,
            sample=sample,
        )

    return render(fit_shots([[text], matched[:MATCHED_SHOWN]], render, context))


def naming_request(description: str) -> Request:
    prompt, example = prompt_file(__file__, "name"), _example()["concept"]
    return Request(
        prompt.format(concept=description),
        examples=[(prompt.format(concept=example["description"]), json.dumps({"name": example["name"]}))],
        schema=toolkit.record(name=toolkit.NAME),
        max_tokens=TOKENS_PER_NAME,
    )


def _rewrite_prompt(
    description: str, concept: Concept, text: str, matched: Sequence[str], closer: bool, count: int
) -> str:
    listed = "\n".join(f"- {one_line(other)}" for other in matched)
    return prompt_file(__file__, "rewrite_closer" if closer else "rewrite_away").format(
        description=description,
        name=concept.name,
        label=concept.label,
        concept=concept.description,
        matched=listed and prompt_file(__file__, "matched").format(texts=listed) + "\n\n",
        text=one_line(text),
        count=count,
    )


def _worked_example(closer: bool, with_matched: bool) -> tuple[str, str]:
    example = _example()
    case, concept = example["closer" if closer else "away"], Concept(**example["concept"])
    matched, count = example["matched"] if with_matched else [], len(case["descriptions"])
    prompt = _rewrite_prompt(example["description"], concept, case["text"], matched, closer, count)
    return prompt, json.dumps({"descriptions": case["descriptions"]})


def _example() -> Any:
    return json.loads(prompt_file(__file__, "rewrite_example", "json"))
