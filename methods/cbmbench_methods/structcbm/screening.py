"""Reject candidates on the fewest shots that decide it. The outcome is that of annotating them all."""

from collections.abc import Sequence
from itertools import compress
from math import ceil

from cbmbench import Concept, Context, Screen, Task


def ruled_out(task: Task, concepts: Sequence[Concept], context: Context, step: str) -> list[Concept]:
    def missing_from_its_class(concept: Concept) -> Screen:
        texts = task.texts_of(str(concept.label))
        return Screen(texts, concept.description, 0, len(texts) if concept.against else ceil(len(texts) / 2))

    missing = list(compress(concepts, context.annotator.screen(list(map(missing_from_its_class, concepts)), step)))
    contested = [concept for concept in concepts if concept.against and concept not in missing]
    in_a_rival = [Screen(task.texts_of(str(concept.against)), concept.description, 1, 1) for concept in contested]
    return missing + list(compress(contested, context.annotator.screen(in_a_rival, step)))
