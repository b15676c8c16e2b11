"""The tables that compare AnchorCBM with its rivals and with itself."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from cbmbench.metrics.concept_check import HIGHEST
from cbmbench.metrics.statistics import Gap, mean_gap
from cbmbench.results import StoredCell
from cbmbench.tables.formats import NOT_APPLICABLE, Table
from cbmbench.tables.groups import Group
from tools.results_page.claims import accuracy
from tools.results_page.sections import compact, gap_text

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
        means = [mean_of(groups[OURS], "majority_accuracy"), *(mean_of(side, "accuracy") for side in groups.values())]
        leads = [gap_text(lead(groups[name], groups[SETFIT]), 2) for name in (OURS, WITH_UNLABELLED)]
        rows.append([scope, seeds, *(f"{mean:.3f}" for mean in means), *leads])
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
        rare = fmean(not check.passed and check.texts <= HIGHEST for check in checks)
        rows.append(
            [variant, str(len(results)), str(len(checks)), *(f"{x:.0%}" for x in (passed, rare, 1 - passed - rare))]
        )
    headings = ["Method", "Fits", "Concepts", "Passed", "Too seldom found", "Found, but ranked badly"]
    return compact(Table(headings, rows, 1).markdown())


def people_table(cells: Sequence[StoredCell]) -> str:
    """A control is no row of its own: those with irrelevant concepts fill the last column."""
    controls = by_variant([cell for cell in cells if cell.result.control == "irrelevant"])
    irrelevant = {groups[0].first.control_of: groups for groups in controls.values()}
    rows = []
    for name, groups in by_variant([cell for cell in cells if not cell.result.control]).items():
        row = [name, seed_counts(groups), *(_shown(groups, figure) for figure in PEOPLE_FIGURES)]
        rows.append(row + ([_shown(irrelevant[groups[0].first.cell], "accuracy")] if controls else []))
    headings = ["Method", "Seeds", *PEOPLE_FIGURES.values(), *["With irrelevant concepts"] * bool(controls)]
    return compact(Table(headings, rows, 1).markdown())


def ablation_table(cells: Sequence[StoredCell]) -> str:
    figures = {"accuracy": "Mean", "concept_auc_within_classes": "AUC within classes", "concept_kappa": "Kappa"}
    variants = by_variant(cells)
    rows = [
        [name, *(_shown([group], "accuracy") for group in groups), *(_shown(groups, figure) for figure in figures)]
        for name, groups in variants.items()
    ]
    datasets = [group.first.dataset for group in variants[OURS]]
    return compact(Table(["Method", *datasets, *figures.values()], rows, 1).markdown())


def tuning_of_setfit(cells: Sequence[StoredCell]) -> str:
    rates = {groups[0].first.params["learning_rate"]: groups for groups in by_variant(cells).values()}
    return ", ".join(f"{_shown(rates[rate], 'accuracy')} at {rate:g}" for rate in sorted(rates))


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


def mean_of(groups: Sequence[Group], figure: str) -> float:
    return fmean(group.finished[figure].mean() for group in groups)


def seed_counts(groups: Sequence[Group]) -> str:
    counts = sorted({len(group.cells) for group in groups})
    return f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])


def _shown(groups: Sequence[Group], figure: str) -> str:
    is_known = all(group.finished[figure].notna().all() for group in groups)
    return f"{mean_of(groups, figure):.3f}" if is_known else NOT_APPLICABLE
