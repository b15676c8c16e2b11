"""The LLM requests that propose and rewrite concepts."""

import json
from collections.abc import Sequence

from cbmbench import Concept, Context, Request, Task
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.toolkit import proposals, schemas
from cbmbench_methods.toolkit.prompting import Groups, fit_shots, one_line, prompt_file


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
    return proposals.proposal_request(
        task, context, label, against, count, params.temperature, tried, uncovered, sample
    )


def rewrite_request(
    task: Task, params: StructCBMParams, context: Context, concept: Concept, text: str, closer: bool, sample: int
) -> Request:
    def render(groups: Groups) -> Request:
        return Request(
            _rewrite_prompt(task.description, concept, groups[0][0], closer, params.rewrites),
            examples=[_worked_example(closer)],
            schema=schemas.record(descriptions=schemas.array(schemas.SENTENCE, params.rewrites)),
            temperature=params.temperature,
            max_tokens=params.rewrites * schemas.TOKENS_PER_SENTENCE,
            sample=sample,
        )

    return render(fit_shots([[text]], render, context))


def _rewrite_prompt(description: str, concept: Concept, text: str, closer: bool, count: int) -> str:
    return prompt_file(__file__, "rewrite_closer" if closer else "rewrite_away").format(
        description=description,
        name=concept.name,
        label=concept.label,
        concept=concept.description,
        text=one_line(text),
        count=count,
    )


def _worked_example(closer: bool) -> tuple[str, str]:
    example = json.loads(prompt_file(__file__, "rewrite_example", "json"))
    case, concept = example["closer" if closer else "away"], Concept(**example["concept"])
    prompt = _rewrite_prompt(example["description"], concept, case["text"], closer, len(case["descriptions"]))
    return prompt, json.dumps({"descriptions": case["descriptions"]})
