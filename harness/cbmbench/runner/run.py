"""Run an experiment into a folder, redoing only what is missing, failed or stale."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cbmbench.accounting.pace import run_seconds_left
from cbmbench.cache.store import Store
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.files import digest, recover_folders
from cbmbench.results import CELLS_FOLDER, FAILED_RERUN_FILE, FIT_CELL, Result, StoredCell, has_result, read_cells
from cbmbench.runner.execute import execute
from cbmbench.runner.experiment import make_settings
from cbmbench.runner.model_files import LIBRARY_FILE, changed_by_someone, read_info, training_files
from cbmbench.runner.models import Models
from cbmbench.runner.plan import Cell, controls_of, plan
from cbmbench.runner.settings import Settings
from cbmbench.runner.user_methods import remember
from cbmbench.sources import DataSource, note_sources, noted_sources, relative_to_run
from cbmbench.stored_run import Run

log = logging.getLogger(__name__)

MODEL_SETTINGS = {"llm", "annotator", "judge", "embedder", "context_window", "reasoning_effort", "precision"}


def run(experiment: str | Path | None = None, **options: Any) -> Run:
    """Do what `cbmbench run` does. Options have the names of an experiment file's keys.

    Raises `InputError` before any work if something is wrong. A failed cell raises nothing: see its status.
    """
    return run_settings(make_settings(None if experiment is None else Path(experiment), options))


def run_settings(settings: Settings) -> Run:
    _cell_runner(settings)  # refuses before the data is loaded
    with Store(settings.cache_dir) as store:
        cells = plan(settings, store, Models(settings, store.answers), will_call=True)
    folder = settings.out or default_folder(cells)
    if (folder / CELLS_FOLDER / FIT_CELL).exists():
        raise InputError(f"{folder} holds a model that 'cbmbench fit' made. Use another --out.")
    with open_run(folder, settings) as store:
        cells = placed(cells, folder)
        attempts = run_cells(cells, folder, settings, store)
        controls = [
            control
            for cell, result in zip(cells, (attempt.result for attempt in attempts), strict=True)
            if result.status == "ok"
            for control in controls_of(cell, result.concepts, result.metrics.accuracy)
        ]
        return Run(folder, attempts + (run_cells(controls, folder, settings, store) if controls else []))


@contextmanager
def open_run(folder: Path, settings: Settings) -> Iterator[Store]:
    """The folder's one writer, with its one spend limit."""
    with _claimed(folder), Store(settings.cache_dir, folder, settings.budget, settings.max_calls) as store:
        yield store


def run_cells(cells: Sequence[Cell], folder: Path, settings: Settings, store: Store) -> list[StoredCell]:
    """Returns how each cell's last attempt ended. Cells that use the same models run together."""
    for name, warning in dict.fromkeys((cell.dataset.name, text) for cell in cells for text in cell.sample.warnings):
        log.warning("%s: %s", name, warning)
    for cell in () if settings.overwrite else cells:
        place = folder / CELLS_FOLDER / cell.id
        if (file := changed_by_someone(place / "model")) and not _is_fresh(
            cell, place, Models(cell.settings, store.answers)
        ):
            raise InputError(f"{file} was edited or added, and would be lost. Move it elsewhere, or add --overwrite.")
    note_sources(folder, {cell.data_fingerprint: cell.dataset for cell in cells}.items(), settings.data_dir)
    for name, code in {(cell.variant.method, cell.variant.code) for cell in cells if cell.variant.code}:
        remember(code, name, store.cache_dir)
    log.info("Results go to %s", folder)
    by_models: dict[str, list[Cell]] = {}
    for cell in cells:
        by_models.setdefault(cell.settings.model_dump_json(include=MODEL_SETTINGS), []).append(cell)
    for alike in by_models.values():
        models = Models(alike[0].settings, store.answers)
        places = {folder / CELLS_FOLDER / cell.id: cell for cell in alike}
        waiting = {place: cell for place, cell in places.items() if not _is_fresh(cell, place, models)}
        if len(waiting) < len(alike):
            log.info("%d of %d cells are up to date", len(alike) - len(waiting), len(alike))
        if waiting:
            _cell_runner(settings)(waiting, settings, store, models)
    return read_cells(folder, [cell.id for cell in cells], last_attempts=True, strict=True) if cells else []


def _cell_runner(settings: Settings) -> Callable[[Mapping[Path, Cell], Settings, Store, Models], None]:
    if settings.scheduler and settings.jobs > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses those of a cluster. Give one of them.")
    if not settings.scheduler and settings.jobs == 1:
        return _run_in_turn
    if find_spec("distributed") is None:
        raise InputError("--jobs and --scheduler need Dask. In cbmbench's folder, run: pip install '.[dask]'")
    from cbmbench.runner.cluster.dispatch import run_on_workers

    return run_on_workers


