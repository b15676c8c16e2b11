"""The requests for a class's concepts: one from its name, and one from its shots."""

import json
from collections.abc import Sequence

from cbmbench import Context, Request, Task
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.toolkit import schemas
from cbmbench_methods.toolkit.prompting import Groups, fit_shots, prompt_file

CUES = 4
TOKENS_PER_CONCEPT = 140
# Fixed limits keep a request's size apart from the number of classes and shots.
MAX_RIVALS = 5
MAX_SHOTS = 10
MAX_WORDS_PER_SHOT = 50


def class_requests(
    task: Task, params: AnchorCBMParams, context: Context, label: str, rivals: Sequence[str]
) -> list[Request]:
    count = params.concepts_per_call
    concept = schemas.record(name=schemas.NAME, description=schemas.SENTENCE, cues=schemas.array(schemas.NAME, CUES))

    def render(groups: Groups) -> Request:
        return Request(
            _prompt(task.description, label, rivals, groups[0], count),
            examples=[_worked_example(with_texts=bool(groups[0]))],
            schema=schemas.record(concepts=schemas.array(concept, count)),
            temperature=params.temperature,
            max_tokens=count * TOKENS_PER_CONCEPT,
        )

    if params.source == "names":
        return [render([[]])]
    shots = [" ".join(text.split()[:MAX_WORDS_PER_SHOT]) for text in task.texts_of(label)[:MAX_SHOTS]]
    from_shots = render(fit_shots([shots], render, context))
    # A code such as "3" says nothing about its class, so concepts from it would be made up.
    return [render([[]]), from_shots] if params.source == "both" and any(map(str.isalpha, label)) else [from_shots]


def _prompt(description: str, label: str, rivals: Sequence[str], texts: Sequence[str], count: int) -> str:
    listed = "".join(f"- {text}\n" for text in texts)
    return prompt_file(__file__, "concepts").format(
        description=description,
        texts=listed and f'Some "{label}" texts:\n{listed}\n',
        count=count,
        label=label,
        rivals=" or ".join(f'"{rival}"' for rival in rivals),
    )


def _worked_example(with_texts: bool) -> tuple[str, str]:
    example = json.loads(prompt_file(__file__, "example", "json"))
    texts, concepts = example["texts"] if with_texts else [], example["concepts"]
    prompt = _prompt(example["description"], example["label"], example["rivals"], texts, len(concepts))
    return prompt, json.dumps({"concepts": concepts})
