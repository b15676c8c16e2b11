"""Open a saved model, and use it on new texts."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbmbench import plugins
from cbmbench.accounting.ledger import predicting_cell
from cbmbench.api.concepts import Concept
from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, Method, Predictions, read_concepts
from cbmbench.errors import CbmbenchError, InputError, abridged, unknown_name
from cbmbench.inference.explain import Explanation, explain
from cbmbench.inference.inputs import texts_of
from cbmbench.metrics.calibration import unsure_causes
from cbmbench.metrics.novelty import KNOWN_TEXTS_FILE, KnownTexts
from cbmbench.results.schema import CELLS_FOLDER, FIT_CELL
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.fitting import Predicted, predict_rows
from cbmbench.workspace.model_files import MODEL_FILE, ModelInfo, read_model
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.user_methods import MethodSpec, method_class, method_name
from cbmbench.workspace.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

UNCALIBRATED = "The model has no calibration, so it gives no confidence. 'cbmbench fit' makes one that has."


class Certainty(NamedTuple):
    """Each text's probabilities, if the model has a calibration, and why its label is unsure, if it is."""

    probabilities: np.ndarray | None
    unsure_because: list[str | None]


class SavedModel:
    """A fitted method that predicts and explains, as `load_model` opens it."""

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
            return predict_rows(self.method, texts, self.classes, context).predictions

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Calibrated probabilities, as (texts, `classes`)."""
        if self.info.calibration is None:
            raise InputError(UNCALIBRATED)
        return self.info.calibration.probabilities(self.predict(texts), self.classes)

    def unsure(self, texts: Iterable[str]) -> np.ndarray:
        """For each text, what `cbmbench predict` writes under that name."""
        if not self.can_be_sure:
            raise InputError(UNCALIBRATED)
        if not (texts := texts_of(texts, self.info.text_columns)):
            return np.zeros(0, dtype=bool)
        with self.session() as context:
            causes = self.certainty(texts, predict_rows(self.method, texts, self.classes, context), context)[1]
        return np.array([cause is not None for cause in causes])

    def certainty(self, texts: Sequence[str], predicted: Predicted, context: CellContext) -> Certainty:
        known, calibration, predictions = self._known, self.info.calibration, predicted.predictions
        embedder = context.embedder.unreported() if known and known.vectors.size else None
        is_novel = known.are_novel(texts, embedder) if known else np.zeros(len(texts))
        probabilities = calibration.probabilities(predictions, self.classes) if calibration else None
        confidences = None if probabilities is None else probabilities.max(axis=1)
        causes = unsure_causes(predictions.labels, confidences, is_novel, predicted.is_cut, self.info.unsure_below)
        return Certainty(probabilities, causes)

    @property
    def can_be_sure(self) -> bool:
        """False for a model of version 1, which can only tell that a text was cut or got no answer."""
        return self._known is not None

    @cached_property
    def _known(self) -> KnownTexts | None:
        return KnownTexts.load(self.folder) if KNOWN_TEXTS_FILE in (self.info.digests or ()) else None

    def explain(self, text: str, set_concepts: Mapping[str, bool] | None = None) -> dict[str, Any]:
        """The object that `cbmbench explain --format json` prints. `set_concepts` are made present or absent."""
        return asdict(self.explanation(text, set_concepts))

    def explanation(self, text: str, set_concepts: Mapping[str, bool] | None = None) -> Explanation:
        method, texts = self.concept_method(), texts_of([text])
        with self.session() as context:
            reading = read_concepts(method, texts, context)
        return explain(method, self.classes, self.info.checks, texts[0], reading, set_concepts)

    def transform(self, texts: Iterable[str]) -> "pd.DataFrame":
        """Each concept's activation, in a column of its name."""
        with self.session() as context:
            return activations_frame(self.concept_method(), texts, context, self.info.text_columns)

    def concept_method(self) -> ConceptMethod[Any]:
        return with_concepts(self.method, self.info.method)

    @contextmanager
    def session(
        self, quiet: bool = False, needs_llm: bool = False, ledger_folder: Path | None = None
    ) -> Iterator[CellContext]:
        """One spend limit holds for all that is done within, and for what the `ledger_folder` holds."""
        info = self.info
        with Workspace(self.settings, ledger_folder, info.models.values()).session(
            info.seed, info.method, quiet
        ) as context:
            context.tracker.cell = predicting_cell(self.folder)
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
    def session_without_buying(self) -> Iterator[CellContext]:
        """A method that needs an annotator gets cached answers alone."""
        settings, info = self.settings.model_copy(update={"replay": True}), self.info
        with Workspace(settings, None, info.models.values()).session(info.seed, info.method, quiet=True) as context:
            try:
                yield context
            except CbmbenchError:
                if not info.calls_models:
                    raise
                raise InputError("Its answers are not in this cache. Give the run's --cache-dir.") from None


