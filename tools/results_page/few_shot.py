"""The tables that compare AnchorCBM with its rivals and with itself."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from tools.results_page.gaps import accuracy

from cbmbench.formats import Table
from cbmbench.metrics.statistics import Gap, mean_gap
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import Group, group_cells
from tools.results_page.sections import compact, control_text, gap_text, mean_text

OURS, WITH_UNLABELLED, SETFIT = "anchorcbm", "anchorcbm + 1000 unlabelled", "setfit[learning_rate=0.0001]"
UNSEEN = ("trec", "hwu64", "financial_phrasebank")
PEOPLE_FIGURES = {
    "accuracy": "Accuracy",
    "human_concept_auc": "AUC",
    "human_concept_auc_within_classes": "AUC within classes",
    "human_concept_kappa": "Kappa",
    "accuracy_with_reference_labels": "Accuracy with people's labels",
}


def against_setfit_table(cells: Sequence[StoredCell]) -> str:
    """A row for each data set, then the means: the data sets that the design never saw are shown apart."""
    variants = {name: {group.first.dataset: group for group in groups} for name, groups in by_variant(cells).items()}
    shown = {"probe": "probe", SETFIT: "setfit", OURS: OURS, WITH_UNLABELLED: "with unlabelled"}
    rows = []
    for scope, datasets in scopes_of(list(variants[OURS])).items():
        groups = {name: [variants[name][dataset] for dataset in datasets] for name in shown}
        seeds = seed_counts([group for side in groups.values() for group in side])
        means = [mean_text(side, "accuracy") for side in groups.values()]
        leads = [gap_text(lead(groups[name], groups[SETFIT]), 2) for name in (OURS, WITH_UNLABELLED)]
        rows.append([scope, seeds, mean_text(groups[OURS], "majority_accuracy"), *means, *leads])
    headings = ["Data set", "Seeds", "Majority", *shown.values(), "Points over setfit", "… with unlabelled"]
    return compact(Table(headings, rows, 1).markdown())


def checks_table(cells: Sequence[StoredCell]) -> str:
    """The judge reads on only if it finds a concept among the highest activations."""
    checked = [cell.result for cell in cells if cell.result.concept_checks]
    rows = []
    for variant in (OURS, WITH_UNLABELLED):
        results = [result for result in checked if result.variant == variant]
        checks = [check for result in results for check in result.concept_checks]
        passed = fmean(check.passed for check in checks)
        rare = fmean(not check.passed and check.texts <= 5 for check in checks)
        rows.append(
            [variant, str(len(results)), str(len(checks)), *(f"{x:.0%}" for x in (passed, rare, 1 - passed - rare))]
        )
    headings = ["Method", "Fits", "Concepts", "Passed", "Too seldom found", "Found, but ranked badly"]
    return compact(Table(headings, rows, 1).markdown())


def people_table(cells: Sequence[StoredCell]) -> str:
    """A control is no row of its own: those with irrelevant concepts fill the last column."""
    groups = sorted((group for group in group_cells(cells) if not group.first.control), key=lambda group: group.name)
    headings = ["Method", "Seeds", *PEOPLE_FIGURES.values()]
    rows = [
        [group.name, seed_counts([group]), *(mean_text([group], figure) for figure in PEOPLE_FIGURES)]
        for group in groups
    ]
    if any(group.controls for group in groups):
        headings.append("With irrelevant concepts")
        for row, group in zip(rows, groups, strict=True):
            row.append(control_text(group, "irrelevant", "accuracy"))
    return compact(Table(headings, rows, 1).markdown())


def ablation_table(cells: Sequence[StoredCell]) -> str:
    figures = {"accuracy": "Mean", "concept_auc_within_classes": "AUC within classes", "concept_kappa": "Kappa"}
    variants = by_variant(cells)
    rows = [
        [
            name,
            *(mean_text([group], "accuracy") for group in groups),
            *(mean_text(groups, figure) for figure in figures),
        ]
        for name, groups in variants.items()
    ]
    datasets = [group.first.dataset for group in variants[OURS]]
    return compact(Table(["Method", *datasets, *figures.values()], rows, 1).markdown())


def tuning_of_setfit(cells: Sequence[StoredCell]) -> str:
    rates = {groups[0].first.params["learning_rate"]: groups for groups in by_variant(cells).values()}
    return ", ".join(f"{mean_text(rates[rate], 'accuracy')} at {rate:g}" for rate in sorted(rates))


def scopes_of(datasets: Sequence[str]) -> dict[str, list[str]]:
    """The data sets behind each row of a table."""
    unseen = [dataset for dataset in datasets if dataset in UNSEEN]
    seen = [dataset for dataset in datasets if dataset not in UNSEEN]
    means = {"Mean, used in the design": seen, "Mean, unseen": unseen} if unseen else {}
    return {dataset: [dataset] for dataset in seen + unseen} | means | {"Mean, all": list(datasets)}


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


def seed_counts(groups: Sequence[Group]) -> str:
    counts = sorted({len(group.cells) for group in groups})
    return f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
