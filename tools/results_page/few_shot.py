"""The tables that compare AnchorCBM with its rivals and with itself."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean

from cbmbench.metrics.statistics import Gap, mean_gap
from cbmbench.results import StoredCell, read_cells
from cbmbench.tables.formats import NOT_APPLICABLE, Table
from cbmbench.tables.groups import Group
from tools.results_page.claims import accuracy
from tools.results_page.sections import compact, gap_text

OURS = "anchorcbm"
DESIGNED_ON = ("sst2", "agnews", "dbpedia")
AUC_FIGURES = {"concept_auc": "Concept AUC", "concept_auc_within_classes": "AUC within classes"}


def cells_of(*runs: Path) -> list[StoredCell]:
    """A cell that several runs hold is taken from the first."""
    return list({cell.result.cell: cell for run in reversed(runs) for cell in read_cells(run)}.values())


def held_out_table(cells: Sequence[StoredCell]) -> str:
    """A row for each data set, then the means: the data sets that the design never saw are shown apart."""
    variants = {name: {group.first.dataset: group for group in groups} for name, groups in by_variant(cells).items()}
    ours = variants[OURS]
    rivals = [name for name in variants if name != OURS]
    rows = []
    for scope, datasets in scopes_of(list(ours)).items():
        groups = {name: [by_dataset[dataset] for dataset in datasets] for name, by_dataset in variants.items()}
        seeds = seed_counts([group for side in groups.values() for group in side])
        means = [f"{mean_of(side, 'accuracy'):.3f}" for side in groups.values()]
        leads = [gap_text(lead(groups[OURS], groups[rival]), len(rivals)) for rival in rivals]
        rows.append([scope, seeds, *means, *leads, f"{mean_of(groups[OURS], 'calls'):.0f}"])
    headings = ["Data set", "Seeds", *variants, *(f"Points over {rival}" for rival in rivals), "LLM calls"]
    return compact(Table(headings, rows, 1).markdown())


def accuracy_table(cells: Sequence[StoredCell]) -> str:
    variants = by_variant(cells)
    rows = []
    for name, groups in variants.items():
        against = _points_against_ours(name, variants)
        shown = ["{:.3f} ± {:.3f}".format(*group.mean_and_spread("accuracy")) for group in groups]
        rows.append([name, *shown, f"{mean_of(groups, 'accuracy'):.3f}", against, f"{mean_of(groups, 'calls'):.0f}"])
    datasets = [group.first.dataset for group in variants[OURS]]
    return compact(Table(["Method", *datasets, "Mean", f"Points against {OURS}", "Mean calls"], rows, 1).markdown())


def concepts_table(cells: Sequence[StoredCell]) -> str:
    rows = [
        [name, *(f"{mean_of(groups, figure):.3f}" for figure in AUC_FIGURES)]
        for name, groups in by_variant(cells).items()
    ]
    return compact(Table(["Method", *AUC_FIGURES.values()], rows, 1).markdown())


def many_classes_table(cells: Sequence[StoredCell]) -> str:
    variants = by_variant(cells)
    rows = []
    for name, groups in variants.items():
        quality = [f"{mean_of(groups, figure):.3f}" for figure in ("accuracy", "macro_f1")]
        against = _points_against_ours(name, variants)
        tokens = mean_of(groups, "input_tokens") + mean_of(groups, "output_tokens")
        minutes = (mean_of(groups, "fit_seconds") + mean_of(groups, "predict_seconds")) / 60
        rows.append([name, *quality, against, f"{mean_of(groups, 'calls'):.0f}", f"{tokens:,.0f}", f"{minutes:.1f}"])
    headings = ["Method", "Accuracy", "Macro F1", f"Points against {OURS}", "LLM calls", "Tokens", "Minutes"]
    return compact(Table(headings, rows, 1).markdown())


def scopes_of(datasets: Sequence[str]) -> dict[str, list[str]]:
    """The data sets behind each row of a table."""
    held_out = [dataset for dataset in datasets if dataset not in DESIGNED_ON]
    scopes = {dataset: [dataset] for dataset in (*held_out, *DESIGNED_ON) if dataset in datasets}
    return scopes | ({"Mean, held out": held_out} if len(held_out) > 1 else {}) | {"Mean, all": list(datasets)}


def by_variant(cells: Sequence[StoredCell]) -> dict[str, list[Group]]:
    """Judged and unjudged seeds count alike, since judging changes no prediction."""
    variants: dict[str, list[Group]] = {}

    def place(cell: StoredCell) -> tuple[str, str]:
        return cell.result.variant, cell.result.dataset

    for (variant, _), seeds in groupby(sorted(cells, key=lambda cell: (place(cell), cell.result.seed)), place):
        variants.setdefault(variant, []).append(Group(list(seeds), variant))
    return variants


def lead(groups: Sequence[Group], rivals: Sequence[Group]) -> Gap:
    return mean_gap([accuracy(ours.cells, rival.cells) for ours, rival in zip(groups, rivals, strict=True)])


def mean_of(groups: Sequence[Group], figure: str) -> float:
    return fmean(group.finished[figure].mean() for group in groups)


def _points_against_ours(name: str, variants: Mapping[str, Sequence[Group]]) -> str:
    return NOT_APPLICABLE if name == OURS else gap_text(lead(variants[name], variants[OURS]), len(variants) - 1)


def seed_counts(groups: Sequence[Group]) -> str:
    counts = sorted({len(group.cells) for group in groups})
    return f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
