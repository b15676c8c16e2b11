"""A fitted method on disk: `model.json`, beside what the method itself saves."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cbmbench.contract.method import Method
from cbmbench.errors import InputError
from cbmbench.identity import ModelIdentity
from cbmbench.runs.meter import Meter
from cbmbench.runs.plan import Cell
from cbmbench.runs.variants import method_class
from cbmbench.storage import digest, read_record, write_record

MODEL_FILE = "model.json"
# Not base_url: a model from someone else must not decide where an API key goes.
KEPT_SETTINGS = {"llm", "annotator", "embedder", "context_window"}


class Card(BaseModel):
    method: str
    params: dict[str, Any]
    classes: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    models: dict[str, ModelIdentity]
    text_column: str = "text"
    concepts_fingerprint: str | None = None
    files: dict[str, int] = {}

    @property
    def options(self) -> dict[str, Any]:
        """The settings under which it predicts as it did when it was scored."""
        precision = next((model.precision for model in self.models.values() if model.precision), "auto")
        kept = {name: value for name, value in self.settings.items() if name in KEPT_SETTINGS}
        return kept | {"precision": precision}

    @property
    def calls_models(self) -> bool:
        return bool({"llm", "annotator"} & self.models.keys())


def save_model(folder: Path, method: Method[Any], cell: Cell, meter: Meter) -> None:
    folder.mkdir()
    method.save(folder)
    card = Card(
        method=cell.variant.method,
        params=cell.variant.portable_params,
        classes=cell.sample.task.classes,
        seed=cell.seed,
        settings=cell.settings.model_dump(include=KEPT_SETTINGS),
        models=meter.phases["predict"].models,
        text_column=cell.dataset.text_column if cell.dataset.files else "text",
        concepts_fingerprint=_concepts_fingerprint(method),
        files=_weight_sizes(folder),
    )
    write_record(folder / MODEL_FILE, "model", card.model_dump(mode="json"))


def read_model(folder: Path) -> tuple[Method[Any], Card]:
    try:
        card = Card.model_validate(read_record(folder / MODEL_FILE, "model"))
        method_type = method_class(card.method)
        method = method_type(method_type.params_type.model_validate(card.params))
    except ValidationError:
        raise InputError(f"{folder / MODEL_FILE} is damaged, or needs a newer plugin. Restore or upgrade it.") from None
    if broken := dict(card.files.items() - _weight_sizes(folder).items()):
        raise InputError(f"{folder / min(broken)} is missing or cut short. Copy the whole model folder again.")
    method.load(folder.resolve(), card.classes)
    if card.concepts_fingerprint not in (None, _concepts_fingerprint(method)):
        parameter = "bank" if "bank" in card.params else "library"
        raise InputError(
            f"The concepts in {folder} were edited, and no longer fit its weights. Copy library.json elsewhere, and "
            f"fit it by running again with --set {card.method}.{parameter}=FILE."
        )
    return method, card


def _concepts_fingerprint(method: Method[Any]) -> str | None:
    concepts = getattr(method, "concepts", None)
    return digest([[own.description, own.label, own.against] for own in concepts]) if concepts else None


def _weight_sizes(folder: Path) -> dict[str, int]:
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in sorted(folder.rglob("*.safetensors"))}
