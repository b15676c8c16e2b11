"""The requests for a class's concepts."""

import json
from collections.abc import Sequence

from cbmbench import Context, Request, Task
from cbmbench_methods import toolkit
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.toolkit import Groups, fit_shots, prompt_file

SUBJECT = "The text "
# The limits are far off, because a small model that meets one runs its words together.
STATEMENT = {"type": "string", "pattern": rf'^{SUBJECT}[^"\\.\n]{{3,160}}\.$'}
CUE = {"type": "string", "pattern": r'^[^"\\\n]{2,40}$'}
CUES = 3
TOKENS_PER_CONCEPT = 80
MAX_SHOTS = 10
MAX_WORDS_PER_SHOT = 30
# Many classes are narrow ones, with fewer kinds of text.
FEW_CLASSES, CONCEPTS_OF_FEW, CONCEPTS_OF_MANY = 16, 6, 3


def concepts_per_call(task: Task, params: AnchorCBMParams) -> int:
    return params.concepts_per_call or (CONCEPTS_OF_FEW if len(task.classes) <= FEW_CLASSES else CONCEPTS_OF_MANY)


def class_requests(task: Task, params: AnchorCBMParams, context: Context, label: str) -> list[Request]:
    count = concepts_per_call(task, params)
    concept = toolkit.record(statement=STATEMENT, cues=toolkit.array(CUE, CUES))

    def render(groups: Groups) -> Request:
        return Request(
            _prompt(task.description, label, groups[0], count),
            examples=_worked_examples(with_texts=bool(groups[0])),
            schema=toolkit.record(concepts=toolkit.array(concept, count)),
            temperature=params.temperature,
            max_tokens=count * TOKENS_PER_CONCEPT,
        )

    if params.source == "names":
        return [render([[]])]
    shots = [" ".join(text.split()[:MAX_WORDS_PER_SHOT]) for text in task.texts_of(label)[:MAX_SHOTS]]
    from_shots = render(fit_shots([shots], render, context))
    # A code such as "3" says nothing about its class, so concepts from it would be made up.
    return [render([[]]), from_shots] if params.source == "both" and any(map(str.isalpha, label)) else [from_shots]


def _prompt(description: str, label: str, texts: Sequence[str], count: int) -> str:
    listed = "".join(f"- {text}\n" for text in texts)
    return prompt_file(__file__, "concepts").format(
        description=description, texts=listed and f'Some "{label}" texts:\n{listed}\n', count=count, label=label
    )


def _worked_examples(with_texts: bool) -> list[tuple[str, str]]:
    return [
        (_prompt(example["description"], example["label"], texts, len(concepts)), json.dumps({"concepts": concepts}))
        for example in json.loads(prompt_file(__file__, "examples", "json"))
        for texts, concepts in [(example["texts"] if with_texts else [], example["concepts"])]
    ]
