"""Fit, predict and score one cell, and store the outcome."""

import logging
import os
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.contract.context import Context
from cbmbench.contract.method import ConceptMethod, Method, Predictions, can_save, checked
from cbmbench.errors import DEBUG_VARIABLE, CbmbenchError, DamagedFileError, RunStoppedError, stop_if_disk_full
from cbmbench.metrics.task import accuracy, macro_f1
from cbmbench.runs.judging import judge_concepts
from cbmbench.runs.meter import Meter
from cbmbench.runs.model_card import MODEL_FILE, save_model
from cbmbench.runs.models import Models
from cbmbench.runs.plan import Cell
from cbmbench.runs.record import FAILED_RERUN_FILE, PREDICTIONS_FILE, Result, usage_by_step
from cbmbench.runs.row_hashes import write_row_hashes
from cbmbench.storage import compact_json, draft_folder, publish, write_text
from cbmbench.store.store import Store

log = logging.getLogger(__name__)

PACKAGES = (
    "cbmbench",
    "torch",
    "transformers",
    "sentence-transformers",
    "scikit-learn",
    "numpy",
    "llguidance",
)


def execute(cell: Cell, folder: Path, store: Store, models: Models) -> Result:
    """A failure is stored as the cell's result; one that stops the whole run is also raised."""
    meter = Meter(cell.id, cell.title, store.budget.__str__)
    result = _blank_result(cell)
    stop: RunStoppedError | None = None
    with stop_if_disk_full(folder.parent), draft_folder(folder.parent) as draft:
        try:
            with stop_if_disk_full(store.cache_dir):
                _measure(cell, result, draft, Context(cell.seed, models, store, meter), meter)
        except Exception as error:
            result.status = "failed"
            result.reason = str(error) if isinstance(error, CbmbenchError) else f"{type(error).__name__}: {error}"
            if isinstance(error, RunStoppedError):
                stop = error
            else:
                log.error("%s failed: %s", cell.title, result.reason, exc_info=DEBUG_VARIABLE in os.environ)
        _add_accounts(result, cell, meter, models)
        result.write(draft)
        store_cell(draft, folder)
    if stop:
        raise stop
    return result


def store_cell(draft: Path, folder: Path) -> None:
    """A finished cell is replaced only by a finished one. A failure is then noted beside it."""
    if (result := Result.read(draft)).status != "ok" and _is_finished(folder):
        log.warning("The earlier result of %s on %s is kept in %s.", result.variant, result.dataset, folder)
        result.write(folder, FAILED_RERUN_FILE)
    else:
        publish(draft, folder)


def _is_finished(folder: Path) -> bool:
    try:
        return folder.exists() and Result.read(folder).status == "ok"
    except DamagedFileError:  # its model may still be whole
        return (folder / "model" / MODEL_FILE).is_file()


def store_failure(cell: Cell, folder: Path, reason: str) -> None:
    """For a cell that ended without a result of its own."""
    log.error("%s failed: %s", cell.title, reason)
    with stop_if_disk_full(folder.parent), draft_folder(folder.parent) as draft:
        _blank_result(cell).model_copy(update={"status": "failed", "reason": reason}).write(draft)
        store_cell(draft, folder)


def _measure(cell: Cell, result: Result, folder: Path, context: Context, meter: Meter) -> None:
    method, task, rows = cell.variant.create(), cell.sample.task, cell.sample.evaluation
    write_row_hashes(cell.sample, folder)
    with meter.phase("fit"):
        method.check(task, context)
        method.fit(task, context)
    with meter.phase("predict"):
        predictions, activations = _predict(method, [row.text for row in rows], context)
    labels = checked(predictions, len(rows), task.classes).labels
    gold = [row.label for row in rows]
    write_text(
        folder / PREDICTIONS_FILE,
        "".join(
            compact_json({"index": row.position, "gold": row.label, "predicted": label}) + "\n"
            for row, label in zip(rows, labels, strict=True)
        ),
    )
    if can_save(method):
        save_model(folder / "model", method, cell, meter)

    metrics = result.metrics
    if isinstance(method, ConceptMethod) and activations is not None:
        metrics.n_concepts = len(method.concepts)
        if cell.is_judged:
            with meter.phase("judge"):
                judge_concepts(cell, method, activations, result, context)
    metrics.accuracy, metrics.macro_f1 = accuracy(gold, labels), macro_f1(gold, labels)
    metrics.unparsed = list(labels).count(None)


def _predict(method: Method[Any], texts: Sequence[str], context: Context) -> tuple[Predictions, np.ndarray | None]:
    if not isinstance(method, ConceptMethod):
        return method.predict(texts, context), None
    # Through `decide`, so that nothing but the concepts can reach the prediction.
    activations = np.asarray(method.activations(texts, context))
    if activations.shape != (len(texts), len(method.concepts)) or not np.isfinite(activations).all():
        raise CbmbenchError("The method's activations must be finite, with one row a text and one column a concept.")
    return method.decide(activations), activations


def _blank_result(cell: Cell) -> Result:
    return Result(
        cell=cell.id,
        method=cell.variant.method,
        variant=cell.variant.name,
        params=cell.variant.portable_params,
        dataset=cell.dataset.name,
        shots=cell.settings.shots,
        seed=cell.seed,
        eval_split=cell.settings.eval_split,
        n_train=len(cell.sample.task.texts),
        n_test=len(cell.sample.evaluation),
        overlap=cell.sample.overlap,
        data_warnings=list(cell.sample.warnings),
        fingerprint=cell.fingerprint,
        data_fingerprint=cell.data_fingerprint,
        source_fingerprint=cell.source_fingerprint,
        file_fingerprints=cell.variant.file_contents,
        location=cell.location,
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def _add_accounts(result: Result, cell: Cell, meter: Meter, models: Models) -> None:
    result.usage = usage_by_step(meter.phases)
    result.prices = {usage.model: models.price(usage.model) for usage in result.usage}
    for phase, receipt in meter.phases.items():
        result.seconds[phase] = round(receipt.seconds, 2)
        result.models |= receipt.models
        result.notes |= receipt.notes
        result.warnings += [warning for warning in receipt.warnings if warning not in result.warnings]
    seen_by = tuple(cell.dataset.seen_by)
    result.trained_on_data = [role for role, identity in result.models.items() if identity.model.startswith(seen_by)]
    result.finished = datetime.now(UTC).isoformat(timespec="seconds")
