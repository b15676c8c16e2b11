"""Read the cells of a run. Nothing here loads a model, a data set or a plugin."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cbmbench.accounting.ledger import Ledger, LedgerEntry
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.files import plain_or_gzipped, read_json_lines, read_record
from cbmbench.metrics.registry import NEEDS
from cbmbench.metrics.statistics import outcomes
from cbmbench.results.bundles import unpacked
from cbmbench.results.schema import (
    CELLS_FOLDER,
    FAILED_RERUN_FILE,
    METHOD_PHASES,
    PREDICTIONS_FILE,
    RESULT_FILE,
    ROWS_FILE,
    Result,
    StepUsage,
    damaged,
    total,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    index: int
    gold: str
    predicted: str | None
    scores: Sequence[float] | None = None
    activations: Sequence[float] | None = None


class AddedMetric(NamedTuple):
    value: float | None
    higher_is_better: bool


@dataclass(frozen=True)
class StoredCell:
    folder: Path
    result: Result
    ledger_entries: Sequence[LedgerEntry] = ()
    failed_rerun: Result | None = None
    added_metrics: Mapping[str, AddedMetric] = field(default_factory=dict)
    bundle: Path | None = None  # what `folder` was unpacked from

    @classmethod
    def read(cls, folder: Path, ledger_entries: Sequence[LedgerEntry] = ()) -> "StoredCell":
        """Raises `DamagedFileError` unless its result, predictions and row hashes are whole."""
        rerun = Result.read(folder, FAILED_RERUN_FILE) if (folder / FAILED_RERUN_FILE).is_file() else None
        cell = cls(folder, Result.read(folder), ledger_entries, rerun)
        if cell.result.status == "ok":
            cell.predictions()
            cell.row_hashes()
        return cell

    def predictions(self) -> list[Prediction]:
        path = plain_or_gzipped(self.folder / PREDICTIONS_FILE)
        try:
            rows = [
                Prediction(line["index"], line["gold"], line["predicted"], line.get("scores"), line.get("activations"))
                for _, line in read_json_lines(path)
            ]
        except (KeyError, TypeError, DamagedFileError):
            rows = []
        if len(rows) != self.result.n_test:
            raise damaged(path)
        return rows

    @property
    def rows_file(self) -> Path:
        return plain_or_gzipped(self.folder / ROWS_FILE)

    def row_hashes(self) -> dict[str, list[str]]:
        try:
            hashes = {part: str(text).split() for part, text in read_record(self.rows_file, "rows").items()}
        except DamagedFileError:
            hashes = {}
        if len(hashes.get("scored", ())) != self.result.n_test:
            raise damaged(self.rows_file)
        return hashes

    def text_ids(self) -> list[str]:
        """One for each scored row, equal for copies of a text and within a family."""
        hashes = self.row_hashes()
        return hashes.get("scored_texts", hashes["scored"])

    def outcomes(self) -> pd.Series:
        return outcomes(self.result.seed, self.text_ids(), [row.gold == row.predicted for row in self.predictions()])

    def cost(self, usage: StepUsage) -> float | None:
        price = self.result.prices.get(usage.model)
        return price.of(usage.input_tokens, usage.output_tokens) if price else None

    def summary(self) -> dict[str, Any]:
        result = self.result
        used = [usage for usage in result.usage if usage.phase in METHOD_PHASES]
        judging = [usage for usage in result.usage if usage.phase not in METHOD_PHASES]
        counts = (*NEEDS, "cached_calls")
        metrics = (
            result.metrics.model_dump()
            | {name: metric.value for name, metric in self.added_metrics.items()}
            | {"concepts_covered": result.concepts_covered or None}
            | {name: sum(getattr(usage, name) for usage in used) for name in counts}
            | {"cost_usd": total(map(self.cost, used))}
            | {"judge_cost_usd": total(map(self.cost, judging)) if judging else None}
            | {f"{phase}_seconds": result.seconds.get(phase) for phase in METHOD_PHASES}
        )
        asked = ("method", "variant", "params", "dataset", "shots", "seed", "eval_split", "concept_list", "control")
        return {
            **{name: getattr(result, name) for name in (*asked, "status", "reason", "n_train", "n_test")},
            **(metrics if result.status == "ok" else dict.fromkeys(metrics)),
            "paid_usd": total(entry.usd for entry in self.ledger_entries if entry.phase in METHOD_PHASES),
            "models": {role: identity.name for role, identity in result.models.items() if role != "torch"},
            "warnings": result.data_warnings + result.warnings,
            "notes": result.notes,
            "data_fingerprint": result.data_fingerprint,
            "path": str(self.bundle / CELLS_FOLDER / self.folder.name if self.bundle else self.folder),
        }


def control_name(name: str, kind: str) -> str:
    return f"{name}, {kind} concepts"


def lead_needing_meaning(real: float, control: float, majority: float) -> float | None:
    """The share of a method's lead over the majority class that a control loses; None if there is no lead."""
    return (real - control) / (real - majority) if real > majority + 1e-9 else None


def read_cells(
    run: Path, ids: Collection[str] | None = None, last_attempts: bool = False, strict: bool = False
) -> list[StoredCell]:
    """The cells with these ids, in their order, or else all of the run's.

    A damaged cell is left out with a warning, unless `strict`. With `last_attempts`, a finished cell whose rerun
    failed comes as that failure.
    """
    given, run = run, unpacked(run)
    if ids is None:
        stored = (f"{RESULT_FILE}*", f"{PREDICTIONS_FILE}*")
        ids = sorted({file.parent.name for name in stored for file in (run / CELLS_FOLDER).glob(f"[!.]*/{name}")})
    if not ids:
        raise InputError(f"{given} holds no results. Give a folder that 'cbmbench run --out' wrote.")
    ledger_entries: dict[str, list[LedgerEntry]] = {}
    for entry in Ledger(run).entries():
        ledger_entries.setdefault(entry.cell, []).append(entry)
    cells, faults = [], []
    for name in ids:
        folder, booked = run / CELLS_FOLDER / name, ledger_entries.get(name, [])
        try:
            if last_attempts and (folder / FAILED_RERUN_FILE).is_file():
                cells.append(StoredCell(folder, Result.read(folder, FAILED_RERUN_FILE), booked))
            else:
                cells.append(replace(StoredCell.read(folder, booked), bundle=None if run == given else given))
        except DamagedFileError as fault:
            faults.append(fault)
    if faults and (strict or not cells):
        raise faults[0]
    for error in faults:
        log.warning("%s Until then it is left out.", error)
    return cells
