"""Why a concept method decides as it does. Every figure here is one that the decision itself used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmbench.api.method import ConceptMethod
from cbmbench.data.labels import folded
from cbmbench.errors import CbmbenchError, unknown_name
from cbmbench.metrics.scores import detections, levels


@dataclass(frozen=True)
class Evidence:
    """One concept in one text. `contributions` are its terms in each class's score."""

    name: str
    description: str
    label: str | None
    against: str | None
    activation: float
    present: bool
    set_by_user: bool
    contributions: dict[str, float]

    def margin(self, label: str, rival: str) -> float:
        return self.contributions[label] - self.contributions[rival]


@dataclass(frozen=True)
class Explanation:
    """`first_stage` and `candidates` are None for a method with one stage."""

    text: str
    label: str
    runner_up: str
    scores: dict[str, float]
    bias: dict[str, float]
    first_stage: dict[str, float] | None
    candidates: list[str] | None
    concepts: list[Evidence]

    @property
    def margin(self) -> float:
        return self.scores[self.label] - self.scores[self.runner_up]

    def deciding(self) -> list[tuple[Evidence, float]]:
        """The concepts that moved the margin over the runner-up, the most favourable first."""
        margins = [(concept, concept.margin(self.label, self.runner_up)) for concept in self.concepts]
        return sorted((pair for pair in margins if pair[1]), key=lambda pair: -pair[1])


def explain(
    method: ConceptMethod[Any],
    classes: Sequence[str],
    text: str,
    activations: np.ndarray,
    set_concepts: Mapping[str, bool] | None = None,
) -> Explanation:
    forced = {concept_column(method, name): present for name, present in (set_concepts or {}).items()}
    row = np.array([activations], dtype=float)
    for column, present in forced.items():
        row[0, column] = np.where(present, *levels(method))[column]
    labels, rivals, scores = contest(method, classes, row)
    terms, present_in_text, stage = method.contributions(row)[0], detections(method, row)[0], method.shortlist(row)

    def by_class(values: Any) -> dict[str, float]:
        return dict(zip(classes, np.broadcast_to(values, len(classes)).astype(float).tolist(), strict=True))

    concepts = [
        Evidence(
            **concept.model_dump(include={"name", "description", "label", "against"}),
            activation=float(row[0, column]),
            present=bool(present_in_text[column]),
            set_by_user=column in forced,
            contributions=by_class(terms[column]),
        )
        for column, concept in enumerate(method.concepts)
    ]
    return Explanation(
        text=text,
        label=classes[labels[0]],
        runner_up=classes[rivals[0]],
        scores=by_class(scores[0]),
        bias=by_class(method.bias()),
        first_stage=by_class(stage[0][0]) if stage else None,
        candidates=[classes[at] for at in np.flatnonzero(stage[1][0]).tolist()] if stage else None,
        concepts=concepts,
    )


def contest(
    method: ConceptMethod[Any], classes: Sequence[str], activations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each text's winner and runner-up, as positions in `classes`, and all scores."""
    decision = method.decide(activations)
    if decision.scores is None or None in decision.labels:
        raise CbmbenchError("A concept method must decide on a class for every text, with scores.")
    winners = np.array([classes.index(str(label)) for label in decision.labels])
    stage = method.shortlist(activations)
    ruled_out = ~stage[1] if stage else np.zeros(decision.scores.shape, dtype=bool)
    won = winners[:, None] == np.arange(len(classes))
    return winners, np.lexsort((-decision.scores, ruled_out, won))[:, 0], decision.scores


def concept_column(method: ConceptMethod[Any], name: str) -> int:
    names = [concept.name for concept in method.concepts]
    if name in names:
        return names.index(name)
    if folded(name) not in map(folded, names):
        raise unknown_name("concept", name, names)
    return list(map(folded, names)).index(folded(name))
