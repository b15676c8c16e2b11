"""Open a saved model, and use it on new texts."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cbmbench.contract.concepts import Concept
from cbmbench.contract.context import Context
from cbmbench.contract.method import ConceptMethod, Method, Predictions, checked
from cbmbench.data.files.reading import clean_text
from cbmbench.errors import InputError, abridged, unknown_name
from cbmbench.runs.experiment import make_settings
from cbmbench.runs.meter import Meter
from cbmbench.runs.model_card import MODEL_FILE, Card, read_model
from cbmbench.runs.models import Models
from cbmbench.runs.results import CELLS_FOLDER, read_cells
from cbmbench.runs.settings import Settings
from cbmbench.store.store import Store
from cbmbench.using.explanation import explain

log = logging.getLogger(__name__)


class SavedModel:
    """Made by `load_model`."""

    def __init__(self, method: Method[Any], card: Card, settings: Settings) -> None:
        self.classes = card.classes
        self.concepts: Sequence[Concept] = getattr(method, "concepts", ())
        self._method = method
        self._card = card
        self._settings = settings

    def predict(self, texts: Sequence[str]) -> Predictions:
        if not (texts := cleaned(texts)):
            return Predictions([])
        with self._session() as context:
            return checked(self._method.predict(texts, context), len(texts), self.classes)

    def explain(self, text: str, set_concepts: Mapping[str, bool] | None = None) -> dict[str, Any]:
        """The object that `cbmbench explain --format json` prints. `set_concepts` are made present or absent."""
        method, texts = self._concept_method(), cleaned([text])
        with self._session() as context:
            activations = method.activations(texts, context)[0]
        return asdict(explain(method, self.classes, texts[0], activations, set_concepts))

    def _concept_method(self) -> ConceptMethod[Any]:
        if not isinstance(self._method, ConceptMethod):
            raise InputError(f"{self._card.method} has no concepts to explain with. Choose a concept method.")
        return self._method

    @contextmanager
    def _session(self, quiet: bool = False, needs_llm: bool = False) -> Iterator[Context]:
        """One spend limit holds for all that is done within."""
        with open_context(self._settings, self._card.seed, self._card.method, quiet) as context:
            if needs_llm or self._card.calls_models:
                context._models.check(will_call=True)
            for role, identity in self._card.models.items():
                if context._models.identity(role).revision != identity.revision:
                    log.warning("%s has changed since the model was fitted; predictions may differ.", identity.model)
            yield context


@contextmanager
def open_context(settings: Settings, seed: int, title: str, quiet: bool = False) -> Iterator[Context]:
    """For work outside a run: cached and limited, but without a ledger."""
    with Store(settings.cache_dir, None, settings.budget, settings.max_calls) as store:
        meter = Meter(title=title, spend=store.budget.__str__, quiet=quiet)
        try:
            with meter.phase("predict"):
                yield Context(seed, Models(settings, store.answers), store, meter)
        finally:
            if store.budget.calls:
                log.info("%s: %s", title, store.budget)


def cleaned(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("Give a list of texts. Put a single text in brackets.")
    for number, text in enumerate(texts):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"The text at position {number} is empty, or no text. Fill it in, or leave it out.")
    return [clean_text(text) for text in texts]


def load_model(path: str | Path, method: str | None = None, **options: Any) -> SavedModel:
    """Open a cell's folder, its `model` folder, or the cell of a run that has this method or variant.

    `options` are those of `run`, such as `cache_dir`.
    """
    path = Path(path)
    if (path / CELLS_FOLDER).is_dir():
        path = _cell_of(path, method)
    folder = next((found for found in (path, path / "model") if (found / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(f"{path} holds no saved model. Give a run folder, a cell's folder or its model folder.")
    fitted, card = read_model(folder)
    given = {name: value for name, value in options.items() if value is not None}
    return SavedModel(fitted, card, make_settings(None, card.options | given))


def _cell_of(run: Path, name: str | None) -> Path:
    cells = [cell for cell in read_cells(run) if cell.result.status == "ok"]
    found = [cell for cell in cells if name in (None, cell.result.variant)]
    found = found or [cell for cell in cells if name == cell.result.method]
    if not found:
        raise unknown_name("finished method", str(name), {cell.result.variant for cell in cells})
    if len(found) > 1:
        listed = abridged(f"{cell.folder} ({cell.result.variant}, seed {cell.result.seed})" for cell in found)
        raise InputError(f"{run} holds several such models. Choose one with -m, or give its folder: {listed}.")
    return found[0].folder
