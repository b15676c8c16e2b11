"""Whether a concept's activation means its name, decided from the judge's labels of a few chosen texts."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from cbmbench.metrics.scores import auc, auc_within_classes

HIGHEST = 5
FROM_THEIR_CLASS = 4
FROM_THE_REST = 3
MOST_TEXTS = HIGHEST + FROM_THEIR_CLASS + FROM_THE_REST

LEAST_FOUND = 2
LEAST_AUC = 0.75
LEAST_PAIRS_WITHIN_CLASSES = 4

Verdict = Literal["passed", "failed", "unchecked"]
# Gets the rows to read for each concept's column, and says of each row whether it shows that concept.
Judge = Callable[[dict[int, list[int]]], list[np.ndarray]]


class ConceptCheck(BaseModel):
    """The judge read so many `texts`, and `found` the concept in so many."""

    name: str
    passed: bool
    texts: int
    found: int
    auc: float | None
    auc_within_classes: float | None


def check_concepts(
    names: Sequence[str], activations: np.ndarray, labels: Sequence[str], judge: Judge
) -> list[ConceptCheck]:
    """A concept that the judge does not find among its highest activations fails without further reading."""
    chosen = [informative_rows(column, labels) for column in activations.T]
    judged = judge({column: highest for column, (highest, _) in enumerate(chosen)})
    further = {column: rest for column, (_, rest) in enumerate(chosen) if rest and judged[column].any()}
    for column, verdicts in zip(further, judge(further), strict=True):
        judged[column] = np.concatenate([judged[column], verdicts])
    return [
        _check(name, judged[column], activations[rows, column], [labels[row] for row in rows])
        for column, name in enumerate(names)
        for rows in [chosen[column][0] + further.get(column, [])]
    ]


def informative_rows(activations: np.ndarray, labels: Sequence[str]) -> tuple[list[int], list[int]]:
    """The highest activations; then middle and lowest ones, in the class of the highest and among all."""
    ranked = np.argsort(-activations.round(4), kind="stable").tolist()
    highest, rest = ranked[:HIGHEST], ranked[HIGHEST:]
    classes = [labels[row] for row in highest]
    alike = _middle_to_lowest([row for row in rest if labels[row] == max(classes, key=classes.count)], FROM_THEIR_CLASS)
    others = [row for row in rest if row not in alike]
    return highest, alike + _middle_to_lowest(others, MOST_TEXTS - HIGHEST - len(alike))


def _middle_to_lowest(ranked: list[int], count: int) -> list[int]:
    start = max(min(len(ranked) // 2, len(ranked) - count), 0)
    return [ranked[at] for at in np.linspace(start, len(ranked) - 1, min(count, len(ranked))).round().astype(int)]


def _check(name: str, judged: np.ndarray, activations: np.ndarray, labels: Sequence[str]) -> ConceptCheck:
    same_class = np.equal.outer(labels, labels)
    is_enough = same_class[np.ix_(judged, ~judged)].sum() >= LEAST_PAIRS_WITHIN_CLASSES
    overall, within = auc(judged, activations), auc_within_classes(judged, activations, labels) if is_enough else None
    ranks_them = overall is not None and min(overall, 1 if within is None else within) >= LEAST_AUC
    found = int(judged.sum())
    return ConceptCheck(
        name=name,
        passed=found >= LEAST_FOUND and ranks_them,
        texts=len(judged),
        found=found,
        auc=overall,
        auc_within_classes=within,
    )


def verdicts_of(checks: Sequence[ConceptCheck], count: int) -> list[Verdict]:
    """A model without `checks` is unchecked."""
    return ["passed" if check.passed else "failed" for check in checks] if checks else ["unchecked"] * count


def unmatched_share(margins: np.ndarray, checks: Sequence[ConceptCheck]) -> np.ndarray:
    """For each text, the failed concepts' share in all that moves the winner's lead, for it or against it."""
    sizes = np.abs(margins)
    return sizes[:, [not check.passed for check in checks]].sum(axis=1) / sizes.sum(axis=1).clip(1e-12)
