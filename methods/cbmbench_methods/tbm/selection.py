"""Which texts a round shows to the LLM, and whether its concept stays. Scores are (texts, concepts)."""

import numpy as np

from cbmbench_methods.toolkit import LinearHead

NEIGHBORS = 10


def correct_in_sample(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether logistic regression on the scores gets each text right; without concepts, the majority class."""
    _, dense = np.unique(targets, return_inverse=True)  # a trial sample may lack a class
    if scores.shape[1] == 0 or dense.max() == 0:
        return dense == np.bincount(dense).argmax()
    return LinearHead.fit(scores, dense).scores(scores).argmax(axis=1) == dense


def relative_gain(scores: np.ndarray, candidate: np.ndarray, targets: np.ndarray) -> float:
    before = correct_in_sample(scores, targets).mean()
    return float((correct_in_sample(np.column_stack([scores, candidate]), targets).mean() - before) / before)


def hard_examples(scores: np.ndarray, targets: np.ndarray, count: int, random: np.random.Generator) -> list[int]:
    """The texts whose neighbourhood in concept space is classified worst; without concepts, even across classes."""
    shuffled = random.permutation(len(targets))
    if scores.shape[1] == 0:
        seen = np.zeros(targets.max() + 1, dtype=int)
        turns = np.empty(len(targets), dtype=int)
        for place, row in enumerate(shuffled):
            turns[place] = seen[targets[row]]
            seen[targets[row]] += 1
        return shuffled[np.argsort(turns, kind="stable")[:count]].tolist()

    from sklearn.neighbors import NearestNeighbors

    # Scores take three values, so most distances tie; shuffled, the ties do not favour the first class.
    correct, points = correct_in_sample(scores, targets)[shuffled], scores[shuffled]
    _, nearest = NearestNeighbors(n_neighbors=min(NEIGHBORS, len(points))).fit(points).kneighbors(points)
    return shuffled[np.argsort(correct[nearest].mean(axis=1), kind="stable")[:count]].tolist()
