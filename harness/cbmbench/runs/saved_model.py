"""A fitted method on disk, and its use on new texts."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cbmbench.contract.concepts import Concept
from cbmbench.contract.context import Context
from cbmbench.contract.method import Method, Predictions, checked
from cbmbench.errors import InputError
from cbmbench.identity import ModelIdentity
from cbmbench.runs.experiment import make_settings
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.plan import Cell
from cbmbench.runs.settings import Settings
from cbmbench.runs.variants import method_class
from cbmbench.storage import read_record, write_record
from cbmbench.store.store import Store

log = logging.getLogger(__name__)

MODEL_FILE = "model.json"
# Not base_url: a model from someone else must not decide where an API key goes.
KEPT_SETTINGS = {"llm", "annotator", "embedder", "context_window"}


class _Card(BaseModel):
    method: str
    params: dict[str, Any]
    classes: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    models: dict[str, ModelIdentity]


def save_model(folder: Path, method: Method[Any], cell: Cell, meter: Meter) -> None:
    folder.mkdir()
    method.save(folder)
    card = _Card(
        method=cell.variant.method,
        params=cell.variant.portable_params,
        classes=cell.sample.task.classes,
        seed=cell.seed,
        settings=cell.settings.model_dump(include=KEPT_SETTINGS),
        models=meter.phases["predict"].models,
    )
    write_record(folder / MODEL_FILE, "model", card.model_dump(mode="json"))


class SavedModel:
    """Made by `load_model`."""

    def __init__(self, method: Method[Any], card: _Card, settings: Settings) -> None:
        self.classes = card.classes
        self.concepts: Sequence[Concept] = getattr(method, "concepts", ())
        self._method = method
        self._card = card
        self._settings = settings

    def predict(self, texts: Sequence[str]) -> Predictions:
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts. Put a single text in brackets.")
        texts = [text.strip() for text in texts]
        if not texts:
            return Predictions([])
        settings = self._settings
        with Store(settings.cache_dir, None, settings.budget, settings.max_calls) as store:
            models = Models(settings, store.answers)
            if {"llm", "annotator"} & self._card.models.keys():
                models.check(will_call=True)
            for role, identity in self._card.models.items():
                if models.identity(role).revision != identity.revision:
                    log.warning("%s has changed since the model was fitted; predictions may differ.", identity.model)
            meter = Meter(title=self._card.method, spend=store.budget.__str__)
            with meter.phase("predict"):
                predictions = self._method.predict(texts, Context(self._card.seed, models, store, meter))
        return checked(predictions, len(texts), self.classes)


def load_model(path: str | Path, **options: Any) -> SavedModel:
    """Open a cell's folder, or its `model` folder. `options` are those of `run`, such as `cache_dir`."""
    folder = next((found for found in (Path(path), Path(path, "model")) if (found / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(f"{path} holds no saved model. Give a cell's 'path' from 'cbmbench table RUN --format json'.")
    try:
        card = _Card.model_validate(read_record(folder / MODEL_FILE, "model"))
        method_type = method_class(card.method)
        method = method_type(method_type.params_type.model_validate(card.params))
    except ValidationError:
        raise InputError(f"{folder / MODEL_FILE} is damaged, or needs a newer plugin. Restore or upgrade it.") from None
    method.load(folder.resolve(), card.classes)
    kept = {name: value for name, value in card.settings.items() if name in KEPT_SETTINGS}
    return SavedModel(method, card, make_settings(None, kept | options))
