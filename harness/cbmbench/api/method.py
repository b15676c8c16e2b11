"""What a method implements, and the task that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast, runtime_checkable

import numpy as np
from pydantic import BaseModel, ConfigDict

from cbmbench.api.concepts import Concept
from cbmbench.api.context import Context
from cbmbench.api.llm import Estimate
from cbmbench.errors import CbmbenchError, abridged


@dataclass(frozen=True, kw_only=True)
class Task:
    """Training rows, class names and a description. Dev rows are given only with `--shots all`.

    `concepts` and `concept_labels` are given only to a concept method that says it takes them. The latter has
    people's label of each concept by training text, or None where it is unknown.
    """

    description: str
    classes: tuple[str, ...]
    texts: tuple[str, ...]
    labels: tuple[str, ...]
    dev_texts: tuple[str, ...] = ()
    dev_labels: tuple[str, ...] = ()
    commonest_class: str | None = None  # in the whole train split, which balanced shots do not show
    concepts: tuple[Concept, ...] = ()
    concept_labels: Mapping[str, tuple[bool | None, ...]] = field(default_factory=dict)
    unlabelled_texts: tuple[str, ...] = ()  # only for a method that says it takes them
    earlier_concepts: tuple[Concept, ...] = ()  # found by a fit on many of these rows, for a method that keeps them
    families: Mapping[str, str] = field(default_factory=dict)  # by training text, where it has near copies or edits
    corrected: tuple[str, ...] = ()  # training texts that an earlier model got wrong; `fit` gets each several times

    @property
    def targets(self) -> np.ndarray:
        """Each training row's position in `classes`."""
        positions = {name: position for position, name in enumerate(self.classes)}
        return np.array([positions[label] for label in self.labels])

    def family_of(self, text: str) -> str:
        """A key that a training text shares with its near copies. Keep those on one side of any split."""
        return self.families.get(text, text)

    def texts_of(self, label: str) -> list[str]:
        return [text for text, text_label in zip(self.texts, self.labels, strict=True) if text_label == label]


class Params(BaseModel):
    """A method's settings. The content of a `Path` field, not its location, counts towards freshness."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def passes(self, rows: int) -> float:
        """For `--dry-run`: how often a fit on so many rows encodes each. A training step counts three."""
        return 1


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a method says of itself, for the papers' qualitative tables; None where it says nothing."""

    few_shot: bool | None = None
    predicts_without_llm: bool | None = None
    classifier_free: bool | None = None
    needs_given_concepts: bool | None = None
    needs_llm: bool | None = None
    annotates_every_pair: bool | None = None
    checks_completeness: bool | None = None
    checks_detection: bool | None = None


@dataclass(frozen=True, eq=False)
class Predictions:
    """A class name a text, or None where the answer was unparsed. Scores are (texts, classes)."""

    labels: Sequence[str | None]
    scores: np.ndarray | None = None

    @classmethod
    def from_scores(cls, scores: np.ndarray, classes: Sequence[str]) -> "Predictions":
        return cls([classes[best] for best in scores.argmax(axis=1)], scores)


P = TypeVar("P", bound=Params)


class Method(ABC, Generic[P]):
    """A text classifier. The constructor only stores parameters, and `fit` starts afresh."""

    params_type: ClassVar[type[Params]] = Params
    traits: ClassVar[Traits] = Traits()
    takes_unlabelled_texts: ClassVar[bool] = False  # it can learn from `task.unlabelled_texts`
    saves_texts: ClassVar[bool] = False  # `save` writes training texts, which the user is then told

    def __init__(self, params: P | None = None) -> None:
        self.params = cast(P, self.params_type()) if params is None else params

    @abstractmethod
    def fit(self, task: Task, context: Context) -> None: ...

    @abstractmethod
    def predict(self, texts: Sequence[str], context: Context) -> Predictions: ...

    def check(self, task: Task, context: Context) -> None:
        """Raise `InputError` if the task cannot be done. Runs while planning, before anything is spent."""

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate | None:
        """The work of fitting and of predicting `texts`, for `--dry-run`; None if unknown."""
        return None

    def save(self, folder: Path) -> None:
        """Write the fitted state into an empty folder, without pickle."""
        raise NotImplementedError

    @classmethod
    def for_saved(cls, params: Mapping[str, Any]) -> "Method[Any]":
        """The method that is to `load` a model with these parameters. Override it to migrate earlier models."""
        return cls(cast(P, cls.params_type.model_validate(params)))

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        """Restore what `save` wrote. `classes` are those of the task that was fitted."""
        raise NotImplementedError


