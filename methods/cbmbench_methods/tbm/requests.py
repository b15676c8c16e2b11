"""The LLM requests of one round."""

from collections.abc import Sequence

from cbmbench import Concept, Context, Request, Task
from cbmbench_methods import toolkit
from cbmbench_methods.toolkit import MAX_HINTS, Groups, fit_shots, one_line, prompt_file


def generation_request(
    task: Task,
    context: Context,
    rows: Sequence[int],
    target: str,
    known: Sequence[str],
    temperature: float,
    sample: int,
) -> Request:
    labels = list(dict.fromkeys(task.labels[row] for row in rows))

    def render(groups: Groups) -> Request:
        examples = [
            f"[{label}] {one_line(text)}" for label, texts in zip(labels, groups, strict=True) for text in texts
        ]
        prompt = prompt_file(__file__, "generate").format(
            description=task.description,
            classes=", ".join(task.classes),
            examples="\n".join(examples),
            target=target,
            known=f" Find something other than: {'; '.join(known[-MAX_HINTS:])}." if known else "",
        )
        return _request(prompt, temperature, sample)

    groups = [[task.texts[row] for row in rows if task.labels[row] == label] for label in labels]
    return render(fit_shots(groups, render, context))


def repair_request(task: Task, concept: Concept, temperature: float, sample: int) -> Request:
    prompt = prompt_file(__file__, "repair").format(
        description=task.description, name=concept.name, concept=concept.description
    )
    return _request(prompt, temperature, sample)


def _request(prompt: str, temperature: float, sample: int) -> Request:
    schema = toolkit.concept_list(1)
    return Request(prompt, schema=schema, temperature=temperature, max_tokens=toolkit.TOKENS_PER_CONCEPT, sample=sample)
