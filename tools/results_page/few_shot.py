"""The tables that compare AnchorCBM with black boxes."""

from collections.abc import Sequence

from cbmbench.formats import NOT_APPLICABLE, Table
from cbmbench.metrics.statistics import mean_gap
from cbmbench.papers.claims import gap_text
from cbmbench.papers.gaps import accuracy
from cbmbench.results.groups import Group
from tools.results_page.figures import REASONS, Shows, compact, mean, spread

OURS, UNLABELLED = "anchorcbm", " + 1000 unlabelled"
PAIRS = (OURS, "setfit"), (OURS, "tuned"), (OURS + UNLABELLED, "setfit"), (OURS + UNLABELLED, "tuned" + UNLABELLED)
PAIRS_WITH_MANY_LABELS = (OURS, "tuned"), (OURS, "probe")

COLUMNS: dict[str, Shows] = {
    "Accuracy": spread("accuracy"),
    "Without fallback": mean("accuracy_without_fallback"),
    "Decided by concepts": mean("decided_by_concepts"),
    **{title: REASONS[title] for title in ("Confirmed", "Swapped", "Recovered", "Pass the check")},
}


def leads_table(groups: Sequence[Group], pairs: Sequence[tuple[str, str]]) -> str:
    """In points of accuracy, with a paired 95% interval over seeds and rows."""
    placed = {(group.name, group.first.dataset): group.cells for group in groups}
    datasets, rows = sorted({dataset for _, dataset in placed}), []
    for ours, rival in pairs:
        gaps = [gap for name in datasets if (gap := accuracy(placed[ours, name], placed[rival, name]))]
        seeds = min(len(placed[side, name]) for side in (ours, rival) for name in datasets)
        rows.append([ours, rival, *(gap_text(gap, seeds) for gap in [*gaps, mean_gap(gaps)])])
    return compact(Table(["Method", "Against", *datasets, "Mean"], rows, 2))


def accuracy_table(groups: Sequence[Group]) -> str:
    """Methods by data sets."""
    placed = {(group.name, group.first.dataset): spread("accuracy")(group) for group in groups}
    names, datasets = (sorted(set(side)) for side in zip(*placed, strict=True))
    rows = [[name, *(placed.get((name, dataset), NOT_APPLICABLE) for dataset in datasets)] for name in names]
    return compact(Table(["Method", *datasets], rows, 1))
