"""Any method as a scikit-learn classifier."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cbmbench.api.method import ConceptMethod, Predictions, read_concepts
from cbmbench.data.dataset import FILE_DESCRIPTION, Dataset, DatasetConfig, Row, text_key, with_near_copies
from cbmbench.data.labels import class_names
from cbmbench.data.near_copies import copy_groups
from cbmbench.data.records import clean_text
from cbmbench.data.sampling import (
    draw_shots,
    draw_texts,
    sample_of,
)
from cbmbench.errors import InputError, unknown_name
from cbmbench.files import draft_folder, publish, read_record
from cbmbench.inference.explain import explain
from cbmbench.inference.inputs import column_of, is_missing, texts_of
from cbmbench.inference.saved_model import activations_frame, with_concepts
from cbmbench.metrics.calibration import Calibration
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.novelty import KnownTexts
from cbmbench.runner.concept_metrics import run_check
from cbmbench.runner.measure import calibrate_on_spare_rows, model_info
from cbmbench.runner.plan import Planner
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import expand, make_settings
from cbmbench.workspace.fitting import cross_predict, fit_method, predict_rows
from cbmbench.workspace.folds import chosen_folds
from cbmbench.workspace.model_files import MODEL_FILE, changed_by_someone, require_saving, save_model
from cbmbench.workspace.refusals import Refusals
from cbmbench.workspace.settings import DEFAULT_METHOD, FitSettings
from cbmbench.workspace.user_methods import MethodSpec, method_class, remember
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)

NESTED = "params__"


@dataclass
class _Later:
    calibration: Calibration | None = None
    checks: list[ConceptCheck] | None = None


def _has_concepts(classifier: "Classifier") -> bool:
    return issubclass(method_class(classifier.method), ConceptMethod)


class Classifier(ClassifierMixin, BaseEstimator):
    """`X` is a list or a column of texts. `options` and the defaults are those of `cbmbench fit`.

    The calibration and the concept check are made when they are first needed, so that a search does not pay for them.
    """

    def __init__(
        self,
        method: MethodSpec = DEFAULT_METHOD,
        *,
        params: Mapping[str, Any] | None = None,
        shots: int | Literal["all"] = "all",
        description: str = FILE_DESCRIPTION,
        concepts: str | Path | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.params = params
        self.shots = shots
        self.description = description
        self.concepts = concepts
        self.seed = seed
        self.options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        tags.transformer_tags = TransformerTags(preserves_dtype=[]) if _has_concepts(self) else None
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The method's own parameters are `params__NAME`."""
        params = super().get_params(deep=False)
        if deep:
            fields = method_class(self.method).params_type.model_fields
            defaults = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
            params |= {f"{NESTED}{name}": value for name, value in (defaults | dict(self.params or {})).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        names = super().get_params(deep=False)
        for name in names.keys() & params.keys():
            setattr(self, name, params.pop(name))
        for name, value in params.items():
            if (field := name.removeprefix(NESTED)) not in method_class(self.method).params_type.model_fields:
                raise ValueError(str(unknown_name("parameter", name, self.get_params())))
            self.params = {**(self.params or {}), field: value.item() if isinstance(value, np.generic) else value}
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows whose label is missing are unlabelled, and those without a text are set aside.

        Methods learn from rows, so a `sample_weight` must be a whole number: how often the row is given.
        """
        labelled = _labelled_rows(X, y)
        if sample_weight is not None:
            counts = [weight for _, weight in _labelled_rows(X, y, sample_weight)]
            if any(not count >= 0 or count % 1 for count in counts):
                raise InputError("sample_weight takes whole numbers, which say how often to learn from a row.")
            labelled = [row for row, count in zip(labelled, counts, strict=True) for _ in range(int(count))]
        classes, labels = _classes([label for _, label in labelled])
        self._names = tuple(map(str, classes))
        entry = {"method": self.method, "params": self.params or {}}
        asked: dict[str, Any] = {"methods": [entry], "shots": self.shots, "seeds": self.seed}
        asked |= {"concepts": self.concepts} if self.concepts else {}
        settings = make_settings(None, {**(self.options or {}), **asked}, FitSettings)
        (variant,) = expand(settings)
        if settings.controls or settings.concept_labels or settings.concepts == "dataset":
            raise InputError(
                "Controls and a data set's concepts and labels belong to a run. Use cbmbench.run for them."
            )
        if settings.concepts and not getattr(variant.type, "takes_concepts", False):
            raise InputError(f"{variant.method} takes no concept list. Leave out the option 'concepts'.")
        rows = [Row(at, clean_text(text), str(labels[at])) for at, (text, _) in enumerate(labelled)]
        config = DatasetConfig.model_construct(name="the texts", description=self.description)
        copies = with_near_copies(rows, {}, copy_groups([row.text for row in rows]).tolist())
        dataset = Dataset(config, self._names, rows, (), (), annotations=copies)
        # None is held out: scikit-learn does its own splitting.
        shots = draw_shots(rows, self._names, settings.cell_shots, self.seed, log.warning)
        sample = replace(sample_of(dataset, shots, (), (), "test", []), train_numbers=[row.position for row in shots])
        with Workspace(settings) as workspace:
            workspace.models().check(will_call=True)
            cell = Planner(workspace, will_call=True).final_cell(variant, dataset, sample, settings)
        if variant.type.takes_unlabelled_texts:
            cell = cell.with_task(unlabelled_texts=_unlabelled_texts(X, y, rows, settings.unlabelled))
        for warning in cell.sample.warnings:
            log.warning("%s", warning)
        with Workspace(cell.settings).session(self.seed, variant.method) as context:
            refusals = Refusals(cell.sample.task, sample.train_numbers, {}, context)
            self._fitted = refusals.retrying(lambda: fit_method(variant, refusals.task, context))
        self._positions = dict(zip(sample.task.texts, sample.train_numbers, strict=True))
        self._cell, self._fitted_with = cell.with_task(**vars(refusals.task)), context.tracker.phases["fit"].models
        self.classes_, self._later = classes, _Later()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """An unparsed answer gets a value that is no class, so that it counts as wrong: '', or a lower number."""
        labels = self._predictions(X).labels
        known = dict(zip(self._names, self.classes_.tolist(), strict=True))
        unparsed = min(known.values()) - 1 if self.classes_.dtype.kind in "biuf" else ""
        values = [unparsed if label is None else known[label] for label in labels]
        return np.array(values, dtype=object if self.classes_.dtype == object else None)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a text and a label."""
        labelled = _labelled_rows(X, y)
        predicted = self._predictions([text for text, _ in labelled]).labels
        names = class_names((str(label) for _, label in labelled), self._names)
        right = [guess == names[str(label)] for guess, (_, label) in zip(predicted, labelled, strict=True)]
        weights = None if sample_weight is None else [weight for _, weight in _labelled_rows(X, y, sample_weight)]
        return float(np.average(right, weights=weights))

    def decision_function(self, X: Any) -> np.ndarray:
        """The method's scores, or 1 for the predicted class if it has none. With two classes, their difference."""
        predictions = self._predictions(X)
        scores = predictions.scores
        if scores is None:
            scores = np.array([[label == name for name in self._names] for label in predictions.labels], dtype=float)
        return scores[:, 1] - scores[:, 0] if len(self._names) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated, in the order of `classes_`. The first call predicts spare rows, or cross-validates."""
        predictions = self._predictions(X)
        return self._calibration().probabilities(predictions, self._names)

    @available_if(_has_concepts)
    def transform(self, X: Any) -> pd.DataFrame:
        """Each concept's activation, in a column of its name."""
        method = self._concept_method()
        with self._context() as context:
            return activations_frame(method, X, context)

    @available_if(_has_concepts)
    def fit_transform(self, X: Any, y: Any, **params: Any) -> pd.DataFrame:
        texts = X if hasattr(X, "__len__") else list(X)
        return self.fit(texts, y, **params).transform(texts)

    @available_if(_has_concepts)
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([concept.name for concept in self._concept_method().concepts], dtype=object)

    @available_if(_has_concepts)
    def set_output(self, *, transform: str | None = None) -> Self:
        """For pipelines. `transform` always gives a pandas frame."""
        if transform not in (None, "default", "pandas"):
            raise unknown_name("output", str(transform), ("default", "pandas"))
        return self

    def explain(self, text: str, set_concepts: Mapping[str, bool] | None = None) -> dict[str, Any]:
        """As `SavedModel.explain`."""
        method, texts, checks = self._concept_method(), texts_of([text]), self._checks()
        with self._context() as context:
            reading = read_concepts(method, texts, context)
        return asdict(explain(method, self._names, checks, texts[0], reading, set_concepts))

    def save(self, path: str | Path) -> None:
        """Write a model folder that `load_model` and the commands open. Only a saved model is replaced."""
        check_is_fitted(self)
        folder, variant = Path(path).resolve(), self._cell.variant
        require_saving(self._fitted, variant.method)
        if folder.is_file() or (any(folder.glob("*")) and not _is_model_alone(folder)):
            raise InputError(f"{path} exists, and holds something other than a saved model. Give another name.")
        calibration, checks = self._calibration(), self._checks()
        with self._context() as context, draft_folder(folder.parent) as draft:
            self._fitted.predict(self._cell.sample.task.texts[:1], context)  # shows which models it predicts with
            known, _ = KnownTexts.of(self._cell.sample.task, context.embedder)
            save_model(draft, self._fitted, model_info(self._cell, checks, context, known, calibration), known)
            publish(draft, folder)
            if variant.code:
                remember(variant.code, variant.method, context.store.cache_dir)

    def _context(self) -> AbstractContextManager[CellContext]:
        return Workspace(self._cell.settings).session(self.seed, self._cell.variant.method)

    def _concept_method(self) -> ConceptMethod[Any]:
        check_is_fitted(self)
        return with_concepts(self._fitted, self._cell.variant.method)

    def _calibration(self) -> Calibration:
        sample, task = self._cell.sample, self._cell.sample.task
        if self._later.calibration is None:
            with self._context() as context:
                if len(sample.calibration_rows) >= len(task.texts):
                    self._later.calibration = calibrate_on_spare_rows(self._fitted, sample, context)
                else:
                    folds = chosen_folds(self._fitted, task, None, context, self._fitted_with)
                    held_out = cross_predict(self._cell.variant, task, folds, context).predictions
                    gold = [task.labels[at] for fold in folds for at in fold]
                    self._later.calibration = Calibration.fit(held_out, gold, self._names)
        return self._later.calibration

    def _checks(self) -> list[ConceptCheck]:
        if self._later.checks is None and self._cell.is_checked:
            with self._context() as context:
                self._fitted.predict(self._cell.sample.task.texts[:1], context)
                self._later.checks = run_check(self._concept_method(), self._cell, context)
        return self._later.checks or []

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        if not (texts := texts_of(X, allow_blank=True)):
            return Predictions([], np.empty((0, len(self._names))))
        with self._context() as context:
            task = self._cell.sample.task
            refusals = Refusals(task, [self._positions[text] for text in task.texts], dict(enumerate(texts)), context)

            def predict() -> Predictions:
                if refusals.task is not task:  # some methods first show their shots when they predict
                    self._fitted.fit(refusals.task, context)
                    self._cell = self._cell.with_task(**vars(refusals.task))
                return predict_rows(self._fitted, texts, self._names, context).predictions

            return refusals.retrying(predict)


def _is_model_alone(folder: Path) -> bool:
    return (
        (folder / MODEL_FILE).is_file()
        and "digests" in read_record(folder / MODEL_FILE, "model")
        and not changed_by_someone(folder)
    )


def _labelled_rows(X: Any, y: Any, values: Any = None) -> list[tuple[str, Any]]:
    """Each row's text and label, or its text and its entry of `values`."""
    texts, labels = column_of(X, "texts"), column_of(y, "labels")
    if len(texts) != len(labels):
        raise InputError(f"There are {len(texts)} texts and {len(labels)} labels. Give one label for each text.")
    rows = zip(texts, labels, labels if values is None else values, strict=True)
    kept = [(text, value) for text, label, value in rows if not is_missing(text) and not is_missing(label)]
    if not kept or not all(isinstance(text, str) for text, _ in kept):
        raise InputError("X must hold texts, and some of them need a label.")
    if len(kept) < len(texts) and values is None:
        without_text = sum(map(is_missing, texts))
        unlabelled = len(texts) - len(kept) - without_text
        log.warning("%d rows are labelled, %d unlabelled and %d without text.", len(kept), unlabelled, without_text)
    return kept


def _unlabelled_texts(X: Any, y: Any, labelled: Sequence[Row], count: int) -> tuple[str, ...]:
    rows = zip(column_of(X, "texts"), column_of(y, "labels"), strict=True)
    texts = [
        clean_text(text) for text, label in rows if isinstance(text, str) and not is_missing(text) and is_missing(label)
    ]
    return draw_texts([texts], count, {text_key(row.text) for row in labelled})


def _classes(labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """The sorted classes, and each label's class. Spellings are merged as those of a file are."""
    names, by_name = class_names(map(str, labels)), {str(label): label for label in labels}
    merged = [by_name[names[str(label)]] for label in labels]
    distinct = list({str(label): label for label in merged}.values())
    if len(distinct) < 2:
        raise InputError("fit needs labelled texts of at least two classes.")
    is_mixed = len({type(label) for label in distinct}) > 1
    return np.array(sorted(distinct, key=str), dtype=object) if is_mixed else np.array(sorted(distinct)), merged