def _run_in_turn(cells: Mapping[Path, Cell], settings: Settings, store: Store, models: Models) -> None:
    methods, seconds = [cell.variant.method for cell in cells.values()], list[float]()
    for number, (place, cell) in enumerate(cells.items(), start=1):
        minutes, start = round(run_seconds_left(methods, seconds) / 60), time.monotonic()
        log.info(
            "[%d/%d] %s%s", number, len(cells), cell.title, f"; about {minutes:,} min left in the run" * bool(minutes)
        )
        execute(cell, place, store, models)
        seconds.append(time.monotonic() - start)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        (folder / CELLS_FOLDER).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or use another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use another --out.") from None
    try:
        recover_folders(folder / CELLS_FOLDER)
        yield
    finally:
        lock.release()


def _is_fresh(cell: Cell, folder: Path, models: Models) -> bool:
    if not has_result(folder):
        return False
    (folder / FAILED_RERUN_FILE).unlink(missing_ok=True)  # this attempt takes its place
    try:
        result = StoredCell.read(folder).result
        # A run's model that was deleted to save space, or left out of version control, stays deleted.
        is_there = {file.name for file in (folder / "model").glob("[!.]*")} - {LIBRARY_FILE}
        if result.status == "ok" and (is_there or result.is_final_model):
            read_info(folder / "model")
    except DamagedFileError as error:
        log.warning("%s That cell is run again.", str(error).partition(". ")[0] + ".")
        return False
    if result.status != "ok" or result.fingerprint != cell.fingerprint or not models.are_current(result.models):
        return False
    if cell.is_judged and result.concepts and not result.concept_checks and not cell.settings.replay:
        return False  # a replay or a spend limit left them unchecked
    # A price is its two rates; the date on which they were looked up changes nothing.
    then_and_now = [(price, models.price(name)) for name, price in result.prices.items()]
    return all((then and then.rates) == (now and now.rates) for then, now in then_and_now)


def default_folder(cells: Sequence[Cell]) -> Path:
    """The same command finds the same folder, and so carries on."""
    folder = Path("runs", f"{cells[0].id.rpartition('-')[0]}-{digest(sorted(cell.id for cell in cells))[:6]}")
    other = Path(f"{folder}-{digest(sorted({_location(cell, folder) for cell in cells}))[:6]}")
    return other if other.exists() or any(_is_taken(folder, cell) for cell in cells) else folder


def placed(cells: Sequence[Cell], run: Path) -> list[Cell]:
    """A cell whose folder holds the result of other files with the same names gets a longer id."""

    def place(cell: Cell) -> Cell:
        location = _location(cell, run)
        other = f"{cell.id}-{location[:6]}"
        moves = (run / CELLS_FOLDER / other).exists() or _is_taken(run, cell)
        return replace(cell, id=other if moves else cell.id, location=location)

    return list(map(place, cells))


def _location(cell: Cell, run: Path) -> str:
    paths = [*_data_paths(cell), *cell.variant.files]
    paths += [file] if cell.concept_list and isinstance(file := cell.settings.concepts, Path) else []
    return digest([relative_to_run(path, run).as_posix() for path in paths])


def _data_paths(cell: Cell) -> list[Path]:
    return DataSource(config=cell.dataset, data_dir=cell.settings.data_dir).paths


def _is_taken(run: Path, cell: Cell) -> bool:
    """The same content elsewhere is the same file moved, and other content at the same path is that file edited."""
    folder = run / CELLS_FOLDER / cell.id
    try:
        stored = Result.read(folder) if has_result(folder) else None
    except DamagedFileError:
        return _may_be_of_another_file(run, cell)
    content = cell.data_fingerprint, cell.file_contents
    if stored is None or (stored.data_fingerprint, stored.file_fingerprints) == content:
        return False
    if stored.location:
        return stored.location != _location(cell, run)
    # Earlier results do not say where their files lay, but their run notes it for the data.
    source = noted_sources(run).get(stored.data_fingerprint)
    return stored.data_fingerprint != cell.data_fingerprint and (source is None or source.paths != _data_paths(cell))


def _may_be_of_another_file(run: Path, cell: Cell) -> bool:
    """For a folder whose result is damaged."""
    if hashes := training_files(run / CELLS_FOLDER / cell.id / "model"):
        return not set(hashes) & set(cell.data_file_hashes)
    others = [source for known, source in noted_sources(run).items() if known != cell.data_fingerprint]
    return any(source.config.name == cell.dataset.name and source.paths != _data_paths(cell) for source in others)
