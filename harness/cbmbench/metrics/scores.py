"""Task and concept metrics. An unparsed prediction is wrong, and a figure that is undefined is None."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel

from cbmbench.api.method import ConceptMethod, Shortlists
from cbmbench.errors import CbmbenchError

# Contributions have a number for each text, concept and class.
CONTRIBUTIONS_AT_ONCE = 2**22


class ConceptScore(BaseModel):
    """One concept against reference labels, which find it in `judged_present` of so many `texts`."""

    name: str
    f1: float | None
    kappa: float | None = None
    auc: float | None
    auc_within_classes: float | None
    judged_present: int
    texts: int | None = None

    @property
    def f1_always_present(self) -> float | None:
        """It is defined wherever `f1` is, so that their means cover the same concepts."""
        if self.f1 is None or not self.texts:
            return None
        return 2 * self.judged_present / (self.judged_present + self.texts)


CONCEPT_METRICS = ("f1", "f1_always_present", "kappa", "auc", "auc_within_classes")


def accuracy(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    return sum(label == guess for label, guess in zip(gold, predicted, strict=True)) / len(gold)


def macro_f1(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    """Over the classes among `gold`."""
    from sklearn.metrics import f1_score

    guesses = [guess or "" for guess in predicted]  # no class has the empty name
    return float(f1_score(gold, guesses, labels=sorted(set(gold)), average="macro", zero_division=0))


def detections(method: ConceptMethod[Any], activations: np.ndarray) -> np.ndarray:
    return activations > (np.asarray(method.present) + np.asarray(method.absent)) / 2


def levels(method: ConceptMethod[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The activations to set for present and for absent. Present is the higher, even where training rows disagree."""
    return np.maximum(method.present, method.absent), np.minimum(method.present, method.absent)


def first_stage(method: ConceptMethod[Any], activations: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    return method.shortlist(activations) if isinstance(method, Shortlists) else None


def top_two(
    method: ConceptMethod[Any], classes: Sequence[str], activations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each text's winner and runner-up, as positions in `classes`, and all scores."""
    decision = method.decide(activations)
    if decision.scores is None or None in decision.labels:
        raise CbmbenchError("A concept method must decide on a class for every text, with scores.")
    winners = np.array([classes.index(str(label)) for label in decision.labels])
    stage = first_stage(method, activations)
    ruled_out = ~stage[1] if stage else np.zeros(decision.scores.shape, dtype=bool)
    won = winners[:, None] == np.arange(len(classes))
    return winners, np.lexsort((-decision.scores, ruled_out, won))[:, 0], decision.scores


def concept_margins(method: ConceptMethod[Any], classes: Sequence[str], activations: np.ndarray) -> np.ndarray:
    """(texts, concepts): what each concept adds to the winner's lead over the runner-up."""
    at_once, parts = max(CONTRIBUTIONS_AT_ONCE // (len(method.concepts) * len(classes)), 1), []
    for part in np.split(activations, range(at_once, len(activations), at_once)):
        winners, rivals, _ = top_two(method, classes, part)
        terms, rows = method.contributions(part), np.arange(len(part))
        parts.append(terms[rows, :, winners] - terms[rows, :, rivals])
    return np.concatenate(parts)


def concept_scores(
    names: Sequence[str], activations: np.ndarray, detected: np.ndarray, reference: np.ndarray, labels: Sequence[str]
) -> list[ConceptScore]:
    """The arrays are (texts, concepts). A `reference` label is 1, 0, or NaN where it is unknown."""
    scores = []
    for column, name in enumerate(names):
        known = np.flatnonzero(~np.isnan(reference[:, column]))
        truth, found, values = reference[known, column] == 1, detected[known, column], activations[known, column]
        scores.append(
            ConceptScore(
                name=name,
                f1=presence_f1(truth, found),
                kappa=kappa(truth, found),
                auc=auc(truth, values),
                auc_within_classes=auc_within_classes(truth, values, [labels[row] for row in known.tolist()]),
                judged_present=int(truth.sum()),
                texts=len(known),
            )
        )
    return scores


def mean_scores(scores: Sequence[ConceptScore]) -> dict[str, float | None]:
    return {name: mean_of_defined(getattr(score, name) for score in scores) for name in CONCEPT_METRICS}


def kappa(reference: np.ndarray, detected: np.ndarray) -> float | None:
    """Cohen's kappa; undefined if both sides always give the same one answer."""
    from sklearn.metrics import cohen_kappa_score

    return float(cohen_kappa_score(reference, detected)) if len({*reference, *detected}) > 1 else None


def presence_f1(judged: np.ndarray, detected: np.ndarray) -> float | None:
    """The F1 of "present"; undefined if neither the judge nor the method ever finds the concept."""
    from sklearn.metrics import f1_score

    return float(f1_score(judged, detected)) if judged.any() or detected.any() else None


def two_sided_f1(labelled: np.ndarray, detected: np.ndarray) -> float | None:
    """CT-CBM's %c: the F1 of "present" and of "absent", averaged, and then the mean over concepts."""
    return mean_of_defined(
        mean_of_defined([presence_f1(truth, found), presence_f1(~truth, ~found)])
        for truth, found in zip(labelled.T, detected.T, strict=True)
    )


def diversity(name_vectors: np.ndarray) -> float | None:
    """1 minus the mean cosine between different concepts' names."""
    if len(name_vectors) < 2:
        return None
    return float(1 - (name_vectors @ name_vectors.T)[np.triu_indices(len(name_vectors), 1)].mean())


def auc(judged: np.ndarray, activations: np.ndarray) -> float | None:
    return auc_within_classes(judged, activations, [""] * len(judged))


def auc_within_classes(judged: np.ndarray, activations: np.ndarray, labels: Sequence[str]) -> float | None:
    """Among (present, absent) pairs of texts of one class, the share that the activation orders rightly."""
    from sklearn.metrics import roc_auc_score

    members = [np.array(labels) == label for label in dict.fromkeys(labels)]
    pairs = [judged[rows].sum() * (~judged[rows]).sum() for rows in members]
    aucs = [
        roc_auc_score(judged[rows], activations[rows]) if count else 0
        for rows, count in zip(members, pairs, strict=True)
    ]
    return float(np.average(aucs, weights=pairs)) if any(pairs) else None


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
