"""Rank methods, with an interval for each accuracy and a test against the best on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cbmbench.formats import NOT_APPLICABLE, Columns, Table, share
from cbmbench.metrics.statistics import (
    LEVEL,
    UNSTABLE_SPREAD,
    Gap,
    accuracy_interval,
    holm,
    mean_over_draws,
    paired_gap,
    paired_test,
    seeds_of,
)
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import Group, data_notes
from cbmbench.tables import truth
from cbmbench.tables.columns import COLUMNS

WORSE = "*"
WORSE_NOTE = f"{WORSE} Worse than the best on the same rows and seeds (paired test, Holm-corrected, p < 0.05)."
UNRANKED_NOTE = "No ranking across data sets: that needs two methods, each with the same settings on every data set."
TRUTH_KEYS = {
    "true_reasons": "True reasons",
    "auc_within_classes": "AUC within classes",
    "share_passing_check": "Pass the check",
    "needs_meaning_irrelevant": "Needs meaning: irrelevant",
    "needs_meaning_shuffled": "Needs meaning: shuffled",
}
ACROSS_KEYS = {"mean_accuracy": "accuracy", "mean_rank": "place", "not_shown_worse_on": "holds_up"}


@dataclass(frozen=True)
class Standing:
    """`gap` and `p_value` are against the best, on the seeds that both have; None for the best, or without such seeds.

    `comparison` numbers the sets of rows, and `rivals` is the number of groups on this one, itself included. They are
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
    comparison: int

    @property
    def is_worse(self) -> bool:
        return self.gap is not None and self.gap.value < 0 and self.p_value is not None and self.p_value < LEVEL

    @property
    def is_unstable(self) -> bool:
        return (self.group.mean_and_spread("accuracy")[1] or 0) > UNSTABLE_SPREAD

    @property
    def against_the_best(self) -> str:
        if self.p_value is None:
            return NOT_APPLICABLE if self.rivals == 1 else "best" if self.is_best else "no seed in common"
        return "< 0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"


def standings(groups: Sequence[Group]) -> list[Standing]:
    """Of the finished groups that are no controls: comparison by comparison, the best first."""
    comparisons: dict[object, dict[Group, pd.Series]] = {}
    for group in groups:
        if not group.finished.empty and not group.first.control:
            # By their hashes, so that another copy of the data compares. Those of `fit` are only numbers.
            first, scored = group.first, dict.fromkeys(tuple(cell.row_hashes()["scored"]) for cell in group.cells)
            key = first.data_fingerprint if first.is_final_model else first.dataset, first.eval_split, tuple(scored)
            comparisons.setdefault(key, {})[group] = outcomes_of(group.cells)
    return [standing for number, entrants in enumerate(comparisons.values()) for standing in _ranked(entrants, number)]


def outcomes_of(cells: Sequence[StoredCell]) -> pd.Series:
    return mean_over_draws([cell.outcomes() for cell in cells])


def _ranked(entrants: dict[Group, pd.Series], comparison: int) -> list[Standing]:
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
            comparison=comparison,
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
        "An unstable method varies so much between seeds that it never counts as not worse.": any(
            standing.is_unstable for standing in ranked
        ),
        "Methods are ranked on the seeds that all have, and tested on those that they share with the best.": any(
            standing.accuracy != standing.matched_accuracy for standing in ranked
        ),
    }
    return [note for note, applies in notes.items() if applies]


def leaderboard_tables(ranked: Sequence[Standing], with_truth: bool = True) -> list[Table]:
    if not ranked:
        return []
    across = _across_data_sets(ranked)
    by_group = {standing.group: standing for standing in ranked}
    groups = list(by_group)
    beside = truth.filled(truth.IN_RANKINGS, groups) if with_truth else {}
    unparsed = {"Unparsed": COLUMNS["unparsed"]} if any(group.has_unparsed for group in groups) else {}
    right = {
        "Accuracy": lambda group: share(by_group[group].accuracy) + (WORSE if by_group[group].is_worse else ""),
        **truth.as_texts(unparsed | beside),
        "Runs": truth.seeds,
        "SD over runs": lambda group: (
            share(group.mean_and_spread("accuracy")[1]) + (", unstable" if by_group[group].is_unstable else "")
        ),
        "95% interval": lambda group: " to ".join(map(share, by_group[group].interval)),
        "p against the best": lambda group: by_group[group].against_the_best,
    }
    notes = [WORSE_NOTE, *interval_notes(ranked), *(truth.truth_notes(groups) if beside else ())]
    notes += truth.mark_notes(groups, beside.values()) + data_notes([cell for group in groups for cell in group.cells])
    if not across and len({group.first.dataset for group in groups}) > 1:
        notes.append(UNRANKED_NOTE)
    return [Table.of(groups, truth.NAMES, right, notes), *across]


def leaderboard_records(ranked: Sequence[Standing]) -> list[dict[str, object]]:
    """One for each row of the first table, with its method's figures of the second."""
    across = _means_across(ranked)[0].to_dict("index")

    def record(standing: Standing) -> dict[str, object]:
        group, first = standing.group, standing.group.first
        rivals = [rival.matched_accuracy for rival in ranked if rival.comparison == standing.comparison]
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
            (
                s.group.name,
                s.comparison,
                s.matched_accuracy,
                not s.is_worse and (s.is_best or not s.is_unstable),
                s.group.mean_and_spread("unparsed")[0] or 0,
            )
            for s in ranked
        ],
        columns=["name", "comparison", "accuracy", "holds_up", "unparsed"],
    )
    # A mean over fewer data sets would not be comparable.
    runs = pd.crosstab(frame["name"], frame["comparison"])
    whole = frame[frame["name"].map((runs == 1).all(axis=1))]
    if runs.shape[1] < 2 or whole["name"].nunique() < 2:
        return pd.DataFrame(), []
    ranks = whole.assign(place=whole.groupby("comparison")["accuracy"].rank(ascending=False))
    means = ranks.groupby("name", sort=False).agg(
        {"accuracy": "mean", "place": "mean", "holds_up": "sum", "unparsed": "sum"}
    )
    return means, frame["name"].drop(whole.index).unique()


def _across_data_sets(ranked: Sequence[Standing]) -> list[Table]:
    means, left_out = _means_across(ranked)
    if means.empty:
        return []
    count = len({standing.comparison for standing in ranked})
    right: Columns[Any] = {
        "Mean accuracy": lambda row: share(row.accuracy),
        **({"Unparsed": lambda row: f"{round(row.unparsed, 1):g}"} if means["unparsed"].any() else {}),
        "Mean rank": lambda row: f"{row.place:.1f}",
        "Not shown worse on": lambda row: f"{row.holds_up} of {count}",
    }
    notes = [f"Left out, since they did not run once on each data set: {'; '.join(left_out)}."] if len(left_out) else []
    rows = means.sort_values("accuracy", ascending=False, kind="stable").itertuples()
    return [Table.of(rows, {"Across data sets": lambda row: str(row.Index)}, right, notes)]
