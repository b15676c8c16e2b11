"""Run an experiment into a folder, redoing only what is missing, failed or stale."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from cbmbench.accounting.pace import run_seconds_left
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.files import digest, recover_folders
from cbmbench.results.bundles import unpack_in_place
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import CELLS_FOLDER, FAILED_RERUN_FILE, FIT_CELL, Result, has_result
from cbmbench.results.sources import DataSource, note_sources, noted_sources, relative_to_run
from cbmbench.runner.cell import Cell
from cbmbench.runner.execute import execute
from cbmbench.runner.plan import Planner, controls_of
from cbmbench.workspace.model_files import LIBRARY_FILE, changed_by_someone, read_info, training_files
from cbmbench.workspace.roles import Models
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.user_methods import remember
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


def run_experiment(settings: Settings) -> tuple[Path, list[StoredCell]]:
    """Return the run's folder, and how the last attempt of each cell and control ended."""
    _cell_runner(settings)  # refuses before the data is loaded
    with Workspace(settings) as workspace:
        cells = Planner(workspace, will_call=True).cells(settings)
    folder = settings.out or default_folder(cells)
    if (folder / CELLS_FOLDER / FIT_CELL).exists():
        raise InputError(f"{folder} holds a model that 'cbmbench fit' made. Use another --out.")
    with open_run(folder, settings) as workspace:
        cells = placed(cells, folder)
        attempts = run_cells(cells, folder, workspace)
        controls = [
            control
            for cell, result in zip(cells, (attempt.result for attempt in attempts), strict=True)
            if result.status == "ok"
            for control in controls_of(cell, result.concepts, result.metrics.accuracy)
        ]
        return folder, attempts + (run_cells(controls, folder, workspace) if controls else [])


@contextmanager
def open_run(folder: Path, settings: Settings) -> Iterator[Workspace]:
    """Become the folder's one writer, with its one spend limit."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        unpack_in_place(folder)
        (folder / CELLS_FOLDER).mkdir(exist_ok=True)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or use another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use another --out.") from None
    try:
        recover_folders(folder / CELLS_FOLDER)
        with Workspace(settings, folder) as workspace:
            yield workspace
    finally:
        lock.release()


def run_cells(cells: Sequence[Cell], folder: Path, workspace: Workspace) -> list[StoredCell]:
    """Run those that are not fresh, and return how each one's last attempt ended."""
    for name, warning in dict.fromkeys((cell.dataset.name, text) for cell in cells for text in cell.sample.warnings):
        log.warning("%s: %s", name, warning)
    # Cells that use the same models run together, so that each model loads once.
    by_models: dict[Models, dict[Path, Cell]] = {}
    for cell in cells:
        place, models = folder / CELLS_FOLDER / cell.id, workspace.models(cell.settings)
        if not _is_fresh(cell, place, models):
            if not cell.settings.overwrite and (file := changed_by_someone(place / "model")):
                raise InputError(
                    f"{file} was edited or added, and would be lost. Move it elsewhere, or add --overwrite."
                )
            by_models.setdefault(models, {})[place] = cell
    note_sources(folder, {cell.data_fingerprint: cell.dataset for cell in cells}.items(), workspace.settings.data_dir)
    for name, code in {(cell.variant.method, cell.variant.code) for cell in cells if cell.variant.code}:
        remember(code, name, workspace.store.cache_dir)
    log.info("Results go to %s", folder)
    waiting = {place: cell for alike in by_models.values() for place, cell in alike.items()}
    if len(waiting) < len(cells):
        log.info("%d of %d cells are up to date", len(cells) - len(waiting), len(cells))
    if waiting:
        _cell_runner(workspace.settings)(waiting, workspace)
    attempts = read_cells(folder, [cell.id for cell in cells], last_attempts=True, strict=True) if cells else []
    for cell, attempt in zip(cells, attempts, strict=True):
        if attempt.result.status == "ok":
            workspace.store.answers.note_finished(cell.answers_key)
    return attempts


def _cell_runner(settings: Settings) -> Callable[[Mapping[Path, Cell], Workspace], None]:
    if settings.scheduler and settings.jobs > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses those of a cluster. Give one of them.")
    if not settings.scheduler and settings.jobs == 1:
        return _run_in_turn
    if find_spec("distributed") is None:
        raise InputError("--jobs and --scheduler need Dask. In cbmbench's folder, run: pip install '.[dask]'")
    from cbmbench.runner.cluster.dispatch import run_on_workers

    return run_on_workers


def _run_in_turn(cells: Mapping[Path, Cell], workspace: Workspace) -> None:
    methods, seconds = [cell.variant.method for cell in cells.values()], list[float]()
    for number, (place, cell) in enumerate(cells.items(), start=1):
        minutes, start = round(run_seconds_left(methods, seconds) / 60), time.monotonic()
        left = f"; about {minutes:,} min left in the run" if minutes else ""
        log.info("[%d/%d] %s%s", number, len(cells), cell.title, left)
        execute(cell, place, workspace)
        seconds.append(time.monotonic() - start)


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
        log.warning("%s That cell is run again.", error.cause)
        return False
    if result.status != "ok" or result.fingerprint != cell.fingerprint or not models.are_current(result.models):
        return False
    lacks_reasons = result.metrics.reason_share and result.metrics.true_reasons is None and not cell.control
    if (
        cell.is_checked
        and result.concepts
        and (lacks_reasons or not result.concept_checks)
        and not cell.settings.replay
    ):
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
