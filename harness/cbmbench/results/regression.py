"""Compare a run with a reference run, cell by cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

import numpy as np

from cbmbench.errors import InputError, abridged, unambiguous, unknown_name
from cbmbench.formats import plain
from cbmbench.metrics.registry import METRICS, SLIGHTLY
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.groups import settings_of
from cbmbench.results.schema import Result

# How far each metric may move, up or down. `predictions` is the share of rows whose label changes, and
# `activations` the mean movement of any one concept's, in its standard deviations.
TOLERANCES = {key: metric.tolerance for key, metric in METRICS.items() if metric.tolerance is not None}
TOLERANCES |= {"predictions": SLIGHTLY, "activations": 0.02}
ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    reference: Result
    moved: Sequence[str]
    settings: Sequence[str] = ()

    def __str__(self) -> str:
        result = self.reference
        lines = [*self.moved, *(f"setting {setting}" for setting in self.settings)]
        return plain(f"{result.variant} on {result.dataset}, seed {result.seed}:") + "".join(
            f"\n  {plain(n)}" for n in lines
        )


def parse_tolerances(given: Sequence[str]) -> dict[str, float]:
    tolerances = []
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if name not in TOLERANCES:
            raise unknown_name("metric in --tolerance", name, TOLERANCES)
        try:
            tolerance = float(value)
        except ValueError:
            tolerance = -1
        if not (isfinite(tolerance) and tolerance >= 0):
            raise InputError(f"--tolerance takes FIGURE=NUMBER, such as accuracy=0.02; not '{text}'.")
        tolerances.append((name, tolerance))
    return {**TOLERANCES, **unambiguous(tolerances, "--tolerance")}


def compare_runs(run: Path, reference: Path, tolerances: Mapping[str, float]) -> list[Comparison]:
    """One comparison for each finished cell of the reference."""
    if run.resolve() == reference.resolve():
        raise InputError(f"{run} is its own reference. Run the experiment into a new --out, and check that folder.")
    cells, expected = read_cells(run, last_attempts=True), read_cells(reference, strict=True)
    if not any(cell.result.status == "ok" for cell in expected):
        raise InputError(f"{reference} has no finished cell to compare with. Run its experiment again.")
    taken = {cell.result.cell for cell in expected}
    comparisons = []
    for old in (cell for cell in expected if cell.result.status == "ok"):
        if (new := _counterpart(old.result, cells, taken)) is None:
            comparisons.append(Comparison(old.result, ["missing from the run"]))
        elif new.result.status != "ok":
            comparisons.append(Comparison(old.result, [f"{new.result.status}: {new.result.reason}"]))
        else:
            moved = [*_moved_metrics(old, new, tolerances), *_moved_predictions(old, new, tolerances["predictions"])]
            moved += _moved_concepts(old, new, tolerances["activations"])
            comparisons.append(Comparison(old.result, moved, list(_changed_settings(old.result, new.result))))
    return comparisons


def _counterpart(old: Result, cells: Sequence[StoredCell], taken: set[str]) -> StoredCell | None:
    """The cell with the same id; or else, as other settings give another id, the latest with the same name."""
    same = [cell for cell in cells if cell.result.cell == old.cell]
    namesakes = [
        cell
        for cell in cells
        if cell.result.cell not in taken
        and (cell.result.variant, cell.result.dataset, cell.result.seed) == (old.variant, old.dataset, old.seed)
    ]
    return max(same or namesakes, key=lambda cell: cell.result.finished, default=None)


def _moved_metrics(old: StoredCell, new: StoredCell, tolerances: Mapping[str, float]) -> Iterator[str]:
    before, after = old.summary(), new.summary()
    for name, tolerance in tolerances.items():
        if (was := before.get(name)) is None:
            continue
        if (now := after[name]) is None:
            yield f"{name}: {was:.4g} -> not measured"
        elif abs(now - was) > tolerance + ROUNDING:
            yield f"{name}: {round(was, 4)} -> {round(now, 4)} (tolerance {tolerance:g})"


def _moved_predictions(old: StoredCell, new: StoredCell, tolerance: float) -> Iterator[str]:
    before, after = old.predictions(), new.predictions()
    if [(row.index, row.gold) for row in before] != [(row.index, row.gold) for row in after]:
        yield "predictions: other rows were scored"
        return
    changed = [str(was.index) for was, now in zip(before, after, strict=True) if was.predicted != now.predicted]
    if len(changed) / len(before) > tolerance + ROUNDING:
        yield f"predictions: {len(changed)} of {len(before)} changed, at index {abridged(changed)}"


def _moved_concepts(old: StoredCell, new: StoredCell, tolerance: float) -> Iterator[str]:
    names = [concept.name for concept in old.result.concepts]
    if changed := [
        f"'{was.name}'" for was, now in zip(old.result.concepts, new.result.concepts, strict=False) if was != now
    ]:
        yield f"concepts: another stands in the place of {abridged(changed)}"
    verdicts = zip(old.result.concept_checks, new.result.concept_checks, strict=False)
    if changed := [
        f"'{was.name}' {was.verdict} -> {now.verdict}" for was, now in verdicts if was.verdict != now.verdict
    ]:
        yield f"verdicts: {abridged(changed)}"
    before, after = (np.array([row.activations or () for row in cell.predictions()]) for cell in (old, new))
    if before.size and before.shape == after.shape:
        moved = np.abs(after - before).mean(axis=0) / before.std(axis=0).clip(np.abs(before).max() / 100 + ROUNDING)
        if changed := [
            f"'{name}' by {amount:.2g}" for name, amount in zip(names, moved, strict=True) if amount > tolerance
        ]:
            yield f"activations: {abridged(changed)} standard deviations (tolerance {tolerance:g})"


def _changed_settings(old: Result, new: Result) -> Iterator[str]:
    def described(result: Result) -> dict[str, object]:
        summed_up = {name: value for name, value in settings_of(result).items() if name != "parameters"}
        files = {f"content of {name}": content[:6] for name, content in result.file_fingerprints.items()}
        return summed_up | result.params | files | result.versions

    before, after = described(old), described(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"{name}: {before.get(name)} -> {after.get(name)}"
