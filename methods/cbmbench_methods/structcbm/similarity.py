"""The similarities that decide which concepts are kept and rewritten, and so what the LLM is asked next."""

from collections.abc import Sequence

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.toolkit import words

SAME_MEANING = 0.8
DIGITS = 6  # so that equal descriptions tie exactly


class Similarity:
    def __init__(self, task: Task, context: Context) -> None:
        self._embedder = context.embedder.in_fp32()
        self._shots = self._embedder.encode(task.texts).astype(float)

    def to_shots(self, descriptions: Sequence[str]) -> np.ndarray:
        """Of shape (shots, descriptions)."""
        return (self._shots @ self._embedder.encode(descriptions).T).round(DIGITS)

    def repeats(self, description: str, others: Sequence[Concept]) -> bool:
        # Uncentred, some embedders find all sentences alike.
        vectors = self._embedder.encode([description, *(other.description for other in others)]) - self._shots.mean(0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return bool((vectors[1:] @ vectors[0] >= SAME_MEANING).any())

    def distinct(self, concepts: Sequence[Concept], known: Sequence[Concept] = ()) -> list[Concept]:
        """Without those that have the name or the meaning of a known or an earlier one."""
        self._embedder.encode([concept.description for concept in (*known, *concepts)])  # in batches
        kept = list(known)
        for concept in concepts:
            is_named_alike = any(words(concept.name) == words(other.name) for other in kept)
            if not is_named_alike and not self.repeats(concept.description, kept):
                kept.append(concept)
        return kept[len(known) :]
