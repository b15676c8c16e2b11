"""Group cells that differ in nothing but their seed, and say what tells the groups apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from cbmbench.files import digest
from cbmbench.results import Result, StoredCell
from cbmbench.sources import noted_sources


@dataclass
class Group:
    cells: list[StoredCell]
    name: str

    @property
    def first(self) -> Result:
        return self.cells[0].result

    @cached_property
    def finished(self) -> list[dict[str, Any]]:
        return [cell.summary() for cell in self.cells if cell.result.status == "ok"]

    def mean_and_spread(self, figure: str) -> tuple[float | None, float | None]:
        """The spread is the sample standard deviation over seeds."""
        values = [summary[figure] for summary in self.finished if summary[figure] is not None]
        return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def settings_of(result: Result) -> dict[str, str]:
    """Everything but the seed that can move a figure, the most telling first."""
    used = {role: identity for role, identity in result.models.items() if role != "torch"}
    return {
        "shots": str(result.shots),
        "split": result.eval_split,
        "rows": str(result.n_test),
        **{role: identity.name.removeprefix("embedder:") for role, identity in used.items()},
        "judged rows": str(result.concept_sample or 0),
        "precision": "/".join(sorted({model.precision for model in result.models.values() if model.precision})),
        "data": result.data_fingerprint[:6],
        "parameters": digest([result.params, result.file_fingerprints])[:6],
        "model versions": digest({role: [model.key, model.context_window] for role, model in used.items()})[:6],
        "code": result.source_fingerprint[:6],
    }


def group_cells(cells: Sequence[StoredCell]) -> list[Group]:
    by_name: dict[tuple[str, str], list[StoredCell]] = {}
    for cell in cells:
        by_name.setdefault((cell.result.dataset, cell.result.variant), []).append(cell)
    datasets = list(dict.fromkeys(dataset for dataset, _ in by_name))
    mixed = _mixed_data(cells)
    return [
        group
        for dataset in datasets
        for (own, variant), namesakes in by_name.items()
        if own == dataset
        for group in _split(variant, namesakes, dataset in mixed)
    ]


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


def _split(variant: str, cells: list[StoredCell], names_data: bool) -> list[Group]:
    by_settings: dict[str, dict[int, StoredCell]] = {}
    for cell in sorted(cells, key=lambda cell: cell.result.finished):
        if cell.result.status == "ok":  # of two equal cells, the later counts
            by_settings.setdefault(digest(settings_of(cell.result)), {})[cell.result.seed] = cell
    sets = [[by_seed[seed] for seed in sorted(by_seed)] for by_seed in by_settings.values()] or [cells]
    described = [settings_of(own[0].result) for own in sets]
    telling = ["data"] * names_data
    # Shots, split and rows get columns of their own when they differ.
    for setting in dict.fromkeys(name for settings in described for name in settings):
        if _distinct(described, [*telling, setting]) > _distinct(described, telling):
            telling.append(setting)
    named = [name for name in telling if name not in ("shots", "split", "rows")]
    return [
        Group(own, variant + (f" ({', '.join(f'{n} {settings.get(n)}' for n in named)})" if named else ""))
        for own, settings in zip(sets, described, strict=True)
    ]


def _distinct(described: list[dict[str, str]], names: list[str]) -> int:
    return len({tuple(settings.get(name) for name in names) for settings in described})
