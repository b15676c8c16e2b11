"""Rank methods, with an interval for each accuracy and a test against the best on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cbmbench.metrics.statistics import (
    LEVEL,
    Gap,
    accuracy_interval,
    holm,
    mean_over_draws,
    paired_gap,
    paired_test,
    seeds_of,
)
from cbmbench.results import StoredCell
from cbmbench.tables import truth
from cbmbench.tables.figures import figure_text
from cbmbench.tables.formats import NOT_APPLICABLE, Table
from cbmbench.tables.groups import Group, data_notes

WORSE = "*"
WORSE_NOTE = f"{WORSE} Worse than the best on the same rows and seeds (paired test, Holm-corrected, p < 0.05)."
UNRANKED_NOTE = "No ranking across data sets: that needs two methods, each with the same settings on every data set."
TRUTH_KEYS = {
    "auc_within_classes": "AUC within classes",
    "share_passing_check": "Pass the check",
    "needs_meaning_irrelevant": "Needs meaning: irrelevant",
    "needs_meaning_shuffled": "Needs meaning: shuffled",
}
ACROSS_KEYS = {"mean_accuracy": "accuracy", "mean_rank": "place", "not_shown_worse_on": "holds_up"}


@dataclass(frozen=True)
class Standing:
    """`gap` and `p_value` are against the best, on the seeds that both have; None for the best, or without such seeds.

    `contest` numbers the sets of rows, and `rivals` is the number of groups on this one, itself included. They are
    ranked by `matched_accuracy`, which is over the seeds that all of them have, if there are any.
    """

    group: Group
    accuracy: float
    matched_accuracy: float
    interval: tuple[float, float]
    gap: Gap | None
    p_value: float | None
    is_best: bool
    rivals: int
    contest: int

    @property
    def is_worse(self) -> bool:
        return self.gap is not None and self.gap.value < 0 and self.p_value is not None and self.p_value < LEVEL

    @property
    def against_the_best(self) -> str:
        if self.p_value is None:
            return NOT_APPLICABLE if self.rivals == 1 else "best" if self.is_best else "no seed in common"
        return "< 0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"


def standings(groups: Sequence[Group]) -> list[Standing]:
    """Of the finished groups that are no controls: contest by contest, the best first."""
    contests: dict[object, dict[Group, pd.Series]] = {}
    for group in groups:
        if not group.finished.empty and not group.first.control:
            scored = dict.fromkeys(tuple(row.index for row in cell.predictions()) for cell in group.cells)
            key = group.first.data_fingerprint, group.first.eval_split, tuple(scored)
            contests.setdefault(key, {})[group] = outcomes_of(group.cells)
    return [standing for number, entrants in enumerate(contests.values()) for standing in _ranked(entrants, number)]


def outcomes_of(cells: Sequence[StoredCell]) -> pd.Series:
    return mean_over_draws([cell.outcomes() for cell in cells])


def _ranked(entrants: dict[Group, pd.Series], contest: int) -> list[Standing]:
    shared = sorted(set.intersection(*map(seeds_of, entrants.values())))
    matched = {group: float((right.loc[shared] if shared else right).mean()) for group, right in entrants.items()}
    best, *rest = sorted(entrants, key=lambda group: -matched[group])
    tested = {group: p for group in rest if (p := paired_test(entrants[group], entrants[best])) is not None}
    corrected = dict(zip(tested, holm(list(tested.values())), strict=True))
    return [
        Standing(
            group=group,
            accuracy=float(entrants[group].mean()),
            matched_accuracy=matched[group],
            interval=accuracy_interval(entrants[group]),
            gap=paired_gap(entrants[group], entrants[best]) if group in tested else None,
            p_value=corrected.get(group),
            is_best=group is best,
            rivals=len(entrants),
            contest=contest,
        )
        for group in (best, *rest)
    ]


def interval_notes(ranked: Sequence[Standing]) -> list[str]:
    has_several = {len({cell.result.seed for cell in standing.group.cells}) > 1 for standing in ranked}
    notes = {
        "With several seeds, the interval and the test cover the choice of shots and of test texts.": True
        in has_several,
        "With one seed, the interval and the test cover the choice of test texts, not that of the shots.": False
        in has_several,
        "Methods are ranked on the seeds that all have, and tested on those that they share with the best.": any(
            standing.accuracy != standing.matched_accuracy for standing in ranked
        ),
    }
    return [note for note, applies in notes.items() if applies]


def leaderboard_tables(ranked: Sequence[Standing], with_truth: bool = True) -> list[Table]:
    if not ranked:
        return []
    across = _across_data_sets(ranked)
    is_unranked = not across and len({standing.group.first.dataset for standing in ranked}) > 1
    unparsed = any(standing.group.has_unparsed for standing in ranked)
    groups = [standing.group for standing in ranked]
    beside = truth.filled(truth.IN_RANKINGS, groups) if with_truth else {}
    header = ["Data set", "Method", "Accuracy", *["Unparsed"] * unparsed, *beside, "Runs", "SD over runs"]
    contests = Table(
        [*header, "95% interval", "p against the best"],
        [
            [standing.group.first.dataset, standing.group.name, f"{standing.accuracy:.3f}{WORSE * standing.is_worse}"]
            + [figure_text(standing.group, "unparsed")] * unparsed
            + [column(standing.group).text for column in beside.values()]
            + [str(len(standing.group.finished)), _share(standing.group.mean_and_spread("accuracy")[1])]
            + [" to ".join(map(_share, standing.interval)), standing.against_the_best]
            for standing in ranked
        ],
        text_columns=2,
        notes=[WORSE_NOTE, *interval_notes(ranked), *(truth.truth_notes(groups) if beside else ())]
        + truth.mark_notes(groups, beside.values())
        + data_notes([cell for standing in ranked for cell in standing.group.cells])
        + [UNRANKED_NOTE] * is_unranked,
    )
    return [contests, *across]


def leaderboard_records(ranked: Sequence[Standing]) -> list[dict[str, object]]:
    """One for each row of the first table, with its method's figures of the second."""
    across = _means_across(ranked)[0].to_dict("index")

    def record(standing: Standing) -> dict[str, object]:
        group, first = standing.group, standing.group.first
        rivals = [rival.matched_accuracy for rival in ranked if rival.contest == standing.contest]
        return {
            **{"dataset": first.dataset, "variant": group.name, "method": first.method, "shots": first.shots},
            **{"eval_split": first.eval_split, "n_test": first.n_test, "seeds": len(group.finished)},
            "rank": 1 + sum(accuracy > standing.matched_accuracy + 1e-12 for accuracy in rivals),
            "accuracy": standing.accuracy,
            "accuracy_sd": group.mean_and_spread("accuracy")[1],
            "interval_low": standing.interval[0],
            "interval_high": standing.interval[1],
            "gap_to_best": standing.gap and standing.gap.value / 100,
            "p_value": standing.p_value,
            "is_best": standing.is_best,
            "is_worse": bool(standing.is_worse),
            "unparsed": group.mean_and_spread("unparsed")[0],
            "reference_labels": first.metrics.reference_labels,
            **{key: truth.IN_RANKINGS[title](group).value for key, title in TRUTH_KEYS.items()},
            **{key: across.get(group.name, {}).get(name) for key, name in ACROSS_KEYS.items()},
        }

    return list(map(record, ranked))


