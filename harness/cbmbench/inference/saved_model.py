"""Open a saved model, and use it on new texts."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.concepts import Concept
from cbmbench.api.method import ConceptMethod, Method, Predictions, checked
from cbmbench.cache.store import Store
from cbmbench.errors import InputError, UnusableAnswersError, abridged, unknown_name
from cbmbench.inference.explain import explain
from cbmbench.inference.inputs import texts_of
from cbmbench.results import CELLS_FOLDER, read_cells
from cbmbench.runner.context import CellContext
from cbmbench.runner.experiment import make_settings
from cbmbench.runner.model_files import MODEL_FILE, ModelInfo, read_model
from cbmbench.runner.models import Models
from cbmbench.runner.settings import Settings
from cbmbench.tables.groups import group_cells

log = logging.getLogger(__name__)


class SavedModel:
    """Made by `load_model`."""

    def __init__(self, method: Method[Any], info: ModelInfo, settings: Settings, folder: Path) -> None:
        self.folder = folder
        self.classes = info.classes
        self.concepts: Sequence[Concept] = getattr(method, "concepts", ())
        self.method = method
        self.info = info
        self.settings = settings

    def predict(self, texts: Iterable[str]) -> Predictions:
        """`texts` may also be a frame with one column, or with the text column that the model was fitted on."""
        if not (texts := texts_of(texts, self.info.text_columns)):
            return Predictions([])
        with self.session() as context:
            return checked(self.method.predict(texts, context), len(texts), self.classes)

    def explain(self, text: str, set_concepts: Mapping[str, bool] | None = None) -> dict[str, Any]:
        """The object that `cbmbench explain --format json` prints. `set_concepts` are made present or absent."""
        method, texts = self.concept_method(), texts_of([text])
        with self.session() as context:
            activations = method.activations(texts, context)[0]
        return asdict(explain(method, self.classes, self.info.checks, texts[0], activations, set_concepts))

    def concept_method(self) -> ConceptMethod[Any]:
        if not isinstance(self.method, ConceptMethod):
            raise InputError(f"{self.info.method} has no concepts to explain with. Choose a concept method.")
        return self.method

    @contextmanager
    def session(
        self, quiet: bool = False, needs_llm: bool = False, ledger_folder: Path | None = None
    ) -> Iterator[CellContext]:
        """One spend limit holds for all that is done within, and for what the `ledger_folder` holds."""
        info = self.info
        with open_context(self.settings, info.seed, info.method, quiet, info.models.values(), ledger_folder) as context:
            if needs_llm or self.info.calls_models:
                context.models.check(will_call=True)
            for role, identity in self.info.models.items():
                if (now := context.models.identity(role)).revision != identity.revision:
                    if now.model == identity.model and Path(now.model).is_dir():
                        raise InputError(
                            f"The files in {now.model} have changed since the model was fitted with them. "
                            "Restore that folder, or fit the model again."
                        )
                    log.warning("%s has changed since the model was fitted; predictions may differ.", identity.model)
            yield context


@contextmanager
def open_context(
    settings: Settings,
    seed: int,
    title: str,
    quiet: bool = False,
    fitted_with: Iterable[ModelIdentity] = (),
    ledger_folder: Path | None = None,
) -> Iterator[CellContext]:
    """For work outside a run: cached and limited, with a ledger only if it is given a folder."""
    with Store(settings.cache_dir, ledger_folder, settings.budget, settings.max_calls) as store:
        tracker = Tracker(title=title, spend=store.budget.__str__, quiet=quiet)
        context = CellContext(seed, Models(settings, store.answers, fitted_with), store, tracker)
        try:
            with tracker.phase("predict"):
                yield context
        except UnusableAnswersError as error:
            context.reopen_unusable_answers()
            raise InputError(str(error)) from None
        finally:
            if store.budget.calls:
                log.info("%s: %s", title, store.budget)


def load_model(path: str | Path, method: str | None = None, **options: Any) -> SavedModel:
    """Open a cell's folder, its `model` folder, or the cell of a run that has this method or variant.

    `options` are those of `run`, such as `cache_dir`.
    """
    path = Path(path)
    if (path / CELLS_FOLDER).is_dir():
        path = _cell_of(path, method)
    folder = next((found for found in (path, path / "model") if (found / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(
            f"{path} holds no saved model with a {MODEL_FILE}. Give a run folder, a cell's folder or its model folder."
        )
    fitted, info = read_model(folder)
    given = {name: value for name, value in options.items() if value is not None}
    return SavedModel(fitted, info, make_settings(None, info.options | given), folder)


def _cell_of(run: Path, name: str | None) -> Path:
    cells = [cell for group in group_cells(read_cells(run)) for cell in group.cells if cell.result.status == "ok"]
    cells = [cell for cell in cells if not cell.result.control or cell.result.variant == name]
    found = [cell for cell in cells if name in (None, cell.result.variant)]
    found = found or [cell for cell in cells if name == cell.result.method]
    if not found:
        raise unknown_name("finished method", str(name), {cell.result.variant for cell in cells})
    if len(found) > 1:
        listed = abridged(f"{cell.folder} ({cell.result.variant}, seed {cell.result.seed})" for cell in found)
        choose = "Choose one with -m, or give" if len({cell.result.variant for cell in found}) > 1 else "Give"
        raise InputError(f"{run} holds several such models. {choose} its folder: {listed}.")
    return found[0].folder
