"""Read stored runs. Nothing here loads a model, a data set or a plugin."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbmbench.errors import InputError
from cbmbench.runs.record import METHOD_PHASES, PREDICTIONS_FILE, RESULT_FILE, Result, Usage
from cbmbench.storage import read_json_lines
from cbmbench.store.ledger import Booking, Ledger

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
    bookings: Sequence[Booking]

    def predictions(self) -> list[Prediction]:
        path = self.folder / PREDICTIONS_FILE
        try:
            rows = [Prediction(line["index"], line["gold"], line["predicted"]) for _, line in read_json_lines(path)]
        except (KeyError, TypeError):
            rows = []
        if len(rows) != self.result.n_test:
            raise InputError(f"{path} is damaged. Restore it, or delete its folder and run the cell again.")
        return rows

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


def read_cells(run: Path, ids: Collection[str] | None = None) -> list[StoredCell]:
    """The cells with these ids, in their order, or else all of the run's."""
    if ids is None:
        ids = sorted(file.parent.name for file in (run / CELLS_FOLDER).glob(f"[!.]*/{RESULT_FILE}"))
    if not ids:
        raise InputError(f"{run} holds no results. Give a folder that 'cbmbench run --out' wrote.")
    bookings: dict[str, list[Booking]] = {}
    for booking in Ledger(run).bookings():
        bookings.setdefault(booking.cell, []).append(booking)
    folders = [run / CELLS_FOLDER / name for name in ids]
    return [StoredCell(folder, Result.read(folder), bookings.get(folder.name, [])) for folder in folders]
