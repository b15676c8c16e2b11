"""Two-stage prediction (Eq. 2 to 4), from similarities of shape (texts, concepts)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbmbench import Concept


@dataclass(frozen=True)
class Structure:
    """The concepts' columns: by class for prototypes, and by (class, rival) for discriminative concepts."""

    prototypes: list[list[int]]
    pairs: dict[tuple[int, int], list[int]]

    @classmethod
    def of(cls, concepts: Sequence[Concept], classes: Sequence[str]) -> "Structure":
        positions = {name: position for position, name in enumerate(classes)}
        structure = cls([[] for _ in classes], {})
        for column, concept in enumerate(concepts):
            target = positions[str(concept.label)]
            if concept.against is None:
                structure.prototypes[target].append(column)
            else:
                structure.pairs.setdefault((target, positions[concept.against]), []).append(column)
        return structure


@dataclass(frozen=True, eq=False)
class Decision:
    candidates: np.ndarray
    scores: np.ndarray
    winners: np.ndarray


def prototype_support(similarities: np.ndarray, structure: Structure, top_m: int) -> np.ndarray:
    """Eq. 2: the mean of each class's `top_m` highest prototype similarities."""
    return np.stack(
        [np.sort(similarities[:, columns])[:, -top_m:].mean(axis=1) for columns in structure.prototypes],
        axis=1,
    )


def candidate_mask(support: np.ndarray, top_k: int) -> np.ndarray:
    ranks = np.argsort(-support, axis=1, kind="stable").argsort(axis=1)
    return ranks < top_k


def net_discrimination(similarities: np.ndarray, structure: Structure, candidates: np.ndarray) -> np.ndarray:
    """Eq. 3, summed over each candidate's rivals; 0 for a class that is no candidate."""
    net = np.zeros(candidates.shape)
    for target, rival, rows in _contests(structure, candidates):
        evidence_for = similarities[rows[:, None], structure.pairs[target, rival]].max(axis=1)
        evidence_against = similarities[rows[:, None], structure.pairs[rival, target]].max(axis=1)
        net[rows, target] += evidence_for - evidence_against
    return net


def decide(similarities: np.ndarray, structure: Structure, top_m: int, top_k: int, alpha: float) -> Decision:
    """Eq. 4. A tie goes to the candidate with more prototype support."""
    support = prototype_support(similarities.astype(float), structure, top_m)
    candidates = candidate_mask(support, top_k)
    scores = alpha * support + (1 - alpha) * net_discrimination(similarities, structure, candidates)
    return Decision(candidates, scores, np.lexsort((-support, -scores, ~candidates))[:, 0])


def contributions(similarities: np.ndarray, structure: Structure, top_m: int, top_k: int, alpha: float) -> np.ndarray:
    """Each concept's term in each class's score, of shape (texts, concepts, classes)."""
    terms = np.zeros((*similarities.shape, len(structure.prototypes)))
    texts = np.arange(len(similarities))[:, None]
    for target, columns in enumerate(structure.prototypes):
        top = np.array(columns)[np.argsort(similarities[:, columns])[:, -top_m:]]
        terms[texts, top, target] = alpha * similarities[texts, top] / top.shape[1]
    candidates = candidate_mask(prototype_support(similarities.astype(float), structure, top_m), top_k)
    for target, rival, rows in _contests(structure, candidates):
        pair = np.array(structure.pairs[target, rival])
        best = pair[similarities[np.ix_(rows, pair)].argmax(axis=1)]
        terms[rows, best, target] = (1 - alpha) * similarities[rows, best]
        terms[rows, best, rival] = -terms[rows, best, target]
    return terms


def _contests(structure: Structure, candidates: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Ordered pairs with concepts on both sides, and the texts for which both classes are candidates."""
    for target, rival in structure.pairs:
        if (rival, target) in structure.pairs:
            yield target, rival, np.flatnonzero(candidates[:, target] & candidates[:, rival])
