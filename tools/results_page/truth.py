"""The tables that say whether the methods' concepts mean their names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cbmbench.files import read_json
from cbmbench.formats import Table
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import Group
from cbmbench.tables import truth
from cbmbench.tables.columns import COLUMNS
from cbmbench.workspace.experiment import expand, make_settings
from tools.results_page.sections import compact, control_text, mean_text

COUNTERFACTUALS = {
    "counterfactual_right_way": "Moves the right way",
    "counterfactual_others_moved": "Others move",
    "counterfactual_icace_error": "ICaCE error",
    "counterfactual_icace_error_of_no_change": "Error of no change",
    "leakage": "Leakage",
    "accuracy_with_reference_labels": "Accuracy with people's labels",
}


def judge_records(folder: Path) -> list[dict[str, Any]]:
    return [record for file in sorted(folder.glob("*.json")) for record in read_json(file)]


def agreement(records: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """By judge and data set, for the notes under users' tables."""
    kappas: dict[str, dict[str, float]] = {}
    for record in records:
        kappas.setdefault(record["judge"].removeprefix("local:"), {})[record["dataset"]] = round(record["kappa"], 2)
    return kappas


def headline_table(groups: Sequence[Group]) -> str:
    rows = [
        [group.name, mean_text([group], "accuracy"), control_text(group, "irrelevant", "accuracy")]
        + [mean_text([group], "human_concept_auc_within_classes"), truth.passed(group).text.rstrip(" †‡")]
        for group in groups
    ]
    header = ["Method", "Accuracy", "With irrelevant concepts", "AUC within classes", "Pass the check"]
    return compact(Table(header, rows, 1).markdown())


def concepts_table(groups: Sequence[Group]) -> str:
    columns = {
        "AUC": truth.concept_metric("auc"),
        "AUC within classes": truth.concept_metric("auc_within_classes"),
        "Kappa": truth.concept_metric("kappa"),
        "Pass the check": truth.passed,
    }
    rows = [
        [group.name, str(len(group.cells)), COLUMNS["accuracy"](group).text, mean_text([group], "macro_f1")]
        + [column(group).text for column in columns.values()]
        for group in groups
    ]
    return compact(Table(["Method", "Seeds", "Accuracy", "Macro-F1", *columns], rows, 1).markdown())


def controls_table(groups: Sequence[Group]) -> str:
    rows = [
        [group.name, str(control.first.control), COLUMNS["accuracy"](control).text, mean_text([control], "macro_f1")]
        + [truth.needs_meaning(control).text, _most_called_present(control)]
        for group in groups
        for control in group.controls
    ]
    header = ["Method", "Control", "Accuracy", "Macro-F1", "Needs meaning", "Called present, at most"]
    return compact(Table(header, rows, 2).markdown())


def counterfactuals_table(groups: Sequence[Group]) -> str:
    rows = [[group.name, *(mean_text([group], key) for key in COUNTERFACTUALS)] for group in groups if group.controls]
    return compact(Table(["Method", *COUNTERFACTUALS.values()], rows, 1).markdown())


def check_table(cells: Sequence[StoredCell]) -> str:
    """Without TBM, whose activations here are the judge's own verdicts."""
    frame = pd.DataFrame(
        {"dataset": result.dataset, "verdict": "passed" if check.passed else "failed"} | score.model_dump()
        for result in (cell.result for cell in cells)
        if not result.control and result.method != "tbm"
        for check, score in zip(result.concept_checks, result.human_concept_scores, strict=True)
    )
    rows = [
        [
            *map(str, names),
            str(len(part)),
            *(f"{part[key].mean():.2f}" for key in ("auc", "auc_within_classes", "kappa")),
        ]
        + [f"{(part['auc_within_classes'].dropna() < 0.6).mean():.0%}"]
        for names, part in frame.groupby(["dataset", "verdict"])
    ]
    header = ["Data set", "Check", "Concepts", "AUC", "AUC within classes", "Kappa", "Under 0.6 within classes"]
    return compact(Table(header, rows, 2).markdown())


def missing_cells(experiment: Path, cells: Sequence[StoredCell]) -> Iterator[str]:
    settings = make_settings(experiment, {})
    stored = {(cell.result.variant, cell.result.dataset, cell.result.seed) for cell in cells}
    for variant in expand(settings):
        for dataset in settings.datasets:
            if seeds := [str(seed) for seed in settings.seeds if (variant.name, dataset, seed) not in stored]:
                yield f"`{variant.name}` on `{dataset}` with the seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}"


def _most_called_present(control: Group) -> str:
    shares = control.finished["called_present"].dropna()
    return f"{shares.max():.1%}" if len(shares) else "refused to fit"
