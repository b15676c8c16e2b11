"""Group cells that differ in nothing but their seed, and say what tells the groups apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

import pandas as pd

from cbmbench.files import digest
from cbmbench.results.cells import StoredCell, control_name
from cbmbench.results.schema import Result
from cbmbench.results.sources import noted_sources

# These get columns of their own when they differ; other settings are named beside the variant.
COLUMN_SETTINGS = ("shots", "split", "rows")
ALWAYS_NAMED = ("concepts", "llm", "annotator", "embedder")


@dataclass(eq=False)
class Group:
    """`controls` repeat its cells with other concepts. A control has, for each of its cells, the one it `repeats`."""

    cells: list[StoredCell]
    name: str
    controls: list["Group"] = field(default_factory=list)
    repeats: list[StoredCell] = field(default_factory=list)

    @property
    def first(self) -> Result:
        return self.cells[0].result

    @cached_property
    def finished(self) -> pd.DataFrame:
        return to_frame([cell for cell in self.cells if cell.result.status == "ok"])

    @property
    def has_unparsed(self) -> bool:
        return bool(self.mean_and_spread("unparsed")[0])

    def mean_and_spread(self, figure: str, place: int | str | None = None) -> tuple[float | None, float | None]:
        """The spread is the sample standard deviation over seeds. Of a list or a mapping, it takes one `place`."""
        values = self.finished.get(figure, pd.Series()).dropna()
        values = (values if place is None or values.empty else values.str.get(place)).dropna().astype(float)
        spread = 0.0 if values.nunique() == 1 else float(values.std())
        return float(values.mean()) if len(values) else None, spread if len(values) > 1 else None


def to_frame(cells: Sequence[StoredCell]) -> pd.DataFrame:
    """One row a cell, with the keys of `table --format json` as its columns."""
    return pd.DataFrame([cell.summary() for cell in cells])


def settings_of(result: Result) -> dict[str, str]:
    """Everything but the seed that can move a figure, the most telling first."""
    used = {role: identity for role, identity in result.models.items() if role != "torch"}
    return {
        "shots": str(result.shots),
        "split": result.eval_split,
        "rows": str(result.n_test),
        "concepts": result.concept_list or "own",
        **{role: identity.name.removeprefix("embedder:") for role, identity in used.items()},
        "reasoning effort": next(filter(None, (model.reasoning_effort for model in used.values())), "default"),
        "folds": str(result.notes.get("folds")),
        "unsure below": str(result.unsure_below),
        "unlabelled": str(result.n_unlabelled if result.is_final_model else None),
        "judged rows": str(result.concept_sample or 0),
        "precision": "/".join(sorted({model.precision for model in result.models.values() if model.precision})),
        "data": result.data_fingerprint[:6],
        "parameters": digest([result.params, result.file_fingerprints])[:6],
        "model versions": digest({role: [model.key, model.context_window] for role, model in used.items()})[:6],
        "code": result.source_fingerprint.rpartition(":")[2][:6],
    }


def group_cells(cells: Sequence[StoredCell]) -> list[Group]:
    """Data set by data set, each in the order of its cells, and each control after the group that it repeats."""
    real = {(cell.folder.parent, cell.result.cell, cell.result.fingerprint) for cell in cells}
    controls: dict[tuple[object, ...], list[StoredCell]] = {}
    others: list[StoredCell] = []
    for cell in cells:
        repeated = cell.folder.parent, cell.result.control_of, cell.result.control_of_fingerprint
        (controls.setdefault(repeated, []) if repeated in real else others).append(cell)

    frame, mixed = to_frame(others), _mixed_data(cells)
    groups = [
        group
        for dataset, of_dataset in frame.groupby("dataset", sort=False)
        for variant, namesakes in of_dataset.groupby("variant", sort=False)
        for group in _split(str(variant), [others[at] for at in namesakes.index], dataset in mixed)
    ]
    for group in groups:
        pairs = [
            (control, cell)
            for cell in group.cells
            for control in controls.get((cell.folder.parent, cell.result.cell, cell.result.fingerprint), ())
        ]
        for kind in sorted({str(control.result.control) for control, _ in pairs}):
            alike = [pair for pair in pairs if pair[0].result.control == kind]
            stored, repeats = zip(*([pair for pair in alike if pair[0].result.status == "ok"] or alike), strict=True)
            group.controls.append(Group(list(stored), control_name(group.name, kind), repeats=list(repeats)))
    return [member for group in groups for member in (group, *group.controls)]


def with_shots_in_names(groups: Sequence[Group]) -> list[Group]:
    """For a table without a column for them, if they differ."""
    differ = len({group.first.shots for group in groups}) > 1
    return [replace(group, name=f"{group.name}, {shots_text(group.first)}") if differ else group for group in groups]


def shots_order(group: Group) -> float:
    return inf if (shots := group.first.shots) == "all" else shots


def shots_text(result: Result) -> str:
    return "1 shot" if result.shots == 1 else f"{result.shots} shots"


def data_notes(cells: Sequence[StoredCell]) -> list[str]:
    """A note for each name that stands for different data."""

    def described(fingerprint: str, cell: StoredCell) -> str:
        source = noted_sources(cell.folder.parent.parent).get(fingerprint)
        files = " and ".join(f"{path.parent.name}/{path.name}" for path in (source.paths if source else ()))
        return f"data {fingerprint[:6]}" + (f" (read from {files})" if files else "")

    return [
        f"The rows of {name} come from different data: {'; '.join(described(*pair) for pair in versions.items())}."
        for name, versions in _mixed_data(cells).items()
    ]


def _mixed_data(cells: Sequence[StoredCell]) -> dict[str, dict[str, StoredCell]]:
    by_name: dict[str, dict[str, StoredCell]] = {}
    for cell in cells:
        by_name.setdefault(cell.result.dataset, {})[cell.result.data_fingerprint] = cell
    return {name: versions for name, versions in by_name.items() if len(versions) > 1}


def _split(variant: str, namesakes: list[StoredCell], names_data: bool) -> list[Group]:
    finished = [cell for cell in namesakes if cell.result.status == "ok"]
    if not finished:
        return [Group(namesakes, variant)]
    cells = sorted(finished, key=lambda cell: cell.result.finished)
    settings = pd.DataFrame([settings_of(cell.result) for cell in cells]).fillna("None")
    # Hashes of code can be compared only where they were made in one way.
    ways = [cell.result.source_fingerprint.rpartition(":")[0] for cell in cells]
    if settings["code"].groupby(pd.Series(ways)).nunique().max() == 1:
        settings["code"] = ""
    # Shots would tell such groups apart too, and a table or a plot would then put the gap down to the shots.
    telling = (["data"] if names_data else []) + [
        name for name in ALWAYS_NAMED if name in settings and settings[name].nunique() > 1
    ]
    for name in settings.columns.drop(telling):
        if len(settings.drop_duplicates([*telling, name])) > (len(settings.drop_duplicates(telling)) if telling else 1):
            telling.append(name)
    groups = []
    for _, alike in settings.groupby(list(settings.columns), sort=False):
        by_seed = {cells[at].result.seed: cells[at] for at in alike.index}  # of two equal cells, the later counts
        marks = ", ".join(f"{name} {alike[name].iloc[0]}" for name in telling if name not in COLUMN_SETTINGS)
        groups.append(Group([by_seed[seed] for seed in sorted(by_seed)], f"{variant} ({marks})" if marks else variant))
    return sorted(groups, key=shots_order)