def activations_frame(
    method: ConceptMethod[Any], given: Any, context: Context, columns: Sequence[str] = ()
) -> "pd.DataFrame":
    import pandas as pd

    texts = texts_of(given, columns, allow_blank=True)
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
    names = [concept.name for concept in method.concepts]
    return pd.DataFrame(method.activations(texts, context) if texts else None, index, names, dtype=float)


def with_concepts(method: Method[Any], name: str) -> ConceptMethod[Any]:
    if not isinstance(method, ConceptMethod):
        raise InputError(f"{name} has no concepts to explain with. Choose a concept method.")
    return method


def load_model(
    path: str | Path,
    method: MethodSpec | None = None,
    *,
    dataset: str | Path | None = None,
    seed: int | None = None,
    shots: int | str | None = None,
    **options: Any,
) -> SavedModel:
    """Open what `fit` wrote, a cell's folder, its `model` folder, or the cell of a run that the arguments pick.

    `method` is a method or a variant. `options` are those of `run`, such as `cache_dir`.
    """
    path, method_type = Path(path), None
    if method is not None and (not isinstance(method, str) or plugins.in_file(method)):
        method_type, method = method_class(method), method_name(method)
    if (path / CELLS_FOLDER / FIT_CELL / "model" / MODEL_FILE).is_file() and {method, dataset, seed, shots} == {None}:
        path = path / CELLS_FOLDER / FIT_CELL  # without reading its results, which takes longer than a prediction
    elif (path / CELLS_FOLDER).is_dir():
        path = _cell_of(path, method, {"dataset": dataset, "seed": seed, "shots": shots})
    folder = next((found for found in (path, path / "model") if (found / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(
            f"{path} holds no saved model with a {MODEL_FILE}. Give a run folder, a cell's folder or its model folder."
        )
    given = {name: value for name, value in options.items() if value is not None}
    if given.get("precision", "auto") not in ("auto", "int8"):
        given["int8_embedder"] = False
    fitted, info = read_model(folder, method_type, make_settings(None, given).cache_dir)
    return SavedModel(fitted, info, make_settings(None, info.options | given), folder)


def _cell_of(run: Path, name: str | None, wanted: Mapping[str, object]) -> Path:
    """`wanted` has values of a result's fields, or None for any."""
    from cbmbench.results.cells import read_cells
    from cbmbench.results.groups import group_cells

    cells = [cell for group in group_cells(read_cells(run)) for cell in group.cells if cell.result.status == "ok"]
    cells = [cell for cell in cells if not cell.result.control or cell.result.variant == name]
    found = [cell for cell in cells if name in (None, cell.result.variant)]
    found = found or [cell for cell in cells if name == cell.result.method]
    if not found:
        raise unknown_name("finished method", str(name), {cell.result.variant for cell in cells})
    for field, value in wanted.items():
        offered = {str(getattr(cell.result, field)) for cell in found}
        if value is not None:
            # A data set may be given as the file that it was read from.
            chosen = next((text for text in (str(value), Path(str(value)).stem) if text in offered), None)
            if chosen is None:
                raise InputError(f"{run} has no such model with --{field} {value}. It has {abridged(sorted(offered))}.")
            found = [cell for cell in found if str(getattr(cell.result, field)) == chosen]
    if len(found) == 1:
        return found[0].folder
    choices = [
        f"{flag} ({abridged(values)})"
        for flag, field in (("-m", "variant"), ("-d", "dataset"), ("--seed", "seed"), ("--shots", "shots"))
        if len(values := dict.fromkeys(getattr(cell.result, field) for cell in found)) > 1
    ]
    if choices:
        raise InputError(f"{run} holds {len(found)} such models. Choose one with {' and '.join(choices)}.")
    raise InputError(f"{run} holds several such models. Give one's folder: {abridged(cell.folder for cell in found)}.")
