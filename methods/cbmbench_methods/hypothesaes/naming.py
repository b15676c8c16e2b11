"""Name a feature from texts where it fires and where it does not, and keep the name that the annotator agrees with."""

import json
from collections.abc import Sequence

import numpy as np

from cbmbench import Concept, Context, Request, Task
from cbmbench_methods.toolkit import (
    STATEMENT,
    TOKENS_PER_STATEMENT,
    CopyDetector,
    Groups,
    fit_shots,
    prompt_file,
    record,
    statement_concept,
)

NAME_STEP, SCORE_STEP = "name features", "score names"
SHOWN, SCORED = 6, 10  # texts of each kind
WORDS_SHOWN = 30
TEMPERATURE = 0.7


def naming_request(task: Task, firing: Sequence[str], silent: Sequence[str], sample: int, context: Context) -> Request:
    def prompt(description: str, *groups: Sequence[str]) -> str:
        first, second = ("".join(f"- {text}\n" for text in group) for group in groups)
        return prompt_file(__file__, "name").format(description=description, firing=first, silent=second)

    def render(groups: Groups) -> Request:
        examples = [
            (
                prompt(shown["description"], shown["firing"], shown["silent"]),
                json.dumps({"statement": shown["statement"]}),
            )
            for shown in json.loads(prompt_file(__file__, "examples", "json"))
        ]
        return Request(
            prompt(task.description, *groups),
            examples=examples,
            schema=record(statement=STATEMENT),
            temperature=TEMPERATURE,
            max_tokens=TOKENS_PER_STATEMENT + 8,
            sample=sample,
        )

    starts = [[" ".join(text.split()[:WORDS_SHOWN]) for text in group] for group in (firing, silent)]
    return render(fit_shots(starts, render, context))


def name_features(
    task: Task, texts: Sequence[str], activations: np.ndarray, candidates: int, context: Context
) -> list[Concept | None]:
    """For each column of `activations`, the best of so many names, or None if the LLM gave no usable one."""
    from sklearn.metrics import f1_score

    random, sides = np.random.default_rng(context.seed), []
    for column in activations.T:
        top = np.argsort(-column.round(4), kind="stable")[: min((column > 0).sum(), SHOWN + SCORED)]
        sides.append([[texts[row] for row in random.permutation(rows)] for rows in (top, np.flatnonzero(column == 0))])
    asked = [(at, sample) for at in range(len(sides)) for sample in range(candidates)]
    requests = [
        naming_request(task, sides[at][0][:SHOWN], sides[at][1][:SHOWN], sample, context) for at, sample in asked
    ]
    detector, names = CopyDetector(texts, context.rows_are_public), [dict[str, None]() for _ in sides]
    for (at, _), answer in zip(asked, context.llm.ask(requests, NAME_STEP), strict=True):
        if answer.usable and not detector.copies(answer.data["statement"]):
            names[at][answer.data["statement"]] = None
    groups = [
        ([*firing[-SCORED:], *silent[-SCORED:]], list(found))
        for (firing, silent), found in zip(sides, names, strict=True)
    ]
    best: list[Concept | None] = []
    for (firing, _), (_, found), verdicts in zip(
        sides, groups, context.annotator.annotate(groups, SCORE_STEP), strict=True
    ):
        fires = np.arange(len(verdicts)) < len(firing[-SCORED:])
        scores = [f1_score(fires, column == 1, zero_division=0) for column in verdicts.T]
        best.append(statement_concept(found[int(np.argmax(scores))]) if found else None)
    return best
