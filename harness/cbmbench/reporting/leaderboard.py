"""Tables of standings: each data set's contest, and the methods across data sets."""

from collections.abc import Sequence
from statistics import fmean

from cbmbench.reporting.formats import NOT_APPLICABLE, Table
from cbmbench.reporting.grouping import data_notes
from cbmbench.reporting.standings import Standing

WORSE = "*"
WORSE_NOTE = f"{WORSE} Worse than the best on the same rows (paired test, Holm-corrected, p < 0.05)."
UNRANKED_NOTE = "No ranking across data sets: that needs two methods, each with the same settings on every data set."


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
