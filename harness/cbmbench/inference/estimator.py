"""Any method as a scikit-learn classifier."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cbmbench.api.concepts import Concept, read_library
from cbmbench.api.method import Predictions, Task, checked
from cbmbench.data.dataset import FILE_DESCRIPTION, Row
from cbmbench.data.labels import class_names
from cbmbench.data.records import clean_text
from cbmbench.data.sampling import commonest, draw_shots
from cbmbench.errors import InputError
from cbmbench.inference.inputs import column_of, is_missing, texts_of
from cbmbench.inference.saved_model import open_context
from cbmbench.runner.experiment import expand, make_settings, method_class
from cbmbench.runner.languages import LanguageCheck
from cbmbench.runner.refusals import Refusals

log = logging.getLogger(__name__)


class Classifier(ClassifierMixin, BaseEstimator):
    """`X` is a list or a column of texts. `options` are those of `cbmbench.run`, such as `llm` or `budget`."""

    def __init__(
        self,
        method: str = "probe",
        *,
        params: Mapping[str, Any] | None = None,
        shots: int | Literal["all"] = "all",
        description: str = FILE_DESCRIPTION,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.params = params
        self.shots = shots
        self.description = description
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any) -> Self:
        """Rows whose label is missing are unlabelled, and those without a text are set aside."""
        labelled = _labelled_rows(X, y)
        classes, labels = _classes([label for _, label in labelled])
        entry = {"method": self.method, "params": self.params or {}}
        asked = {"methods": [entry], "shots": self.shots, "seeds": self.seed}
        self._settings = make_settings(None, {**(self.options or {}), **asked})
        self._names = tuple(map(str, classes))
        self._task: Task
        rows = [Row(at, clean_text(text), str(labels[at])) for at, (text, _) in enumerate(labelled)]
        # None is held out: scikit-learn does its own splitting.
        shots = draw_shots(rows, self._names, self._settings.shots, self.seed, log.warning)
        positions, texts, names = zip(*shots, strict=True)
        task = Task(
            description=self.description,
            classes=self._names,
            texts=texts,
            labels=names,
            commonest_class=commonest(row.label for row in rows),
        )
        task = replace(task, concepts=self._given_concepts())
        languages = LanguageCheck([row.text for row in rows], self._settings)
        self._settings = languages.settings
        fitted = expand(self._settings)[0].create()
        with open_context(self._settings, self.seed, self.method) as context:
            context.models.check(will_call=True)
            fitted.check(task, context)
            for warning in languages.check(context.tracker.phases["predict"].models):
                context.warn(warning)
            refusals = Refusals(task, positions, {}, context)
            refusals.retrying(lambda: fitted.fit(refusals.task, context))
            context.require_usable_answers()
        self._fitted, self._task, self.classes_ = fitted, refusals.task, classes
        self._positions = dict(zip(texts, positions, strict=True))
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

    def _given_concepts(self) -> tuple[Concept, ...]:
        settings = self._settings
        if settings.controls or settings.concept_labels or settings.concepts == "dataset":
            raise InputError(
                "Controls and a data set's concepts and labels belong to a run. Use cbmbench.run for them."
            )
        if settings.concepts and not getattr(method_class(self.method), "takes_concepts", False):
            raise InputError(f"{self.method} takes no concept list. Leave out the option 'concepts'.")
        return tuple(read_library(Path(settings.concepts))) if settings.concepts else ()

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        if not (texts := texts_of(X)):
            return Predictions([], np.empty((0, len(self._names))))
        with open_context(self._settings, self.seed, self.method) as context:
            positions = [self._positions[text] for text in self._task.texts]
            refusals = Refusals(self._task, positions, dict(enumerate(texts)), context)

            def predict() -> Predictions:
                if refusals.task is not self._task:  # some methods first show their shots when they predict
                    self._fitted.fit(refusals.task, context)
                    self._task = refusals.task
                return self._fitted.predict(texts, context)

            return checked(refusals.retrying(predict), len(texts), self._names)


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


def _classes(labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """The sorted classes, and each label's class. Spellings are merged as those of a file are."""
    names, by_name = class_names(map(str, labels)), {str(label): label for label in labels}
    merged = [by_name[names[str(label)]] for label in labels]
    distinct = list({str(label): label for label in merged}.values())
    if len(distinct) < 2:
        raise InputError("fit needs labelled texts of at least two classes.")
    is_mixed = len({type(label) for label in distinct}) > 1
    return np.array(sorted(distinct, key=str), dtype=object) if is_mixed else np.array(sorted(distinct)), merged
