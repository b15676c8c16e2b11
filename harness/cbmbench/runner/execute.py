"""Run one cell, and store its result or its failure."""

import logging
import os
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from cbmbench.accounting.usage import Tracker
from cbmbench.errors import (
    DEBUG_VARIABLE,
    DamagedFileError,
    RunStoppedError,
    UnusableAnswersError,
    cause_of,
    stop_if_disk_full,
)
from cbmbench.files import draft_folder, link_to_equal, publish
from cbmbench.results.schema import FAILED_RERUN_FILE, Result, usage_by_step
from cbmbench.runner.cell import Cell
from cbmbench.workspace.model_files import MODEL_FILE
from cbmbench.workspace.roles import Models
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)

PACKAGES = ("cbmbench", "torch", "transformers", "sentence-transformers", "scikit-learn", "numpy", "llguidance")


def execute(cell: Cell, folder: Path, workspace: Workspace) -> Result:
    """Run the cell into its folder. A failure is stored as its result; one that stops the whole run is also raised."""
    result, context = _blank_result(cell), cell.context(workspace)
    stop: RunStoppedError | None = None
    with stop_if_disk_full(folder.parent), draft_folder(folder.parent) as draft:
        try:
            with stop_if_disk_full(workspace.store.cache_dir):
                cell.measure(cell, result, draft, context)
        except Exception as error:
            result.status = "failed"
            result.reason = cause_of(error)
            if isinstance(error, UnusableAnswersError):
                context.reopen_unusable_answers()
            if isinstance(error, RunStoppedError):
                stop = error
            else:
                log.error("%s failed: %s", cell.title, result.reason, exc_info=DEBUG_VARIABLE in os.environ)
        _add_accounts(result, cell, context.tracker, context.models)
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
        _share_weights(draft, folder.parent)
        publish(draft, folder)


def _share_weights(draft: Path, cells: Path) -> None:
    """Dozens of cells can have one fine-tuned backbone, and a copy for each would fill the disk."""
    for file in list(draft.glob("model/*/**/*.safetensors")):
        link_to_equal(file, (cell / file.relative_to(draft) for cell in cells.glob("[!.]*")))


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


def _blank_result(cell: Cell) -> Result:
    return Result(
        cell=cell.id,
        method=cell.variant.method,
        variant=cell.variant.name,
        params=cell.variant.portable_params,
        dataset=cell.dataset.name,
        shots=cell.settings.cell_shots,
        seed=cell.seed,
        eval_split=cell.settings.eval_split,
        concept_list=cell.concept_list.name if cell.concept_list else None,
        control=cell.control.kind if cell.control else None,
        control_of=cell.control.cell if cell.control else None,
        control_of_fingerprint=cell.control.fingerprint if cell.control else None,
        classes=list(cell.sample.task.classes),
        n_train=len(cell.sample.task.texts),
        n_unlabelled=len(cell.sample.task.unlabelled_texts) or None,
        n_test=len(cell.sample.evaluation),
        overlap=cell.sample.overlap,
        data_warnings=list(cell.sample.warnings),
        fingerprint=cell.fingerprint,
        data_fingerprint=cell.data_fingerprint,
        source_fingerprint=cell.source_fingerprint,
        file_fingerprints=cell.file_contents,
        location=cell.location,
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def _add_accounts(result: Result, cell: Cell, tracker: Tracker, models: Models) -> None:
    result.usage = usage_by_step(tracker.phases)
    result.prices = {usage.model: models.price(usage.model) for usage in result.usage}
    for phase, usage in tracker.phases.items():
        result.seconds[phase] = round(usage.seconds, 2)
        result.models |= usage.models
        result.notes |= usage.notes
        result.warnings += [warning for warning in usage.warnings if warning not in result.warnings]
    seen_by = tuple(cell.dataset.seen_by)
    result.trained_on_data = [role for role, identity in result.models.items() if identity.hub_name.startswith(seen_by)]
    result.finished = datetime.now(UTC).isoformat(timespec="seconds")
