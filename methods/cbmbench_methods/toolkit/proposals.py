"""The request for concepts of one class, by itself or against a rival."""

import json
from collections.abc import Mapping, Sequence

from cbmbench import Context, Request, Task
from cbmbench_methods.toolkit import schemas
from cbmbench_methods.toolkit.prompting import Groups, fit_shots, one_line, prompt_file

MAX_HINTS = 12
LONG_NAMES = [f"a long concept name {number}" for number in range(MAX_HINTS)]


def proposal_request(
    task: Task,
    context: Context,
    label: str,
    against: str | None,
    count: int,
    temperature: float,
    tried: Sequence[str] = (),
    uncovered: Sequence[int] = (),
    sample: int = 0,
    most_texts: int | None = None,
) -> Request:
    """`tried` are names of earlier candidates, and `uncovered` positions among the class's own texts."""
    # Texts come first and in class order, so that both directions of a pair, and all rounds, share a prefix.
    shown = [name for name in task.classes if name in (label, against)]

    def render(groups: Groups, label: str, tried: Sequence[str], uncovered: Sequence[int]) -> Request:
        listed = len(groups[shown.index(label)])
        hints = _hints(label, tried, [at for at in uncovered if at < listed], listed)
        return Request(
            _prompt(task.description, dict(zip(shown, groups, strict=True)), label, count, hints),
            examples=[_worked_example(contrast=against is not None)],
            schema=schemas.concept_list(count),
            temperature=temperature,
            max_tokens=count * schemas.TOKENS_PER_CONCEPT,
            sample=sample,
        )

    def for_any_round(groups: Groups) -> Request:
        longest = max(shown, key=context.llm.count_tokens)
        return render(groups, longest, LONG_NAMES, range(1, MAX_HINTS + 1))

    def for_this_round(groups: Groups) -> Request:
        return render(groups, label, tried, uncovered)

    # A cut that depended on this round's hints would end the shared prefix at the first long text.
    groups = fit_shots([task.texts_of(name)[:most_texts] for name in shown], for_any_round, context)
    return for_this_round(fit_shots(groups, for_this_round, context))


def _prompt(description: str, texts: Mapping[str, Sequence[str]], label: str, count: int, hints: str) -> str:
    return prompt_file(__file__, "prototypes" if len(texts) == 1 else "discriminators").format(
        description=description,
        texts="\n\n".join(_class_texts(name, examples) for name, examples in texts.items()),
        label=label,
        count="one concept" if count == 1 else f"{count} different concepts",
        hints=hints,
    )


def _worked_example(contrast: bool) -> tuple[str, str]:
    """From another field. Without one, small models echo the instructions."""
    example = json.loads(prompt_file(__file__, "proposal_example", "json"))
    label = example["label"]
    texts = example["texts"] if contrast else {label: example["texts"][label]}
    concepts = example["concepts"][: 1 if contrast else 2]
    return _prompt(example["description"], texts, label, len(concepts), ""), json.dumps({"concepts": concepts})


def _class_texts(label: str, texts: Sequence[str]) -> str:
    numbered = "\n".join(f"{number}. {one_line(text)}" for number, text in enumerate(texts, start=1))
    return prompt_file(__file__, "class_texts").format(label=label, texts=numbered)


def _hints(label: str, tried: Sequence[str], uncovered: Sequence[int], listed: int) -> str:
    hints = ""
    if tried:
        hints += f" Find something other than: {'; '.join(list(dict.fromkeys(tried))[-MAX_HINTS:])}."
    if 0 < len(uncovered) < listed:
        numbers = ", ".join(str(at + 1) for at in uncovered[:MAX_HINTS])
        hints += f' Try to cover these "{label}" texts too: {numbers}.'
    return hints
