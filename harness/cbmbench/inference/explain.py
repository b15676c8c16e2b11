"""Why a concept method decides as it does. Every figure here is one that the decision itself used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbmbench.api.method import ConceptMethod, Reading, decided_by_concepts
from cbmbench.data.labels import folded
from cbmbench.errors import unknown_name
from cbmbench.metrics.concept_check import ConceptCheck, Verdict, unmatched_share, verdicts_of
from cbmbench.metrics.reasons import supporting_concepts
from cbmbench.metrics.scores import detections, first_stage, levels, top_two

DECIDED_BY = {True: "concepts", False: "resemblance"}
UNCHECKED = (
    "The concepts are unchecked, so they may not mean their names. A fit checks them unless --concept-sample is 0."
)


@dataclass(frozen=True)
class ExplainedConcept:
    """One concept in one text. `contributions` are its terms in each class's score.

    `present` is None if the concept failed its `check`: its activation then says nothing about what its name means.
    """

    name: str
    description: str
    label: str | None
    against: str | None
    activation: float
    check: Verdict
    present: bool | None
    set_by_user: bool
    contributions: dict[str, float]
    evidence: str | None  # the passage that shows it, if it is present and the method quotes one

    def margin(self, label: str, rival: str) -> float:
        return self.contributions[label] - self.contributions[rival]


@dataclass(frozen=True)
class Explanation:
    """`first_stage` and `candidates` are None for a method with one stage.

    `unmatched_share` is the part of the decision that rests on concepts that failed their check; None if unchecked.
    `reasons` are the concepts that `predict` lists. If it was `decided_by` resemblance, there are none, the scores are
    the fallback's, and no concept contributes.
    """

    text: str
    label: str
    runner_up: str
    scores: dict[str, float]
    bias: dict[str, float]
    first_stage: dict[str, float] | None
    candidates: list[str] | None
    concepts: list[ExplainedConcept]
    unmatched_share: float | None
    decided_by: str
    reasons: list[str]

    @property
    def margin(self) -> float:
        return self.scores[self.label] - self.scores[self.runner_up]

    def deciding(self) -> list[tuple[ExplainedConcept, float]]:
        """The concepts that moved the margin over the runner-up, the most favourable first."""
        margins = [(concept, concept.margin(self.label, self.runner_up)) for concept in self.concepts]
        return sorted((pair for pair in margins if pair[1]), key=lambda pair: -pair[1])


def explain(
    method: ConceptMethod[Any],
    classes: Sequence[str],
    checks: Sequence[ConceptCheck],
    text: str,
    reading: Reading,
    set_concepts: Mapping[str, bool] | None = None,
) -> Explanation:
    forced = {concept_column(method, name): present for name, present in (set_concepts or {}).items()}
    row = reading.activations.astype(float)
    for column, present in forced.items():
        row[0, column] = np.where(present, *levels(method))[column]
    reading, bias = replace(reading, activations=row), method.bias()
    labels, rivals, scores = top_two(method, classes, row)
    terms, present_in_text, stage = method.contributions(row)[0], detections(method, row)[0], first_stage(method, row)
    if not (by_concepts := bool(decided_by_concepts(method, reading)[0])):
        scores, terms, bias = np.asarray(reading.fallback), np.zeros_like(terms), 0.0
        labels, rivals = np.argsort(-scores, kind="stable").T[:2]

    verdicts, margins = verdicts_of(checks, len(method.concepts)), terms[:, labels[0]] - terms[:, rivals[0]]

    def by_class(values: Any) -> dict[str, float]:
        return dict(zip(classes, np.broadcast_to(values, len(classes)).astype(float).tolist(), strict=True))

    concepts = [
        ExplainedConcept(
            **concept.model_dump(include={"name", "description", "label", "against"}),
            activation=float(row[0, column]),
            check=verdicts[column],
            present=None if verdicts[column] == "failed" else bool(present_in_text[column]),
            set_by_user=column in forced,
            contributions=by_class(terms[column]),
            evidence=reading.evidence(0, column) if present_in_text[column] and column not in forced else None,
        )
        for column, concept in enumerate(method.concepts)
    ]
    return Explanation(
        text=text,
        label=classes[labels[0]],
        runner_up=classes[rivals[0]],
        scores=by_class(scores[0]),
        bias=by_class(bias),
        first_stage=by_class(stage[0][0]) if stage else None,
        candidates=[classes[at] for at in np.flatnonzero(stage[1][0]).tolist()] if stage else None,
        concepts=concepts,
        unmatched_share=float(unmatched_share(margins[None], checks)[0]) if checks else None,
        decided_by=DECIDED_BY[by_concepts],
        reasons=[concepts[at].name for at in supporting_concepts(method, classes, reading)[0] if concepts[at].present],
    )


def concept_column(method: ConceptMethod[Any], name: str) -> int:
    names = [concept.name for concept in method.concepts]
    if name in names:
        return names.index(name)
    if folded(name) not in map(folded, names):
        raise unknown_name("concept", name, names)
    return list(map(folded, names)).index(folded(name))
