"""`fit`: one model from every labelled row. Its folder is a run with a single cell."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbmbench.accounting.usage import Tracker
from cbmbench.cache.store import Store
from cbmbench.data.labels import folded
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import whole_sample
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.results import CELLS_FOLDER, FIT_CELL, HELD_OUT, Result, StoredCell
from cbmbench.runner.context import CellContext
from cbmbench.runner.estimate import Forecast, forecast_cell
from cbmbench.runner.experiment import configs_of, expand, make_settings
from cbmbench.runner.folds import all_folds, chosen_folds
from cbmbench.runner.model_files import require_saving, training_files
from cbmbench.runner.models import Models
from cbmbench.runner.plan import Cell, check_concept_options, prepared
from cbmbench.runner.run import open_run, run_cells
from cbmbench.runner.settings import FitSettings
from cbmbench.sources import noted_sources

log = logging.getLogger(__name__)

DEFAULT_METHOD = "anchorcbm"


def fit_settings(method: str | None, options: Mapping[str, Any]) -> FitSettings:
    settings = make_settings(None, {**options, "methods": [method or DEFAULT_METHOD]}, FitSettings)
    assert isinstance(settings, FitSettings)
    return settings


def fit_model(settings: FitSettings, folder: Path, description: str | None) -> StoredCell:
    with Store(settings.cache_dir) as store:
        cell = _plan(settings, description, store, will_call=True)
    _check_target(folder, cell)
    with open_run(folder, settings) as store:
        (stored,) = run_cells([cell], folder, settings, store)
    report = folder / "report.html"
    if stored.result.status == "ok" and report.exists() and report.stat().st_mtime < stored.folder.stat().st_mtime:
        log.warning("%s describes the earlier model. Write it again with 'cbmbench report'.", report)
    return stored


def forecast_fit(settings: FitSettings, description: str | None) -> list[Forecast]:
    with Store(settings.cache_dir) as store:
        cell = _plan(settings, description, store, will_call=False)
        context = CellContext(cell.seed, Models(cell.settings, store.answers), store, Tracker())
        folds = chosen_folds(cell.variant.create(), cell.sample.task, settings.folds, context, {})
        scored = replace(cell, sample=cell.sample.scoring([at for fold in folds for at in fold]))
        return forecast_cell(scored, store, fits=(1, 1 + len(folds)))


def _plan(settings: FitSettings, description: str | None, store: Store, will_call: bool) -> Cell:
    (config,), (seed,) = configs_of(settings), settings.seeds
    config = config.model_copy(update={"description": description or config.description})
    (variant,) = expand(settings)
    require_saving(variant.create(), variant.method)
    check_concept_options(settings, [variant])
    models = Models(settings, store.answers)
    models.check(will_call)
    models.identity("embedder")
    dataset = load_dataset(config, settings.data_dir, to_test=False)
    plain = Cell.of(variant, dataset, seed, whole_sample(dataset, seed), settings)
    (cell,) = prepared([plain], dataset, settings, store, models)
    all_folds(cell.sample.task, settings.folds)
    return replace(cell, id=FIT_CELL, settings=cell.settings.model_copy(update={"eval_split": HELD_OUT}))


def _check_target(folder: Path, cell: Cell) -> None:
    """Only an earlier model is replaced: of the same file and columns, or else with `overwrite`."""
    cells = {path.name for path in (folder / CELLS_FOLDER).glob("[!.]*")}
    is_foreign = folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / CELLS_FOLDER).is_dir())
    if is_foreign or cells - {FIT_CELL}:
        raise InputError(f"--out {folder} exists, and is no model that 'fit' made. Give another name.")
    if cell.settings.overwrite:
        return
    mend = "Give another --out, or add --overwrite."
    files = training_files(folder / CELLS_FOLDER / FIT_CELL / "model")
    if files and not set(files) & set(cell.data_file_hashes):
        raise InputError(f"{folder} holds a model of another file. {mend}")
    with suppress(DamagedFileError, KeyError):
        config = noted_sources(folder)[Result.read(folder / CELLS_FOLDER / FIT_CELL).data_fingerprint].config
        earlier, now = (task.source(folder).columns for task in (config, cell.dataset))
        is_same_data = bool(files) or config.name == cell.dataset.name
        if not is_same_data or list(map(folded, earlier)) != list(map(folded, now)):
            raise InputError(f"{folder} holds a model of the columns {', '.join(earlier)} of {config.name}. {mend}")
