"""What each step of tuning sees. Its size is fixed, so the work is linear in the classes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbmbench import Concept, Task
from cbmbench_methods.anchorcbm.geometry import nearest_classes

CLASSES_PER_STEP = 8
SHOTS_PER_CLASS = 10
GUESSED_PER_CLASS = 10
DESCRIPTIONS_PER_CLASS = 3
CUES_PER_CLASS = 6
CROP_WORDS = 48
SHORTEST_CROP_SHARE = 0.4
SHORTEST_CROP_WORDS = 4


class Item(NamedTuple):
    """`text` is what the model reads: `whole`, or a crop of it."""

    text: str
    whole: str
    target: int


def count_rounds(task: Task, epochs: int, most: int | None) -> int:
    """A round shows every class once."""
    rounds = epochs * -(-len(task.texts) // (SHOTS_PER_CLASS * len(task.classes)))
    return min(rounds, most or rounds)


def batches(
    task: Task,
    guessed: Sequence[Sequence[str]],
    concepts: Sequence[Concept],
    similarities: np.ndarray,
    rounds: int,
    random: np.random.Generator,
) -> list[list[Item]]:
    shots = [task.texts_of(label) for label in task.classes]
    owned = [[concept for concept in concepts if concept.label == label] for label in task.classes]

    def some(texts: Sequence[str], count: int) -> list[str]:
        return [texts[at] for at in random.permutation(len(texts))[:count]]

    def items(target: int) -> list[Item]:
        descriptions = some([concept.description for concept in owned[target]], DESCRIPTIONS_PER_CLASS)
        cues = some([cue for concept in owned[target] for cue in concept.topics], CUES_PER_CLASS)
        texts = some(shots[target], SHOTS_PER_CLASS) + some(guessed[target], GUESSED_PER_CLASS)
        crops = [Item(crop(text, random), text, target) for text in texts]
        return crops + [Item(text, text, target) for text in descriptions + cues]

    groups = [group for _ in range(rounds) for group in confusable_groups(similarities, random)]
    return [[item for target in group for item in items(target)] for group in groups]


def confusable_groups(similarities: np.ndarray, random: np.random.Generator) -> Iterator[list[int]]:
    """Every class once, together with those whose shots are most like its own."""
    left = random.permutation(len(similarities)).tolist()
    for groups_left in range(-(-len(left) // CLASSES_PER_STEP), 0, -1):
        group = [left[0], *nearest_classes(similarities, left[0], left, len(left) // groups_left - 1)]
        left = [target for target in left if target not in group]
        yield sorted(group)


def crop(text: str, random: np.random.Generator) -> str:
    words = text.split()
    wanted = int(min(len(words), CROP_WORDS) * random.uniform(SHORTEST_CROP_SHARE, 1))
    length = min(max(wanted, SHORTEST_CROP_WORDS), len(words))
    start = random.integers(len(words) - length + 1)
    return " ".join(words[start : start + length])