class ConceptMethod(Method[P]):
    """A method whose decision depends on a text only through named concepts.

    `fit` and `load` set `concepts`, and for each the activation that means `present` and the one that
    means `absent`, taken from training rows. A concept counts as detected above their midpoint.
    """

    takes_concepts: ClassVar[bool] = False  # it uses `task.concepts` as they are, in place of any others
    takes_concept_labels: ClassVar[bool] = False  # it can learn from `task.concept_labels`
    keeps_concepts: ClassVar[bool] = False  # `task.earlier_concepts` spare it the search for its own
    uses_concept_classes: ClassVar[bool] = False  # a concept's `label` shapes the fit

    concepts: Sequence[Concept]
    present: np.ndarray
    absent: np.ndarray

    @abstractmethod
    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        """Shape (texts, concepts)."""

    @abstractmethod
    def decide(self, activations: np.ndarray) -> Predictions: ...

    @abstractmethod
    def contributions(self, activations: np.ndarray) -> np.ndarray:
        """Shape (texts, concepts, classes). Summed over concepts, plus `bias`, they give the scores."""

    def bias(self) -> np.ndarray | float:
        return 0.0

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray | None:
        """Whether each concept is in each text, labelled as the training rows were; None if they were not."""
        return None

    def word_attributions(self, text: str, concept: int, context: Context) -> list[tuple[str, float]] | None:
        """Each word's share in one concept's activation. With None, the harness leaves out words to find it."""
        return None

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return self.decide(self.activations(texts, context))


@dataclass(frozen=True, eq=False)
class Reading:
    """What a concept method finds in some texts: `activations`, and perhaps more.

    `passages` are the parts of each text, and `strongest` says in which of them each activation, as (texts, concepts),
    was found. `fallback` has class scores from outside the concepts, for the texts that those do not decide.
    """

    activations: np.ndarray
    passages: Sequence[Sequence[str]] | None = None
    strongest: np.ndarray | None = None
    fallback: np.ndarray | None = None

    def evidence(self, row: int, concept: int) -> str | None:
        if self.passages is None or self.strongest is None:
            return None
        return self.passages[row][self.strongest[row, concept]]

    def of_row(self, row: int) -> "Reading":
        return replace(self, **{name: rows[row : row + 1] for name, rows in vars(self).items() if rows is not None})


@runtime_checkable
class Reads(Protocol):
    """A concept method that quotes evidence, or that leaves some texts to a fallback."""

    def read(self, texts: Sequence[str], context: Context) -> Reading: ...

    def decides(self, activations: np.ndarray) -> np.ndarray:
        """Whether the concepts are strong enough to decide each text. It matters only where there is a fallback."""


def read_concepts(method: ConceptMethod[Any], texts: Sequence[str], context: Context) -> Reading:
    """The method's reading of the texts, held to its contract."""
    if isinstance(method, Reads):
        reading = method.read(texts, context)
    else:
        reading = Reading(np.asarray(method.activations(texts, context)))
    if reading.activations.shape != (len(texts), len(method.concepts)) or not np.isfinite(reading.activations).all():
        raise CbmbenchError("The method's activations must be finite, with one row a text and one column a concept.")
    return reading


def decided_by_concepts(method: ConceptMethod[Any], reading: Reading) -> np.ndarray:
    if reading.fallback is not None and isinstance(method, Reads):
        return np.asarray(method.decides(reading.activations), dtype=bool)
    return np.ones(len(reading.activations), dtype=bool)


def decision(method: ConceptMethod[Any], reading: Reading, classes: Sequence[str]) -> Predictions:
    """The concepts' decision, or the fallback's where they make none. Nothing else can reach a prediction."""
    predictions = method.decide(reading.activations)
    if reading.fallback is None:
        return predictions
    by_concepts = decided_by_concepts(method, reading)[:, None]
    return Predictions.from_scores(np.where(by_concepts, np.asarray(predictions.scores), reading.fallback), classes)


@runtime_checkable
class Intervenes(Protocol):
    """A concept method with its own way to act on true concept labels."""

    def intervene(
        self, texts: Sequence[str], activations: np.ndarray, truth: np.ndarray, context: Context
    ) -> np.ndarray | None:
        """Return the activations afterwards."""


@runtime_checkable
class Shortlists(Protocol):
    """A concept method that decides in two stages."""

    def shortlist(self, activations: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return each class's first-stage score, and whether it stays a candidate."""


@dataclass(frozen=True)
class Exported:
    """A decision as linear `heads`, each (weights, bias), on the vectors of the run's `embedder` or of a tuned one.

    "fallback" scores the classes from a text's mean vector. "detectors" give each concept's logit in a clause, and
    "head" scores the classes from the present concepts, which decide above the `threshold`. `clauses` is a Python
    file that imports only the standard library, and splits a text with `clauses_of`.
    """

    heads: Mapping[str, tuple[np.ndarray, np.ndarray]]
    embedder: Path | None = None
    clauses: Path | None = None
    threshold: float = 0.0


@runtime_checkable
class Exports(Protocol):
    """A method that `cbmbench export` can write out."""

    def export(self) -> Exported: ...


def can_save(method: Method[Any]) -> bool:
    return type(method).save is not Method.save


def checked(predictions: object, n_texts: int, classes: Sequence[str]) -> Predictions:
    """Hold a method to its contract, so that a slip in a plugin never becomes a figure."""
    if not isinstance(predictions, Predictions) or len(predictions.labels) != n_texts:
        raise CbmbenchError(f"The method must return Predictions with one label for each of the {n_texts} texts.")
    if strange := set(predictions.labels) - {None, *classes}:
        raise CbmbenchError(f"The method predicted {abridged(strange)}. A label is a class name, or None.")
    scores = predictions.scores
    if scores is not None and (np.shape(scores) != (n_texts, len(classes)) or not np.isfinite(scores).all()):
        raise CbmbenchError("The method's scores must be finite, with one row a text and one column a class.")
    return predictions
