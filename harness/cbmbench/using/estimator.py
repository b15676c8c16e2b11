"""Any method as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cbmbench.contract.method import Predictions, checked
from cbmbench.data.config import FILE_DESCRIPTION, DatasetConfig
from cbmbench.data.dataset import Dataset, Row
from cbmbench.data.sampling import draw_sample
from cbmbench.errors import InputError
from cbmbench.runs.experiment import make_settings
from cbmbench.runs.variants import expand
from cbmbench.using.saved_model import cleaned, open_context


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
        texts = _texts(X)
        classes, targets = np.unique(np.asarray(y), return_inverse=True)
        if len(classes) < 2 or targets.shape != (len(texts),):
            raise InputError("fit needs one label for each text, and at least two classes.")
        entry = {"method": self.method, "params": self.params or {}}
        asked = {"methods": [entry], "shots": self.shots, "seeds": self.seed}
        self._settings = make_settings(None, {**(self.options or {}), **asked})
        self._names = tuple(map(str, classes))
        rows = [Row(at, text, self._names[targets[at]]) for at, text in enumerate(texts)]
        config = DatasetConfig.model_construct(name="X", description=self.description)
        # The rows stand in for the other splits, so that none is held out: scikit-learn does its own splitting.
        task = draw_sample(Dataset(config, self._names, rows, rows, []), self.shots, self.seed, "test", None).task
        task = replace(task, dev_texts=(), dev_labels=())
        fitted = expand(self._settings)[0].create()
        with open_context(self._settings, self.seed, self.method) as context:
            context._models.check(will_call=True)
            fitted.check(task, context)
            fitted.fit(task, context)
        self._fitted, self.classes_ = fitted, classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """An unparsed answer gets a value that is no class, so that it counts as wrong: '', or a lower number."""
        labels = self._predictions(X).labels
        known = dict(zip(self._names, self.classes_.tolist(), strict=True))
        unparsed = min(known.values()) - 1 if self.classes_.dtype.kind in "biuf" else ""
        return np.array([unparsed if label is None else known[label] for label in labels])

    def decision_function(self, X: Any) -> np.ndarray:
        """The method's scores, or 1 for the predicted class if it has none. With two classes, their difference."""
        predictions = self._predictions(X)
        scores = predictions.scores
        if scores is None:
            scores = np.array([[label == name for name in self._names] for label in predictions.labels], dtype=float)
        return scores[:, 1] - scores[:, 0] if len(self._names) == 2 else scores

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        texts = _texts(X)
        with open_context(self._settings, self.seed, self.method) as context:
            return checked(self._fitted.predict(texts, context), len(texts), self._names)


def _texts(X: Any) -> list[str]:
    column = np.asarray(X, dtype=object)
    if column.ndim == 0 or column.size != len(column):
        raise InputError("X must be a list of texts, or a single column of them.")
    return cleaned(column.ravel().tolist())
