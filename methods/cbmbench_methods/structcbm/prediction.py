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

    def with_two_sided_pairs(self) -> "Structure":
        pairs = {pair: columns for pair, columns in self.pairs.items() if pair[::-1] in self.pairs}
        return Structure(self.prototypes, pairs)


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


def net_discrimination(
    similarities: np.ndarray, structure: Structure, support: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Eq. 3, summed over each candidate's rivals. A side without concepts is represented by its `support`."""
    net = np.zeros(candidates.shape)
    for target, rival, rows in _contests(structure, candidates):
        pair = structure.pairs.get((target, rival))
        evidence = similarities[rows[:, None], pair].max(axis=1) if pair else support[rows, target]
        net[rows, target] += evidence
        net[rows, rival] -= evidence
    return net


def decide(similarities: np.ndarray, structure: Structure, top_m: int, top_k: int, alpha: float) -> Decision:
    """Eq. 4. A tie goes to the candidate with more prototype support."""
    support = prototype_support(similarities.astype(float), structure, top_m)
    candidates = candidate_mask(support, top_k)
    scores = alpha * support + (1 - alpha) * net_discrimination(similarities, structure, support, candidates)
    return Decision(candidates, scores, np.lexsort((-support, -scores, ~candidates))[:, 0])


def contributions(similarities: np.ndarray, structure: Structure, top_m: int, top_k: int, alpha: float) -> np.ndarray:
    """Each concept's term in each class's score, of shape (texts, concepts, classes)."""
    shares = np.zeros((*similarities.shape, len(structure.prototypes)))
    texts = np.arange(len(similarities))[:, None]
    for target, columns in enumerate(structure.prototypes):
        top = np.array(columns)[np.argsort(similarities[:, columns])[:, -top_m:]]
        shares[texts, top, target] = similarities[texts, top] / top.shape[1]
    terms = alpha * shares
    candidates = candidate_mask(prototype_support(similarities.astype(float), structure, top_m), top_k)
    for target, rival, rows in _contests(structure, candidates):
        if pair := structure.pairs.get((target, rival)):
            best = np.array(pair)[similarities[rows[:, None], pair].argmax(axis=1)]
            evidence = similarities[rows] * (np.arange(similarities.shape[1]) == best[:, None])
        else:
            evidence = shares[rows, :, target]
        terms[rows, :, target] += (1 - alpha) * evidence
        terms[rows, :, rival] -= (1 - alpha) * evidence
    return terms


def _contests(structure: Structure, candidates: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Both orders of each pair that has a concept, and the texts for which both classes are candidates."""
    for target, rival in sorted({*structure.pairs, *(pair[::-1] for pair in structure.pairs)}):
        yield target, rival, np.flatnonzero(candidates[:, target] & candidates[:, rival])
