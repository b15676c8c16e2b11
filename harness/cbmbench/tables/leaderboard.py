"""Rank methods, with an interval for each accuracy and a test against the best on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmbench.metrics.statistics import LEVEL, accuracy_interval, effective_size, holm, paired_p_value
from cbmbench.tables.formats import NOT_APPLICABLE, Table
from cbmbench.tables.groups import Group, data_notes
from cbmbench.tables.scores import figure_text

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
        if group.finished.empty:
            continue
        rows = [cell.predictions() for cell in group.cells]
        right = np.array([[row.gold == row.predicted for row in seed_rows] for seed_rows in rows])
        scored = [tuple(row.index for row in seed_rows) for seed_rows in rows]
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
    is_unranked = not across and len({standing.group.first.dataset for standing in ranked}) > 1
    unparsed = any(standing.group.has_unparsed for standing in ranked)
    header = ["Data set", "Method", "Accuracy", *["Unparsed"] * unparsed, "Runs", "SD over runs"]
    contests = Table(
        [*header, "95% interval over test rows", "p against the best"],
        [
            [standing.group.first.dataset, standing.group.name, f"{standing.accuracy:.3f}{WORSE * standing.is_worse}"]
            + [figure_text(standing.group, "unparsed")] * unparsed
            + [str(len(standing.group.finished)), _share(standing.group.mean_and_spread("accuracy")[1])]
            + [" to ".join(map(_share, standing.interval)), _p_value(standing)]
            for standing in ranked
        ],
        text_columns=2,
        notes=[WORSE_NOTE, "The interval and the test cover the choice of test texts, not that of the shots."]
        + data_notes([cell for standing in ranked for cell in standing.group.cells])
        + [UNRANKED_NOTE] * is_unranked,
    )
    return [contests, *across]


def _across_data_sets(ranked: Sequence[Standing]) -> list[Table]:
    frame = pd.DataFrame(
        [
            (s.group.name, s.contest, s.accuracy, not s.is_worse, s.group.mean_and_spread("unparsed")[0] or 0)
            for s in ranked
        ],
        columns=["name", "contest", "accuracy", "holds_up", "unparsed"],
    )
    # A mean over fewer data sets would not be comparable.
    runs = pd.crosstab(frame["name"], frame["contest"])
    whole = frame[frame["name"].map((runs == 1).all(axis=1))]
    if runs.shape[1] < 2 or whole["name"].nunique() < 2:
        return []
    ranks = whole.assign(place=whole.groupby("contest")["accuracy"].rank(ascending=False))
    means = ranks.groupby("name", sort=False).agg(
        {"accuracy": "mean", "place": "mean", "holds_up": "sum", "unparsed": "sum"}
    )
    unparsed = bool(means["unparsed"].any())
    rows = [
        [str(row.Index), _share(row.accuracy), *[f"{round(row.unparsed, 1):g}"] * unparsed, f"{row.place:.1f}"]
        + [f"{row.holds_up} of {runs.shape[1]}"]
        for row in means.sort_values("accuracy", ascending=False, kind="stable").itertuples()
    ]
    left_out = frame["name"].drop(whole.index).unique()
    notes = [f"Left out, since they did not run once on each data set: {'; '.join(left_out)}."] * bool(len(left_out))
    header = ["Across data sets", "Mean accuracy", *["Unparsed"] * unparsed, "Mean rank", "Not shown worse on"]
    return [Table(header, rows, 1, notes)]


def _share(value: float | None) -> str:
    return NOT_APPLICABLE if value is None else f"{value:.3f}"


def _p_value(standing: Standing) -> str:
    if standing.p_value is None:
        return "best" if standing.rivals > 1 else NOT_APPLICABLE
    return "< 0.001" if standing.p_value < 0.001 else f"{standing.p_value:.3f}"
