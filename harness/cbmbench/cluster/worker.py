"""Run one cell on a worker."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import get_client

from cbmbench.cluster.line import Line
from cbmbench.cluster.parcels import Parcel, pack, unpack
from cbmbench.cluster.remote import RemoteLog, RemoteModels, RemoteStore
from cbmbench.errors import InputError, RunStoppedError, quieten_libraries
from cbmbench.runs.execution import execute
from cbmbench.runs.plan import Cell
from cbmbench.store.store import default_cache_dir

# torch's random state and the embedded models belong to the whole process.
_one_cell_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Assignment:
    """`files` are those that the cell's parameters name. A relative `cache` lies within the worker's own."""

    cell: Cell
    fingerprint: str
    files: dict[str, Parcel]
    cache: Path
    line: str


def run_cell(assignment: Assignment) -> Parcel | None:
    """The cell's folder, or None if the run has stopped."""
    quieten_libraries()
    with (
        _one_cell_at_a_time,
        closing(Line(assignment.line, get_client())) as line,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if not line.call("may_start", assignment.cell.title):
            return None
        cell = _with_local_files(assignment, Path(scratch, "files"))
        if cell.fingerprint != assignment.fingerprint:
            raise InputError("A worker has other code than this machine. Install the same cbmbench and plugins.")
        folder = Path(scratch, cell.id)
        with _logging_over(line), RemoteStore(default_cache_dir() / assignment.cache, line) as store:
            try:
                execute(cell, folder, store, RemoteModels(cell.settings, store, line))
            except RunStoppedError as error:
                with suppress(RunStoppedError):
                    line.call("halt", error)
        return pack(folder) if folder.exists() else None


def _with_local_files(assignment: Assignment, folder: Path) -> Cell:
    variant, moved = assignment.cell.variant, {}
    for name, parcel in assignment.files.items():
        unpack(parcel, folder / name)
        moved[name] = folder / name / variant.portable_params[name]
    return replace(assignment.cell, variant=replace(variant, params=variant.params.model_copy(update=moved)))


@contextmanager
def _logging_over(line: Line) -> Iterator[None]:
    log, handler = logging.getLogger("cbmbench"), RemoteLog(line)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
