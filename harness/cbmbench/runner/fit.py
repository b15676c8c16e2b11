"""`fit`: one model from every labelled row. Its folder is a run with a single cell."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from cbmbench.data.labels import folded
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import whole_sample, with_unlabelled
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.results.cells import StoredCell
from cbmbench.results.schema import CELLS_FOLDER, FIT_CELL, Result
from cbmbench.results.sources import noted_sources
from cbmbench.runner.cell import Cell
from cbmbench.runner.estimate import Forecast, forecast_cell, with_what_is_left
from cbmbench.runner.plan import Planner
from cbmbench.runner.refit import EarlierFit
from cbmbench.runner.run import open_run, run_cells
from cbmbench.workspace.experiment import configs_of, expand, make_settings
from cbmbench.workspace.folds import all_folds, chosen_folds
from cbmbench.workspace.model_files import require_saving, training_files
from cbmbench.workspace.settings import DEFAULT_METHOD, FitSettings
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


def fit_settings(method: str | None, options: Mapping[str, Any]) -> FitSettings:
    return cast(FitSettings, make_settings(None, {**options, "methods": [method or DEFAULT_METHOD]}, FitSettings))


def fit_model(settings: FitSettings, folder: Path, description: str | None) -> StoredCell:
    """The first of the `datasets` is a file or a config, and any others are further files of its rows."""
    with Workspace(settings) as workspace:
        cell = _plan(settings, description, Planner(workspace, will_call=True))
    _check_target(folder, cell)
    with open_run(folder, settings) as workspace:
        if not settings.overwrite:
            cell = replace(cell, earlier=EarlierFit.read(folder / CELLS_FOLDER / FIT_CELL, workspace.store.cache_dir))
        (stored,) = run_cells([cell], folder, workspace)
    report = folder / "report.html"
    if stored.result.status == "ok" and report.exists() and report.stat().st_mtime < stored.folder.stat().st_mtime:
        log.warning("%s describes the earlier model. Write it again with 'cbmbench report'.", report)
    return stored


def forecast_fit(settings: FitSettings, description: str | None) -> list[Forecast]:
    with Workspace(settings) as workspace:
        cell = _plan(settings, description, Planner(workspace, will_call=False))
        folds = chosen_folds(cell.variant.create(), cell.sample.task, settings.folds, cell.context(workspace), {})
        scored = replace(cell, sample=cell.sample.scoring([at for fold in folds for at in fold]))
        return with_what_is_left(forecast_cell(scored, workspace, fits=(1, 1 + len(folds))), workspace)


def _plan(settings: FitSettings, description: str | None, planner: Planner) -> Cell:
    (config,), (variant,) = (
        configs_of(settings.model_copy(update={"datasets": settings.datasets[:1]})),
        expand(settings),
    )
    if (more_files := [*config.more_files, *map(Path, settings.datasets[1:])]) and not config.files:
        raise InputError(f"{config.name} has no file of its own, so no other can be added. Give it alone.")
    config = config.model_copy(update={"description": description or config.description, "more_files": more_files})
    require_saving(variant.create(), variant.method)
    planner.check_options(settings, [variant])
    planner.workspace.models().identity("embedder")
    dataset = load_dataset(config, settings.data_dir, to_test=False)
    sample = whole_sample(dataset, settings.seeds[0])
    if variant.type.takes_unlabelled_texts:
        sample = with_unlabelled(sample, dataset, settings.unlabelled)
    all_folds(sample.task, settings.folds)  # refuses rows that cannot be split
    return planner.final_cell(variant, dataset, sample, settings)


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
