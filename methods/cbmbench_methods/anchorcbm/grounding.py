"""Have the annotator look for each concept in the few texts that are likeliest to show it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbmbench import CannotFitError, Concept, Context
from cbmbench_methods.anchorcbm.space import Space

STEP = "ground concepts"
LIKELIEST = 3
OTHERS = 2
PAIRS_PER_CONCEPT = LIKELIEST + OTHERS + 1
# The likeliest of all unlabelled texts would show even a concept that is too rare to be of use.
TEXTS_PER_CLASS = 30
WORDS_READ = 48
NAMES_SHOWN = 8


class Evidence(NamedTuple):
    """The rows of a `Space` that the annotator read for one concept, and its probability for each."""

    rows: dict[int, float]  # with the number of texts that each stands for
    probabilities: np.ndarray

    @property
    def is_found(self) -> bool:
        return bool((self.probabilities > 0.5).any())


def opening(text: str) -> str:
    return " ".join(text.split()[:WORDS_READ])


def rows_to_read(cosines: np.ndarray, is_of_its_class: np.ndarray) -> dict[int, float]:
    """The likeliest texts of the concept's class; to calibrate, a few of its others and the likeliest outside it."""
    pools = (np.flatnonzero(is_of_its_class)[:TEXTS_PER_CLASS], np.flatnonzero(~is_of_its_class))
    inside, outside = (sorted(pool.tolist(), key=lambda row: -round(float(cosines[row]), 4)) for pool in pools)
    others = {int(part[len(part) // 2]): len(part) for part in np.array_split(inside[LIKELIEST:], OTHERS) if len(part)}
    return dict.fromkeys([*inside[:LIKELIEST], outside[0]], 1.0) | others


def gather_evidence(space: Space, concepts: Sequence[Concept], context: Context) -> list[Evidence]:
    cosines = space.concepts @ space.vectors.T
    chosen = [rows_to_read(row, space.classes == owner) for row, owner in zip(cosines, space.owners, strict=True)]
    groups = [
        ([opening(space.texts[row]) for row in rows], [concept.description])
        for rows, concept in zip(chosen, concepts, strict=True)
    ]
    found = context.annotator.probabilities(groups, STEP)
    return [Evidence(rows, column[:, 0]) for rows, column in zip(chosen, found, strict=True)]


def grounded(
    concepts: Sequence[Concept], evidence: Sequence[Evidence], are_given: bool, context: Context
) -> np.ndarray:
    """Which concepts count. A class with none that was found keeps all of its own, or it could never be predicted."""
    is_found = np.array([read.is_found for read in evidence])
    classes = dict.fromkeys(str(concept.label) for concept in concepts)
    shown = {concept.label for concept, found in zip(concepts, is_found, strict=True) if found}
    missing = listed([concept.name for concept, found in zip(concepts, is_found, strict=True) if not found])
    if are_given and 2 * len(shown) <= len(classes):
        raise CannotFitError(
            f"The annotator finds these concepts in none of the likeliest texts: {missing}.",
            "Describe each concept in one short statement that is true of several training texts.",
        )
    if bare := [label for label in classes if label not in shown]:
        context.warn(f"The annotator finds no concept of {listed(bare)} in the texts, so those are kept on trust.")
    return is_found | [concept.label in bare for concept in concepts]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(f"'{name}'" for name in names[:NAMES_SHOWN]) + more
