"""A fitted method on disk: `model.json`, beside what the method itself saves."""

import logging
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cbmbench import plugins
from cbmbench.accounting.usage import ModelIdentity, calls_models
from cbmbench.api.method import Method, can_save
from cbmbench.errors import CbmbenchError, DamagedFileError, InputError
from cbmbench.files import digest, read_json, read_record, write_record
from cbmbench.integrity import file_digests, find_change, find_damage
from cbmbench.metrics.calibration import Calibration
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.workspace.fingerprint import own_digest
from cbmbench.workspace.settings import UNSURE_BELOW, Settings
from cbmbench.workspace.user_methods import recall

log = logging.getLogger(__name__)

MODEL_FILE = "model.json"
LIBRARY_FILE = "library.json"
MEND = "Copy the whole model folder again, or repeat the run that made it."
HOW_TO_EDIT = "To use edited concepts, copy that file elsewhere and fit again with --concepts FILE."


class ModelInfo(BaseModel):
    """Version 1 has none of the fields from `digests` on and no `checksum`, but the sizes of the weights in `files`."""

    method: str
    params: dict[str, Any]
    classes: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    models: dict[str, ModelIdentity]
    text_column: str | list[str] = "text"
    no_header: bool = False
    concepts_fingerprint: str | None = None
    files: dict[str, int] = {}
    digests: dict[str, str] | None = None
    training_files: list[str] | None = None  # hashes of the data files' paths and contents
    checks: list[ConceptCheck] = []  # one for each concept, or none if the model is unchecked
    checked_by: str | None = None
    user_code: str | None = None  # the key of a class that no plugin offers
    user_source: str | None = None  # a hash of that class's files
    calibration: Calibration | None = None
    unsure_below: float = UNSURE_BELOW

    @property
    def options(self) -> dict[str, Any]:
        """The settings under which it predicts as it did when it was scored."""
        int8_embedder = "embedder" in self.models and self.models["embedder"].precision == "int8"
        others = [m for role, m in self.models.items() if m.precision and not (int8_embedder and role == "embedder")]
        precision = others[0].precision if others else "auto"
        if any(model.precision == "int8" for model in others):
            # Where it was asked for, every language model has it, and the others have fp32.
            asked = all(model.precision == ("int8" if model.is_local else "fp32") for model in others)
            precision = "int8" if asked else "auto"
        kept = {name: value for name, value in self.settings.items() if name in Settings.shaping("saved")}
        if "annotator" in self.models:  # the default may have changed since
            kept["annotator"] = self.models["annotator"].name
        return kept | {"precision": precision, "int8_embedder": int8_embedder}

    @property
    def calls_models(self) -> bool:
        return calls_models(self.models)

    @property
    def text_columns(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column


def require_saving(method: Method[Any], name: str) -> None:
    if not can_save(method):
        raise InputError(f"{name} cannot be kept as a model. Give its class 'save' and 'load'.")


def training_files(folder: Path) -> list[str]:
    """Those of `ModelInfo`, even if the model's other files are damaged; none if they are unknown."""
    try:
        return read_record(folder / MODEL_FILE, "model").get("training_files") or []
    except DamagedFileError:
        return []


def save_model(folder: Path, method: Method[Any], info: ModelInfo, known: KnownTexts) -> None:
    folder.mkdir(exist_ok=True)
    method.save(folder)
    if method.saves_texts:
        log.warning("A saved %s holds training texts. Share it only where you may share them.", info.method)
    known.save(folder)
    info = info.model_copy(
        update={"concepts_fingerprint": _concepts_fingerprint(method), "digests": file_digests(folder)}
    )
    record = info.model_dump(mode="json", exclude={"files"})
    write_record(folder / MODEL_FILE, "model", record | {"checksum": digest(record)})


def read_info(folder: Path) -> ModelInfo:
    """Raises `DamagedFileError`, naming the file, if the model is incomplete or altered."""
    record = read_record(folder / MODEL_FILE, "model")
    try:
        checksum, info = record.pop("checksum", None), ModelInfo.model_validate(record)
    except ValidationError:
        raise DamagedFileError(f"{folder / MODEL_FILE} is damaged.", MEND) from None
    if read_json(folder / MODEL_FILE)["version"] == 1 and checksum is None and info.digests is None:
        fault = find_damage(folder, info.files)
    elif checksum != digest(record) or info.digests is None:
        fault = f"{folder / MODEL_FILE} is altered."
    else:
        fault = find_change(folder, info.digests, MODEL_FILE)
    if fault:
        raise DamagedFileError(
            fault, f"{MEND} {HOW_TO_EDIT}" if changed_by_someone(folder) == folder / LIBRARY_FILE else MEND
        )
    return info


def changed_by_someone(folder: Path) -> Path | None:
    """A file that a person has added to a saved model, or its library if that was edited. Others count as damaged."""
    try:
        digests = read_record(folder / MODEL_FILE, "model").get("digests") or {}
    except DamagedFileError:
        return None
    for name, found in file_digests(folder).items() if digests else ():
        is_edit = (
            name == LIBRARY_FILE and found != digests.get(name) and (folder / name).read_bytes().rstrip().endswith(b"}")
        )
        if is_edit or name not in (MODEL_FILE, *digests):
            return folder / name
    return None


def read_model(
    folder: Path, method_type: type[Method[Any]] | None = None, cache_dir: Path | None = None
) -> tuple[Method[Any], ModelInfo]:
    info = read_info(folder)
    if method_type is not None:
        if _is_edited(method_type, info):
            log.warning("The code of %s differs from that which fitted the model, so labels may differ.", info.method)
    elif info.user_code is None:
        method_type = plugins.load_class("method", info.method, Method)
    elif _is_edited(method_type := recall(info.user_code, info.method, cache_dir), info):
        raise InputError(
            f"The code of {info.method} was edited after the model was fitted. Restore it, or fit again. "
            f"To use it as it is now, give -m path/to/file.py:{info.method}."
        )
    try:
        method = method_type.for_saved(info.params)
    except ValidationError:
        raise InputError(f"{folder / MODEL_FILE} needs a newer version of the plugin for {info.method}.") from None
    try:
        method.load(folder.resolve(), info.classes)
    except CbmbenchError:
        raise
    except Exception as error:  # version 1 does not list a method's other files
        raise DamagedFileError(f"Cannot load {folder} ({type(error).__name__}: {error}). {MEND}") from None
    if info.concepts_fingerprint not in (None, _concepts_fingerprint(method)):
        raise DamagedFileError(f"{folder / LIBRARY_FILE} is altered. {HOW_TO_EDIT}")
    return method, info


def _concepts_fingerprint(method: Method[Any]) -> str | None:
    concepts = getattr(method, "concepts", ())
    return digest([[concept.description, concept.label, concept.against] for concept in concepts]) if concepts else None


def _is_edited(method_type: type[Method[Any]], info: ModelInfo) -> bool:
    return info.user_source not in (None, own_digest(method_type.__module__))