def _means_across(ranked: Sequence[Standing]) -> tuple[pd.DataFrame, Sequence[str]]:
    """By name, of the methods that ran once on each set of rows; and the names of the others."""
    frame = pd.DataFrame(
        [
            (s.group.name, s.contest, s.matched_accuracy, not s.is_worse, s.group.mean_and_spread("unparsed")[0] or 0)
            for s in ranked
        ],
        columns=["name", "contest", "accuracy", "holds_up", "unparsed"],
    )
    # A mean over fewer data sets would not be comparable.
    runs = pd.crosstab(frame["name"], frame["contest"])
    whole = frame[frame["name"].map((runs == 1).all(axis=1))]
    if runs.shape[1] < 2 or whole["name"].nunique() < 2:
        return pd.DataFrame(), []
    ranks = whole.assign(place=whole.groupby("contest")["accuracy"].rank(ascending=False))
    means = ranks.groupby("name", sort=False).agg(
        {"accuracy": "mean", "place": "mean", "holds_up": "sum", "unparsed": "sum"}
    )
    return means, frame["name"].drop(whole.index).unique()


def _across_data_sets(ranked: Sequence[Standing]) -> list[Table]:
    means, left_out = _means_across(ranked)
    if means.empty:
        return []
    unparsed = bool(means["unparsed"].any())
    rows = [
        [str(row.Index), _share(row.accuracy), *[f"{round(row.unparsed, 1):g}"] * unparsed, f"{row.place:.1f}"]
        + [f"{row.holds_up} of {len({standing.contest for standing in ranked})}"]
        for row in means.sort_values("accuracy", ascending=False, kind="stable").itertuples()
    ]
    notes = [f"Left out, since they did not run once on each data set: {'; '.join(left_out)}."] * bool(len(left_out))
    header = ["Across data sets", "Mean accuracy", *["Unparsed"] * unparsed, "Mean rank", "Not shown worse on"]
    return [Table(header, rows, 1, notes)]


def _share(value: float | None) -> str:
    return NOT_APPLICABLE if value is None else f"{value:.3f}"
