"""Propose, annotate and select concepts (section 3.2), for all classes or all pairs at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.structcbm import selection
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.requests import proposal_request
from cbmbench_methods.toolkit.libraries import CopyDetector, proposed_concepts, words


@dataclass
class Entry:
    """A concept, and the positions among its class's texts of those that it was found in."""

    concept: Concept
    support: list[int]


@dataclass
class Unit:
    """The search for one class's prototypes, or for one ordered pair's discriminative concepts."""

    label: str
    against: str | None
    uncovered: list[int]
    proposals: int = 0
    tried: list[Concept] = field(default_factory=list)
    accepted: list[Entry] = field(default_factory=list)
    rejected: list[tuple[float, Entry]] = field(default_factory=list)


class Generator:
    def __init__(self, task: Task, params: StructCBMParams, context: Context) -> None:
        self._task = task
        self._params = params
        self._context = context
        self._detector = CopyDetector(task.texts)

    def library(self) -> list[Entry]:
        prototypes = self._prototypes()
        if not self._params.discriminative:
            return prototypes
        units = [self._unit(label, against) for label, against in self.pairs(prototypes)]
        self._search(units, "discriminative", 0, self._params.max_discriminative_proposals)
        if empty := sum(not unit.accepted for unit in units):
            self._context.warn(
                f"No discriminative concept was accepted for {empty} of {len(units)} ordered pairs; "
                "prototypes alone decide between those classes."
            )
        return prototypes + [entry for unit in units for entry in unit.accepted]

    def pairs(self, entries: Sequence[Entry]) -> list[tuple[str, str]]:
        classes = self._task.classes
        if self._params.neighbors is None:
            return list(permutations(classes, 2))
        prototypes = [entry.concept for entry in entries if entry.concept.against is None]
        vectors = self._context.embedder.encode([concept.description for concept in prototypes])
        by_class = [vectors[[concept.label == label for concept in prototypes]] for label in classes]
        return [(classes[i], classes[j]) for i, j in selection.neighbor_pairs(by_class, self._params.neighbors)]

    def propose(self, units: Sequence[Unit], step: str) -> None:
        """One more proposal for each unit, annotated and judged."""
        requests = [
            proposal_request(
                self._task,
                self._params,
                self._context,
                unit.label,
                unit.against,
                [concept.name for concept in unit.tried],
                unit.uncovered,
                unit.proposals,
            )
            for unit in units
        ]
        answers = self._context.llm.ask(requests, f"propose {step}")
        candidates = []
        for unit, answer in zip(units, answers, strict=True):
            known = {words(concept.description) for concept in unit.tried}
            candidates.append(
                [
                    concept.model_copy(update={"label": unit.label, "against": unit.against})
                    for concept in proposed_concepts(answer, self._detector)
                    if words(concept.description) not in known
                ]
            )
        groups = [
            (
                texts_to_annotate(self._task, unit.label, unit.against),
                [concept.description for concept in concepts],
            )
            for unit, concepts in zip(units, candidates, strict=True)
        ]
        annotations = self._context.annotator.annotate(groups, f"annotate {step}")
        for unit, concepts, verdicts in zip(units, candidates, annotations, strict=True):
            unit.proposals += 1
            for concept, column in zip(concepts, verdicts.T, strict=True):
                self._judge(unit, concept, column)

    def _judge(self, unit: Unit, concept: Concept, verdicts: np.ndarray) -> None:
        on_class, rival = np.split(verdicts, [self._task.labels.count(unit.label)])
        entry = Entry(concept, np.flatnonzero(on_class == 1).tolist())
        unit.tried.append(concept)
        if (
            selection.accepts_prototype(on_class)
            if unit.against is None
            else selection.accepts_discriminator(on_class, rival)
        ):
            unit.accepted.append(entry)
            unit.uncovered = [at for at in unit.uncovered if at not in entry.support]
        else:
            unit.rejected.append((selection.coverage_margin(on_class, rival), entry))

    def _prototypes(self) -> list[Entry]:
        units = [self._unit(label, None) for label in self._task.classes]
        self._search(units, "prototypes", self._params.min_prototypes, self._params.max_prototype_proposals)
        for unit in units:
            if not unit.accepted:
                ranked = sorted(unit.rejected, key=lambda rejected: -rejected[0])
                unit.accepted = [entry for _, entry in ranked[: self._params.top_m]]
                kept = "its best-covering candidates are kept"
                if not ranked:
                    unit.accepted = [Entry(Concept(name=unit.label, description=unit.label, label=unit.label), [])]
                    kept = "the LLM gave no usable candidate, so the class name stands in"
                self._context.warn(f"No prototype of '{unit.label}' was accepted; {kept}.")
        return [entry for unit in units for entry in unit.accepted]

    def _search(self, units: list[Unit], step: str, least: int, cap: int) -> None:
        def unfinished() -> list[Unit]:
            return [unit for unit in units if unit.uncovered or len(unit.accepted) < least]

        for _ in range(cap):
            if not (searching := unfinished()):
                break
            self.propose(searching, step)
        self._context.note(f"{step} searches", len(units))
        self._context.note(f"{step} searches stopped by the cap", len(unfinished()))
        self._context.note(f"{step} proposals", sum(unit.proposals for unit in units))

    def _unit(self, label: str, against: str | None) -> Unit:
        return Unit(label, against, list(range(self._task.labels.count(label))))


def texts_to_annotate(task: Task, label: str, against: str | None) -> list[str]:
    return task.texts_of(label) + ([] if against is None else task.texts_of(against))
