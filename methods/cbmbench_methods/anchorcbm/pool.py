"""The clauses among which concepts are looked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from cbmbench import Context
from cbmbench_methods.toolkit import class_head, mean_vectors

MOST_TEXTS = 1500
CLAUSES_A_TEXT = 3
TELLING_SHARE = 0.6  # of the probability that a text's best clause gives to its class


@dataclass(frozen=True, eq=False)
class Pool:
    """Clauses with their frozen `vectors`, the `rows` and `targets` of their texts, and their `places` among all."""

    clauses: list[str]
    vectors: np.ndarray
    rows: np.ndarray
    targets: np.ndarray
    places: np.ndarray
    is_telling: np.ndarray

    @classmethod
    def of(cls, passages: Sequence[Sequence[str]], targets: np.ndarray, context: Context) -> "Pool":
        """Its size is bounded, so that more rows cost no more calls. Classes take turns."""
        from scipy.special import softmax

        turns = zip_longest(*(np.flatnonzero(targets == target).tolist() for target in np.unique(targets)))
        chosen = np.sort([row for turn in turns for row in turn if row is not None][:MOST_TEXTS])
        starts, of_chosen = np.cumsum([0, *map(len, passages)]), [passages[row] for row in chosen]
        clauses = [clause for parts in of_chosen for clause in parts]
        rows = np.repeat(chosen, list(map(len, of_chosen)))
        places = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in chosen])
        vectors = context.embedder.in_fp32().encode(clauses)
        head = class_head(mean_vectors(vectors, of_chosen), targets[chosen])
        fits = softmax(head.scores(vectors), axis=1)[np.arange(len(rows)), targets[rows]]
        kept, is_telling = [], np.zeros(len(rows), dtype=bool)
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows)) + 1):
            kept += sorted(own[np.argsort(-fits[own].round(4), kind="stable")[:CLAUSES_A_TEXT]])
            is_telling[own] = fits[own] >= TELLING_SHARE * fits[own].max()
        columns = vectors, rows, targets[rows], places, is_telling
        return cls([clauses[at] for at in kept], *(column[kept] for column in columns))

    def texts_by_class(self, found: np.ndarray) -> np.ndarray:
        """(classes, concepts): how many texts have a clause that is `found`, which is (clauses, concepts)."""
        firsts = np.unique(self.rows, return_index=True)[1]
        return np.eye(self.targets.max() + 1)[self.targets[firsts]].T @ np.logical_or.reduceat(found, firsts)
