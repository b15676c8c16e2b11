"""The tables that say whether the methods' concepts mean their names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cbmbench.files import read_json
from cbmbench.formats import NOT_APPLICABLE, Table
from cbmbench.results.groups import Group
from cbmbench.tables import truth
from tools.results_page.figures import Shows, compact, mean, plain, spread

WORDINGS = ("", "-statements", "-phrases")
GOOD_AUC, BAD_AUC = 0.9, 0.6


def _under_control(kind: str) -> Shows:
    def show(group: Group) -> str:
        return next((mean("accuracy")(c) for c in group.controls if c.first.control == kind), NOT_APPLICABLE)

    return show


GIVEN: dict[str, Shows] = {
    "Accuracy": spread("accuracy"),
    "With irrelevant concepts": _under_control("irrelevant"),
    "With shuffled ones": _under_control("shuffled"),
    "AUC within classes": plain(truth.concept_metric("auc_within_classes")),
    "Kappa": plain(truth.concept_metric("kappa")),
    "Moves the right way": mean("counterfactual_right_way"),
    "Leakage": mean("leakage"),
}


def judge_records(folder: Path) -> list[dict[str, Any]]:
    return [record for file in sorted(folder.glob("*.json")) for record in read_json(file)]


def agreement(records: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """By judge and data set, for the notes under users' tables."""
    kappas: dict[str, dict[str, float]] = {}
    for record in (record for record in records if not record["dataset"].endswith(WORDINGS[1:])):
        kappas.setdefault(record["judge"].removeprefix("local:"), {})[record["dataset"]] = round(record["kappa"], 2)
    return kappas


def judges_table(records: Sequence[dict[str, Any]]) -> str:
    frame = pd.DataFrame(records).set_index(["judge", "dataset"])
    datasets = [name for name in frame.index.unique("dataset") if not name.endswith(WORDINGS[1:])]

    def kappas(judge: str, dataset: str) -> str:
        places = [place for wording in WORDINGS if (place := (judge, dataset + wording)) in frame.index]
        return ", ".join(f"{frame.loc[place, 'kappa']:.2f}" for place in places) or NOT_APPLICABLE

    rows = [
        [judge.rpartition("/")[2], *(kappas(judge, name) for name in datasets)]
        + [f"{frame.loc[(judge, 'cebab-phrases'), 'seconds_per_pair']:.3f}"]
        for judge in frame.index.unique("judge")
    ]
    return compact(Table(["Model", *datasets, "Seconds a pair"], rows, 1))


def check_table(trial: Path) -> str:
    """Good and bad detectors by data set, from what `tools.check_trial` wrote."""
    frame = pd.read_csv(trial)
    rows = [
        [
            title,
            name,
            str(len(part)),
            *(f"{(part['verdict'] == v).mean():.1%}" for v in ("passed", "undecided", "failed")),
        ]
        for title, alike in (("Good", frame[frame["auc"] > GOOD_AUC]), ("Bad", frame[frame["auc"] < BAD_AUC]))
        for name, part in [*alike.groupby("dataset"), ("all", alike)]
    ]
    return compact(Table(["Detectors", "Data set", "Count", "Passed", "Undecided", "Failed"], rows, 2))
