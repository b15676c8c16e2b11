"""Choose the folds of a cross-validation, from the rows and the size of the job alone."""

from collections.abc import Mapping
from typing import Any

from cbmbench.accounting.usage import ModelIdentity, calls_models
from cbmbench.api.context import Context
from cbmbench.api.llm import Work
from cbmbench.api.method import Method, Task
from cbmbench.data.dataset import canonical_text
from cbmbench.data.sampling import fold_numbers
from cbmbench.errors import InputError

FOLDS = 5
ENOUGH_ROWS = 2000
# What the folds after the first may take together, in any one kind of work: a few minutes, or a few cents.
HOSTED_TOKENS, LOCAL_LLM_TOKENS, LOCAL_ANNOTATOR_TOKENS, TRAINED_CHARACTERS = 50_000, 20_000, 60_000, 40_000
READ_FOR_ONE_WRITTEN = 7
SHORTEST_TRAINING = 10_000  # in characters; few rows still take some steps


def all_folds(task: Task, count: int | None) -> list[list[int]]:
    """The rows of each fold. Copies and near copies stay together, and a single fold holds out a fifth of the rows."""
    parts = count if count and count > 1 else FOLDS
    families = [canonical_text(task.family_of(text)) for text in task.texts]
    # A few corrected rows were chosen for being wrong, and would make the model look worse than it is on new texts.
    are_few = 2 * len(task.corrected) < len(task.texts)
    unscored = {canonical_text(task.family_of(text)) for text in task.corrected if are_few}
    numbers = {at: n for at, n in enumerate(fold_numbers(task.labels, families, parts)) if families[at] not in unscored}
    filled = [rows for fold in range(parts) if (rows := [at for at, number in numbers.items() if number == fold])]
    if not filled:
        raise InputError("No class has two different labelled texts, so none can be held out. Label more rows.")
    return filled[:count]


def chosen_folds(
    method: Method[Any], task: Task, count: int | None, context: Context, used: Mapping[str, ModelIdentity]
) -> list[list[int]]:
    """All of `count` folds, or else the first and as many more as are affordable. `used` are the whole fit's models."""
    folds = all_folds(task, count)
    if count:
        return folds
    if (estimate := method.estimate(task, [task.texts[at] for at in folds[0]], context)) is None:
        share = FOLDS * float(calls_models(used))
    else:
        share = sum(map(_share_of_allowance, [*estimate.fit, *estimate.predict]))
    trains = any(role == "torch" or role.startswith("checkpoint:") for role in used)
    if trains or method.params.passes(len(task.texts)) > 1:
        share += max(sum(map(len, task.texts)), SHORTEST_TRAINING) / TRAINED_CHARACTERS
    return [fold for at, fold in enumerate(folds) if at * share <= 1 and sum(map(len, folds[:at])) < ENOUGH_ROWS]


def _share_of_allowance(work: Work) -> float:
    read, written = work.input_tokens[1], work.output_tokens[1]
    if not work.model.startswith("local:"):
        return read / HOSTED_TOKENS
    return (
        (read + READ_FOR_ONE_WRITTEN * written) / LOCAL_LLM_TOKENS if work.calls[1] else read / LOCAL_ANNOTATOR_TOKENS
    )
