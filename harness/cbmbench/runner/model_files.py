"""A fitted method on disk: `model.json`, beside what the method itself saves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cbmbench.accounting.usage import ModelIdentity, calls_models
from cbmbench.api.method import Method, can_save
from cbmbench.errors import CbmbenchError, DamagedFileError, InputError
from cbmbench.files import digest, read_record, write_record
from cbmbench.integrity import file_digests, find_change, find_damage
from cbmbench.metrics.calibration import UNSURE_BELOW, Calibration
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.runner.experiment import Variant
from cbmbench.runner.settings import Settings
from cbmbench.runner.user_methods import method_class, recall

MODEL_FILE = "model.json"
LIBRARY_FILE = "library.json"
# Not base_url: a model from someone else must not decide where an API key goes.
KEPT_SETTINGS = {"llm", "annotator", "embedder", "context_window", "reasoning_effort"}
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
    calibration: Calibration | None = None
    unsure_below: float = UNSURE_BELOW

    @classmethod
    def of(cls, variant: Variant, classes: Sequence[str], seed: int, settings: Settings, **fields: Any) -> "ModelInfo":
        return cls(
            method=variant.method,
            params=variant.portable_params,
            classes=tuple(classes),
            seed=seed,
            settings=settings.model_dump(include=KEPT_SETTINGS),
            checked_by=settings.judge if fields.get("checks") else None,
            user_code=variant.code.key if variant.code else None,
            **fields,
        )

    @property
    def options(self) -> dict[str, Any]:
        """The settings under which it predicts as it did when it was scored."""
        used = [model.precision for model in self.models.values() if model.precision]
        precision = next(iter(used), "auto")
        if "int8" in used:  # where it was asked for, every language model has it, and the others have fp32
            asked = all(
                model.precision in (None, "int8" if model.is_local else "fp32") for model in self.models.values()
            )
            precision = "int8" if asked else "auto"
        kept = {name: value for name, value in self.settings.items() if name in KEPT_SETTINGS}
        if "annotator" in self.models:  # the default may have changed since
            kept["annotator"] = self.models["annotator"].name
        return kept | {"precision": precision}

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
        raise DamagedFileError(f"{folder / MODEL_FILE} is damaged. {MEND}") from None
    if info.digests is None:
        cut = [name for name, size in info.files.items() if _size(folder / name) != size]
        fault = f"{folder / cut[0]} is missing or cut short." if cut else find_damage(folder)
    elif checksum != digest(record):
        fault = f"{folder / MODEL_FILE} is altered."
    else:
        fault = find_change(folder, info.digests)
    if fault:
        is_edit = fault.startswith(str(folder / LIBRARY_FILE)) and (folder / LIBRARY_FILE).is_file()
        raise DamagedFileError(f"{fault} {MEND}" + (f" {HOW_TO_EDIT}" if is_edit else ""))
    return info


def is_model_alone(folder: Path) -> bool:
    """Whether replacing the folder would lose nothing but a saved model."""
    if not (folder / MODEL_FILE).is_file():
        return False
    return set(file_digests(folder)) <= {MODEL_FILE, *(read_record(folder / MODEL_FILE, "model").get("digests") or ())}


def read_model(
    folder: Path, method_type: type[Method[Any]] | None = None, cache_dir: Path | None = None
) -> tuple[Method[Any], ModelInfo]:
    info = read_info(folder)
    if method_type is None:
        method_type = recall(info.user_code, info.method, cache_dir) if info.user_code else method_class(info.method)
    try:
        method = method_type(method_type.params_type.model_validate(info.params))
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


def _size(file: Path) -> int | None:
    return file.stat().st_size if file.is_file() else None
