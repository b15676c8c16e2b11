"""Each group's accuracy with its interval, tested against the best group on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbmbench.metrics.significance import LEVEL, accuracy_interval, effective_size, holm, paired_p_value
from cbmbench.reporting.grouping import Group


@dataclass(frozen=True)
class Standing:
    """`p_value` is None for the best. `rivals` is the number of groups on these rows, itself included.

    `contest` numbers the sets of rows.
    """

    group: Group
    accuracy: float
    interval: tuple[float, float]
    p_value: float | None
    rivals: int
    contest: int

    @property
    def is_worse(self) -> bool:
        return self.p_value is not None and self.p_value < LEVEL


def standings(groups: Sequence[Group]) -> list[Standing]:
    """Of the finished groups: contest by contest, the best first."""
    contests: dict[object, list[tuple[Group, np.ndarray, np.ndarray]]] = {}
    for group in groups:
        if not group.finished:
            continue
        rows = [cell.predictions() for cell in group.cells]
        right = np.array([[row.gold == row.predicted for row in own] for own in rows])
        scored = [tuple(row.index for row in own) for own in rows]
        texts = group.cells[0].text_ids()
        if len(set(scored)) > 1:  # dev rows can differ by seed, so there is nothing to average row by row
            right, texts = right.reshape(1, -1), [text for cell in group.cells for text in cell.text_ids()]
        key = group.first.data_fingerprint, group.first.eval_split, tuple(dict.fromkeys(scored))
        contests.setdefault(key, []).append((group, right, np.unique(texts, return_inverse=True)[1]))
    found = []
    for contest, entrants in enumerate(contests.values()):
        entrants.sort(key=lambda entrant: -entrant[1].mean())
        best = entrants[0][1]
        p_values = [None, *holm([paired_p_value(best, right, texts) for _, right, texts in entrants[1:]])]
        for (group, right, _), p_value in zip(entrants, p_values, strict=True):
            accuracy = float(right.mean())
            interval = accuracy_interval(accuracy, effective_size(group.cells[0].text_ids()))
            found.append(Standing(group, accuracy, interval, p_value, len(entrants), contest))
    return found
