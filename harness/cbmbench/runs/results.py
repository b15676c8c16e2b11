"""Read stored runs. Nothing here loads a model, a data set or a plugin."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbmbench.errors import DamagedFileError, InputError
from cbmbench.runs.record import (
    FAILED_RERUN_FILE,
    METHOD_PHASES,
    PREDICTIONS_FILE,
    RESULT_FILE,
    ROWS_FILE,
    Result,
    Usage,
    damaged,
)
from cbmbench.storage import read_json_lines, read_record
from cbmbench.store.ledger import Booking, Ledger

log = logging.getLogger(__name__)

CELLS_FOLDER = "cells"


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    known = list(amounts)
    return None if None in known else sum(amount or 0.0 for amount in known)


@dataclass(frozen=True)
class Prediction:
    index: int
    gold: str
    predicted: str | None


@dataclass(frozen=True)
class StoredCell:
    folder: Path
    result: Result
    bookings: Sequence[Booking] = ()
    failed_rerun: Result | None = None

    @classmethod
    def read(cls, folder: Path, bookings: Sequence[Booking] = ()) -> "StoredCell":
        """Raises `DamagedFileError` unless its result, predictions and row hashes are whole."""
        rerun = Result.read(folder, FAILED_RERUN_FILE) if (folder / FAILED_RERUN_FILE).is_file() else None
        cell = cls(folder, Result.read(folder), bookings, rerun)
        if cell.result.status == "ok":
            cell.predictions()
            cell.row_hashes()
        return cell

    def predictions(self) -> list[Prediction]:
        path = self.folder / PREDICTIONS_FILE
        try:
            rows = [Prediction(line["index"], line["gold"], line["predicted"]) for _, line in read_json_lines(path)]
        except (KeyError, TypeError, DamagedFileError):
            rows = []
        if len(rows) != self.result.n_test:
            raise damaged(path)
        return rows

    def row_hashes(self) -> dict[str, list[str]]:
        try:
            hashes = {part: str(text).split() for part, text in read_record(self.folder / ROWS_FILE, "rows").items()}
        except DamagedFileError:
            hashes = {}
        if len(hashes.get("scored", ())) != self.result.n_test:
            raise damaged(self.folder / ROWS_FILE)
        return hashes

    def text_ids(self) -> list[str]:
        """One for each scored row, equal for copies of a text."""
        hashes = self.row_hashes()
        return hashes.get("scored_texts", hashes["scored"])

    def cost(self, usage: Usage) -> float | None:
        price = self.result.prices.get(usage.model)
        return price.of(usage.input_tokens, usage.output_tokens) if price else None

    def summary(self) -> dict[str, Any]:
        result = self.result
        own = [usage for usage in result.usage if usage.phase in METHOD_PHASES]
        judging = [usage for usage in result.usage if usage.phase not in METHOD_PHASES]
        counts = ("calls", "cached_calls", "judgements", "input_tokens", "output_tokens")
        figures = (
            result.metrics.model_dump()
            | {name: sum(getattr(usage, name) for usage in own) for name in counts}
            | {"cost_usd": total(map(self.cost, own))}
            | {"judge_cost_usd": total(map(self.cost, judging)) if judging else None}
            | {f"{phase}_seconds": result.seconds.get(phase) for phase in METHOD_PHASES}
        )
        asked = ("method", "variant", "params", "dataset", "shots", "seed", "eval_split", "status", "reason")
        return {
            **{name: getattr(result, name) for name in (*asked, "n_train", "n_test")},
            **(figures if result.status == "ok" else dict.fromkeys(figures)),
            "paid_usd": total(booking.usd for booking in self.bookings if booking.phase in METHOD_PHASES),
            "models": {role: identity.name for role, identity in result.models.items() if role != "torch"},
            "warnings": result.data_warnings + result.warnings,
            "notes": result.notes,
            "data_fingerprint": result.data_fingerprint,
            "path": str(self.folder),
        }


class Run:
    """Made by `run` and `load_run`. `cells` are the objects that `table --format json` prints."""

    def __init__(self, path: Path, stored: Sequence[StoredCell]) -> None:
        self.path = path
        self.cells = [cell.summary() for cell in stored]
        self._stored = stored

    def table(self, format: str = "markdown") -> str:
        from cbmbench.reporting.results_table import results_table

        return results_table(self._stored, format)


def load_run(path: str | Path) -> Run:
    return Run(Path(path), read_cells(Path(path)))


def read_cells(
    run: Path, ids: Collection[str] | None = None, last_attempts: bool = False, strict: bool = False
) -> list[StoredCell]:
    """The cells with these ids, in their order, or else all of the run's.

    A damaged cell is left out with a warning, unless `strict`. With `last_attempts`, a finished cell whose rerun
    failed comes as that failure.
    """
    if ids is None:
        stored = (RESULT_FILE, PREDICTIONS_FILE)
        ids = sorted({file.parent.name for name in stored for file in (run / CELLS_FOLDER).glob(f"[!.]*/{name}")})
    if not ids:
        raise InputError(f"{run} holds no results. Give a folder that 'cbmbench run --out' wrote.")
    bookings: dict[str, list[Booking]] = {}
    for booking in Ledger(run).bookings():
        bookings.setdefault(booking.cell, []).append(booking)
    cells, faults = [], []
    for name in ids:
        folder, booked = run / CELLS_FOLDER / name, bookings.get(name, [])
        try:
            if last_attempts and (folder / FAILED_RERUN_FILE).is_file():
                cells.append(StoredCell(folder, Result.read(folder, FAILED_RERUN_FILE), booked))
            else:
                cells.append(StoredCell.read(folder, booked))
        except DamagedFileError as fault:
            faults.append(fault)
    if faults and (strict or not cells):
        raise faults[0]
    for error in faults:
        log.warning("%s Until then it is left out.", error)
    return cells
