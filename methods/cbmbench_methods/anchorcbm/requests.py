"""The request for statements that describe a cluster of clauses. It does not name their class."""

import json
from collections.abc import Sequence

from cbmbench import Context, Request, Task
from cbmbench_methods.toolkit import STATEMENT, TOKENS_PER_STATEMENT, Groups, array, fit_shots, prompt_file, record

STATEMENTS = 3
WORDS_SHOWN = 18


def naming_request(
    task: Task, clauses: Sequence[str], key_words: Sequence[str], temperature: float, context: Context
) -> Request:
    examples = [
        (_prompt(shown["description"], shown["texts"], shown["words"]), json.dumps({"statements": shown["statements"]}))
        for shown in json.loads(prompt_file(__file__, "examples", "json"))
    ]

    def render(groups: Groups) -> Request:
        return Request(
            _prompt(task.description, groups[0], key_words),
            examples=examples,
            schema=record(statements=array(STATEMENT, STATEMENTS)),
            temperature=temperature,
            max_tokens=STATEMENTS * TOKENS_PER_STATEMENT,
        )

    return render(fit_shots([[" ".join(clause.split()[:WORDS_SHOWN]) for clause in clauses]], render, context))


def _prompt(description: str, texts: Sequence[str], words: Sequence[str]) -> str:
    listed = "".join(f"- {text}\n" for text in texts)
    return prompt_file(__file__, "name").format(
        description=description, texts=listed, words=", ".join(words), count=STATEMENTS
    )
