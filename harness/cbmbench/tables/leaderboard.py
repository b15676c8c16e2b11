"""Rank methods, with an interval for each accuracy and a test against the best on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from cbmbench.metrics.statistics import LEVEL, accuracy_interval, effective_size, holm, paired_p_value
from cbmbench.tables.formats import NOT_APPLICABLE, Table
from cbmbench.tables.groups import Group, data_notes

WORSE = "*"
WORSE_NOTE = f"{WORSE} Worse than the best on the same rows (paired test, Holm-corrected, p < 0.05)."
UNRANKED_NOTE = "No ranking across data sets: that needs two methods, each with the same settings on every data set."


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


def leaderboard_tables(ranked: Sequence[Standing]) -> list[Table]:
    if not ranked:
        return []
    across = _across_data_sets(ranked)
    is_unranked = not across and len({own.group.first.dataset for own in ranked}) > 1
    contests = Table(
        ["Data set", "Method", "Accuracy", "Runs", "SD over runs", "95% interval over test rows", "p against the best"],
        [
            [own.group.first.dataset, own.group.name, f"{own.accuracy:.3f}{WORSE * own.is_worse}"]
            + [str(len(own.group.finished)), _share(own.group.mean_and_spread("accuracy")[1])]
            + [" to ".join(map(_share, own.interval)), _p_value(own)]
            for own in ranked
        ],
        text_columns=2,
        notes=[WORSE_NOTE, "The interval and the test cover the choice of test texts, not that of the shots."]
        + data_notes([cell for own in ranked for cell in own.group.cells])
        + [UNRANKED_NOTE] * is_unranked,
    )
    return [contests, *across]


def _across_data_sets(ranked: Sequence[Standing]) -> list[Table]:
    contests = {own.contest for own in ranked}
    by_name: dict[str, list[Standing]] = {}
    for own in ranked:
        by_name.setdefault(own.group.name, []).append(own)
    # A mean over fewer data sets would not be comparable.
    whole = {name: own for name, own in by_name.items() if sorted(s.contest for s in own) == sorted(contests)}
    if len(contests) < 2 or len(whole) < 2:
        return []

    def rank(standing: Standing) -> float:
        rivals = [other.accuracy for own in whole.values() for other in own if other.contest == standing.contest]
        return sum(1 if rival > standing.accuracy else 0.5 * (rival == standing.accuracy) for rival in rivals) + 0.5

    means = {name: fmean(standing.accuracy for standing in own) for name, own in whole.items()}
    rows = [
        [name, _share(means[name]), f"{fmean(map(rank, whole[name])):.1f}"]
        + [f"{sum(not standing.is_worse for standing in whole[name])} of {len(contests)}"]
        for name in sorted(whole, key=lambda name: -means[name])
    ]
    left_out = [name for name in by_name if name not in whole]
    notes = [f"Left out, since they did not run once on each data set: {'; '.join(left_out)}."] * bool(left_out)
    return [Table(["Across data sets", "Mean accuracy", "Mean rank", "Not shown worse on"], rows, 1, notes)]


def _share(value: float | None) -> str:
    return NOT_APPLICABLE if value is None else f"{value:.3f}"


def _p_value(standing: Standing) -> str:
    if standing.p_value is None:
        return "best" if standing.rivals > 1 else NOT_APPLICABLE
    return "< 0.001" if standing.p_value < 0.001 else f"{standing.p_value:.3f}"
