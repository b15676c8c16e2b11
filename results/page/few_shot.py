"""The tables that compare AnchorCBM with its rivals and with itself."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from cbmbench.reporting.formats import NOT_APPLICABLE, Table
from cbmbench.reporting.grouping import Group, group_cells
from cbmbench.runs.results import read_cells
from results.page.claims import accuracy
from results.page.sections import compact, gap_text
from results.page.verdicts import mean_gap

OURS = "anchorcbm"


def accuracy_table(run: Path) -> str:
    variants = _by_variant(run)
    rows = []
    for name, groups in variants.items():
        gaps = [accuracy(own.cells, ours.cells) for own, ours in zip(groups, variants[OURS], strict=True)]
        against = NOT_APPLICABLE if name == OURS else gap_text(mean_gap(gaps), len(variants) - 1)
        shown = ["{:.3f} ± {:.3f}".format(*group.mean_and_spread("accuracy")) for group in groups]
        rows.append([name, *shown, f"{_mean(groups, 'accuracy'):.3f}", against, f"{_mean(groups, 'calls'):.0f}"])
    datasets = [group.first.dataset for group in variants[OURS]]
    return compact(Table(["Method", *datasets, "Mean", f"Points against {OURS}", "Mean calls"], rows, 1).markdown())


def concepts_table(run: Path) -> str:
    figures = {"concept_auc": "Concept AUC", "concept_auc_within_classes": "… within classes"}
    rows = [[name, *(f"{_mean(own, figure):.3f}" for figure in figures)] for name, own in _by_variant(run).items()]
    return compact(Table(["Method", *figures.values()], rows, 1).markdown())


def _by_variant(run: Path) -> dict[str, list[Group]]:
    variants: dict[str, list[Group]] = {}
    for group in sorted(group_cells(read_cells(run)), key=lambda group: (group.name, group.first.dataset)):
        variants.setdefault(group.name, []).append(group)
    return variants


def _mean(groups: Sequence[Group], figure: str) -> float:
    return fmean(fmean(cell[figure] for cell in group.finished) for group in groups)
