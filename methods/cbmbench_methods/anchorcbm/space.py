"""A task's texts and concepts as centred vectors of one embedder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbmbench import Concept, Embedder, Task
from cbmbench_methods.anchorcbm import geometry


@dataclass(frozen=True, eq=False)
class Space:
    """The rows of `vectors` are the shots, and then the unlabelled texts."""

    texts: Sequence[str]
    targets: np.ndarray
    owners: np.ndarray
    centre: np.ndarray
    vectors: np.ndarray
    concepts: np.ndarray

    @classmethod
    def of(cls, task: Task, concepts: Sequence[Concept], embedder: Embedder) -> "Space":
        def meaning(concept: Concept) -> np.ndarray:
            description, *cues = embedder.encode([concept.description, *concept.topics])
            return geometry.unit(description + np.mean(cues, axis=0)) if cues else description

        texts, targets = [*task.texts, *task.unlabelled_texts], task.targets
        owners = np.array([task.classes.index(str(concept.label)) for concept in concepts])
        embedder.encode([text for concept in concepts for text in (concept.description, *concept.topics)])  # in batches
        vectors, meanings = embedder.encode(texts), np.stack([meaning(concept) for concept in concepts])
        centre = geometry.centre_of(vectors[: len(targets)], targets)
        return cls(texts, targets, owners, centre, geometry.unit(vectors - centre), geometry.centred(meanings, owners))

    @cached_property
    def class_directions(self) -> np.ndarray:
        shots, unlabelled = np.split(self.vectors, [len(self.targets)])
        return geometry.class_directions(shots, self.targets, unlabelled)

    @cached_property
    def classes(self) -> np.ndarray:
        """Of each text: known for a shot, and otherwise guessed."""
        guesses = (self.vectors[len(self.targets) :] @ self.class_directions.T).argmax(axis=1)
        return np.concatenate([self.targets, guesses])

    def anchored(self, anchor: float) -> np.ndarray:
        """Each concept's direction: its own, moved toward that of its class."""
        return geometry.unit(self.concepts + anchor * self.class_directions[self.owners])

    def guessed_texts(self) -> list[list[str]]:
        """For each class, the clearer half of the unlabelled texts that are guessed to be of it."""
        scores = np.sort(self.vectors @ self.class_directions.T, axis=1)
        leads = (scores[:, -1] - scores[:, -2]).round(4)
        rows = sorted(range(len(self.targets), len(self.texts)), key=lambda row: -leads[row])
        by_class = [[row for row in rows if self.classes[row] == target] for target in range(scores.shape[1])]
        return [[self.texts[row] for row in guessed[: len(guessed) // 2]] for guessed in by_class]
