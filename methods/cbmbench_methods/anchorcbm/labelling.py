"""Have the annotator read the plausible pairs of a clause and a concept, which are a small share of all.

Labels are (clauses, concepts): the annotator's probability, or NaN where it has not read the pair.
"""

from collections.abc import Sequence

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.anchorcbm.pool import Pool

STEP = "label clauses"
AT_A_TIME, MOST_ROUNDS = 12, 16
FEWEST_FOUND = 0.2  # of the last ones read, for a search to go on
DOUBT = 4.0  # divides the annotator's odds, since it accepts loose fits
ANSWERS_WEIGHT, REFUSED = 2.0, -0.3  # in a ranking, beside the resemblance to the description
LEAST_PURITY = 0.45


def ask(
    pool: Pool, asked: Sequence[tuple[Sequence[int], Sequence[str]]], step: str, context: Context
) -> list[np.ndarray]:
    """The labels of each (clauses, descriptions)."""
    groups = [([pool.clauses[at] for at in clauses], descriptions) for clauses, descriptions in asked]
    return [
        (likely / (likely + (1 - likely) * DOUBT)).reshape(len(clauses), len(descriptions))
        for likely, (clauses, descriptions) in zip(context.annotator.probabilities(groups, step), asked, strict=True)
    ]


def label(
    pool: Pool,
    concepts: Sequence[Concept],
    labels: np.ndarray,
    judgements: int,
    context: Context,
    thorough: bool = False,
) -> None:
    """Fill in at most so many `labels`. Each concept's clauses are read from the likeliest down, and ranked again.

    A search ends where it finds little or its concept proves vague. A `thorough` one ends only with the judgements.
    """
    centred = pool.vectors - pool.vectors.mean(axis=0)
    count, width = centred.shape
    ridge_regression = np.linalg.solve(centred.T @ centred + count / width * np.eye(width), centred.T)
    meanings = [context.embedder.in_fp32().encode([c.description, *c.topics]).mean(axis=0) for c in concepts]
    resemblance, searching = _standardised(centred @ np.array(meanings).T), list(range(len(concepts)))
    for rounds_left in range(MOST_ROUNDS, 0, -1):
        if not searching or (affordable := judgements // len(searching)) < 1:
            break
        size = min(affordable, max(AT_A_TIME, affordable // rounds_left * thorough))
        answered = np.where(np.isnan(labels), 0, np.where(labels > 0.5, 1, REFUSED))
        scores = resemblance + ANSWERS_WEIGHT * _standardised(centred @ (ridge_regression @ answered))
        asked = {at: unread[:size] for at in searching if (unread := _unread(scores[:, at], labels[:, at]))}
        groups = [(clauses, [concepts[at].description]) for at, clauses in asked.items()]
        for at, answers in zip(asked, ask(pool, groups, STEP, context), strict=True):
            labels[asked[at], at] = answers[:, 0]
            judgements -= len(answers)
        is_vague = are_vague(pool, labels)
        searching = [
            at
            for at in asked
            if thorough or ((labels[asked[at], at] > 0.5).mean() >= FEWEST_FOUND and not is_vague[at])
        ]


def take_peoples_labels(task: Task, pool: Pool, given: Sequence[Concept], labels: np.ndarray, context: Context) -> None:
    """A "no" holds for all of a text's clauses, and a "yes" for the one that most resembles the concept."""
    for row, text in enumerate(task.texts if task.concept_labels else ()):
        clauses = np.flatnonzero(pool.rows == row)
        for at, answer in enumerate(task.concept_labels.get(text, ()) if len(clauses) else ()):
            if answer:
                meaning = context.embedder.in_fp32().encode([given[at].description])[0]
                labels[clauses[(pool.vectors[clauses] @ meaning).argmax()], at] = 1
            elif answer is not None:
                labels[clauses, at] = 0


def are_vague(pool: Pool, labels: np.ndarray) -> np.ndarray:
    """Whether each concept is spread over the classes, so that it can decide little."""
    counts = pool.texts_by_class(labels > 0.5)
    return (counts.sum(axis=0) >= AT_A_TIME) & (counts.max(axis=0) < LEAST_PURITY * counts.sum(axis=0))


def _unread(scores: np.ndarray, labels: np.ndarray) -> list[int]:
    ranked = np.argsort(-scores.round(3), kind="stable")
    return ranked[np.isnan(labels[ranked])].tolist()


def _standardised(columns: np.ndarray) -> np.ndarray:
    return columns / columns.std(axis=0).clip(1e-9)
