"""Name a run's folder and its cells' folders, so that different files never replace each other's results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cbmbench.errors import DamagedFileError
from cbmbench.runs.data_sources import DataSource, noted_sources, relative_to_run
from cbmbench.runs.plan import Cell
from cbmbench.runs.record import RESULT_FILE, Result
from cbmbench.runs.results import CELLS_FOLDER
from cbmbench.storage import digest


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
    paths = [*_data_paths(cell), *(value for _, value in cell.variant.params if isinstance(value, Path))]
    return digest([relative_to_run(path, run).as_posix() for path in paths])


def _data_paths(cell: Cell) -> list[Path]:
    return DataSource(config=cell.dataset, data_dir=cell.settings.data_dir).paths


def _is_taken(run: Path, cell: Cell) -> bool:
    """The same content elsewhere is the same file moved, and other content at the same path is that file edited."""
    folder = run / CELLS_FOLDER / cell.id
    try:
        stored = Result.read(folder) if (folder / RESULT_FILE).is_file() else None
    except DamagedFileError:
        return False
    content = cell.data_fingerprint, cell.variant.file_contents
    if stored is None or (stored.data_fingerprint, stored.file_fingerprints) == content:
        return False
    if stored.location:
        return stored.location != _location(cell, run)
    # Earlier results do not say where their files lay, but their run notes it for the data.
    source = noted_sources(run).get(stored.data_fingerprint)
    return stored.data_fingerprint != cell.data_fingerprint and (source is None or source.paths != _data_paths(cell))
