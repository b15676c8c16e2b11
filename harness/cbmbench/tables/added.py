"""The metrics and layouts that plugins and users' files add. They are computed whenever a run is read."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbmbench import plugins
from cbmbench.api.scored_cell import ScoredCell
from cbmbench.errors import InputError
from cbmbench.formats import NOT_APPLICABLE, Table, as_csv, as_json
from cbmbench.results.cells import AddedMetric, StoredCell, read_cells
from cbmbench.results.groups import to_frame

log = logging.getLogger(__name__)


def read_runs(runs: Iterable[Path], figures: Iterable[str] = ()) -> list[StoredCell]:
    """With the plugins' metrics, and with those of the `figures` that are written as file.py:function."""
    distinct = {run.resolve(): run for run in runs}.values()
    return with_metrics([cell for run in distinct for cell in read_cells(run)], figures)


def metric_key(name: str) -> str:
    return place[1] if (place := plugins.in_file(name)) else name


def with_metrics(cells: Sequence[StoredCell], figures: Iterable[str] = ()) -> list[StoredCell]:
    """A plugin's broken metric is named in a warning and stops nothing else, unless it is among the `figures`."""
    asked, added = list(figures), [dict[str, AddedMetric]() for _ in cells]
    for name in dict.fromkeys([*(offer.name for offer in plugins.offers("metric")), *filter(plugins.in_file, asked)]):
        try:
            if cells and metric_key(name) in {*cells[0].summary(), *added[0]}:
                raise InputError(f"The metric '{metric_key(name)}' has the name of another figure. Rename it.")
            for metrics, metric in zip(added, _computed(name, cells), strict=True):
                metrics[metric_key(name)] = metric
        except InputError as error:
            if name in asked:
                raise
            log.warning("%s It is left out.", error)
    return [replace(cell, added_metrics=metrics) for cell, metrics in zip(cells, added, strict=True)]


def _computed(name: str, cells: Sequence[StoredCell]) -> list[AddedMetric]:
    function, metrics = plugins.load_function("metric", name), []
    for cell in cells:
        scored = _scored(cell) if cell.result.status == "ok" else None
        try:
            value = None if scored is None or (value := function(scored)) is None else float(value)
        except Exception as error:
            raise InputError(f"The metric '{name}' fails on {cell.folder} ({type(error).__name__}: {error}).") from None
        is_defined = value is not None and math.isfinite(value)
        metrics.append(AddedMetric(value if is_defined else None, getattr(function, "higher_is_better", True)))
    return metrics


def _scored(cell: StoredCell) -> ScoredCell:
    result, rows = cell.result, cell.predictions()
    return ScoredCell(
        method=result.method,
        params=dict(result.params),
        dataset=result.dataset,
        seed=result.seed,
        classes=tuple(result.classes or sorted({row.gold for row in rows})),
        concepts=tuple(result.concepts),
        gold=tuple(row.gold for row in rows),
        predicted=tuple(row.predicted for row in rows),
        scores=None if rows[0].scores is None else np.array([row.scores for row in rows]),
        activations=None if rows[0].activations is None else np.array([row.activations for row in rows]),
    )


def layout_table(cells: Sequence[StoredCell], name: str, format: str) -> str:
    """A layout turns the frame of cells into the frame to print."""
    function, cells_frame = plugins.load_function("layout", name), to_frame(cells)
    try:
        frame = pd.DataFrame(function(cells_frame))
    except Exception as error:
        raise InputError(f"The layout '{name}' fails ({type(error).__name__}: {error}). Mend it.") from None
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    header = [" ".join(map(str, part)).strip() if isinstance(part, tuple) else str(part) for part in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    if format == "json":
        return as_json([dict(zip(header, map(_jsonable, row), strict=True)) for row in rows])
    if format == "csv":
        return as_csv(header, rows)
    is_number = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    return Table(header, [list(map(_text, row)) for row in rows], [*is_number, True].index(True)).render(format)


def _jsonable(value: object) -> object:
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | list | dict | None)
    return value if is_plain else str(value)


def _text(value: object) -> str:
    return NOT_APPLICABLE if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
