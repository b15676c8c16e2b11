"""Whether a concept's activation means its name, decided from the judge's labels of a few chosen texts."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from cbmbench.metrics.scores import auc, auc_within_classes

HIGHEST = 5
FROM_THEIR_CLASS = 5
FROM_THE_REST = 2
MOST_TEXTS = HIGHEST + FROM_THEIR_CLASS + FROM_THE_REST
LEAST_CANDIDATES = 10

FOUND_AMONG_HIGHEST = 3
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
    names: Sequence[str], activations: np.ndarray, labels: Sequence[str], margins: np.ndarray, judge: Judge
) -> list[ConceptCheck]:
    """`margins` say by how much the model puts each text in its own class.

    A concept that the judge seldom finds among its highest activations fails without further reading.
    """
    chosen = [informative_rows(column, labels, margins) for column in activations.T]
    judged = judge({column: highest for column, (highest, _) in enumerate(chosen)})
    # Where its class has few texts, even a common concept is in fewer than that.
    sizes = [labels.count(labels[highest[0]]) for highest, _ in chosen]
    needed = [min(FOUND_AMONG_HIGHEST, max(size // 3, 1)) for size in sizes]
    is_found = [bool(verdicts.sum() >= least) for verdicts, least in zip(judged, needed, strict=True)]
    further = {column: rest for column, (_, rest) in enumerate(chosen) if rest and is_found[column]}
    for column, verdicts in zip(further, judge(further), strict=True):
        judged[column] = np.concatenate([judged[column], verdicts])
    return [
        _check(name, is_found[column], judged[column], activations[rows, column], [labels[row] for row in rows])
        for column, name in enumerate(names)
        for rows in [chosen[column][0] + further.get(column, [])]
    ]


def informative_rows(
    activations: np.ndarray, labels: Sequence[str], margins: np.ndarray
) -> tuple[list[int], list[int]]:
    """The highest activations; then low ones in the class of the highest, and middle and lowest ones among all.

    The low ones are as clearly of that class as the highest. Against its unclear texts, which show none of its
    concepts, a mere measure of the class would look like each of them.
    """
    ranked = np.argsort(-activations.round(4), kind="stable").tolist()
    highest, rest = ranked[:HIGHEST], ranked[HIGHEST:]
    classes = [labels[row] for row in highest]
    of_class = [row for row in rest if labels[row] == max(classes, key=classes.count)]
    by_margin = sorted(of_class, key=lambda row: -round(margins[row], 4))
    as_clear = by_margin[: max(int((margins[of_class] >= np.median(margins[highest])).sum()), LEAST_CANDIDATES)]
    alike = [row for row in of_class if row in as_clear][-FROM_THEIR_CLASS:]
    others = [row for row in rest if row not in alike]
    return highest, alike + _middle_to_lowest(others, MOST_TEXTS - HIGHEST - len(alike))


def _middle_to_lowest(ranked: list[int], count: int) -> list[int]:
    start = max(min(len(ranked) // 2, len(ranked) - count), 0)
    return [ranked[at] for at in np.linspace(start, len(ranked) - 1, min(count, len(ranked))).round().astype(int)]


def _check(
    name: str, is_found: bool, judged: np.ndarray, activations: np.ndarray, labels: Sequence[str]
) -> ConceptCheck:
    same_class = np.equal.outer(labels, labels)
    is_enough = same_class[np.ix_(judged, ~judged)].sum() >= LEAST_PAIRS_WITHIN_CLASSES
    overall, within = auc(judged, activations), auc_within_classes(judged, activations, labels) if is_enough else None
    ranks_them = overall is not None and min(overall, 1 if within is None else within) >= LEAST_AUC
    return ConceptCheck(
        name=name,
        passed=is_found and ranks_them,
        texts=len(judged),
        found=int(judged.sum()),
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
