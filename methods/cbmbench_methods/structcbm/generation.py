"""Propose, annotate and select concepts (section 3.2), for all classes or all pairs at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, permutations
from math import inf

import numpy as np

from cbmbench import Answer, Concept, Context, Request, Task
from cbmbench_methods.structcbm import selection
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.requests import proposal_request
from cbmbench_methods.structcbm.screening import ruled_out
from cbmbench_methods.structcbm.shots import FOR_THE_ANNOTATOR, shortened
from cbmbench_methods.structcbm.similarity import Similarity
from cbmbench_methods.toolkit import CopyDetector, proposed_concepts, words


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
    rejected: dict[str, tuple[float, Entry]] = field(default_factory=dict)
    fruitless: int = 0  # proposals since one was accepted


class Generator:
    def __init__(self, task: Task, params: StructCBMParams, context: Context) -> None:
        self._task = shortened(task, params, context)
        self._annotated = shortened(task, params, context, FOR_THE_ANNOTATOR)
        self._params = params
        self._context = context
        self._detector = CopyDetector(task.texts, context.rows_are_public)
        self._similarity = Similarity(task, context)
        self._patience = params.limit("patience", context) or inf

    def library(self) -> list[Entry]:
        params, of_classes = self._params, [self._unit(label, None) for label in self._task.classes]
        # Unless the prototypes choose the pairs, both searches share their rounds, which fills a local LLM's batches.
        together = params.discriminative and params.neighbors is None
        of_pairs = [self._unit(*pair) for pair in self.pairs([])] if together else []
        self._search({"prototypes": of_classes} | ({"discriminative": of_pairs} if together else {}))
        prototypes = [entry for unit in of_classes for entry in self._prototypes(unit)]
        if params.discriminative and not together:
            of_pairs = [self._unit(*pair) for pair in self.pairs(prototypes)]
            self._search({"discriminative": of_pairs})
        if empty := sum(not unit.accepted for unit in of_pairs):
            self._context.warn(
                f"No discriminative concept was accepted for {empty} of {len(of_pairs)} ordered pairs; "
                "prototypes stand in for the missing ones."
            )
        return prototypes + [entry for unit in of_pairs for entry in self.distinct(unit.accepted)]

    def distinct(self, entries: Sequence[Entry], known: Sequence[Concept] = ()) -> list[Entry]:
        kept = self._similarity.distinct([entry.concept for entry in entries], known)
        return [entry for entry in entries if entry.concept in kept]

    def pairs(self, entries: Sequence[Entry]) -> list[tuple[str, str]]:
        classes = self._task.classes
        if self._params.neighbors is None:
            return list(permutations(classes, 2))
        prototypes = [entry.concept for entry in entries if entry.concept.against is None]
        vectors = self._context.embedder.in_fp32().encode([concept.description for concept in prototypes])
        by_class = [vectors[[concept.label == label for concept in prototypes]] for label in classes]
        return [(classes[i], classes[j]) for i, j in selection.neighbor_pairs(by_class, self._params.neighbors)]

    def propose(self, steps: Mapping[str, Sequence[Unit]]) -> None:
        """One more proposal for each unit, annotated and judged."""
        requests = {f"propose {step}": list(map(self._request, units)) for step, units in steps.items()}
        self._context.llm.prepare(requests)
        for step, units in steps.items():
            answers = self._context.llm.ask(requests[f"propose {step}"], f"propose {step}")
            candidates = [self._new_concepts(unit, answer) for unit, answer in zip(units, answers, strict=True)]
            hopeless = ruled_out(self._annotated, list(chain(*candidates)), self._context, f"annotate {step}")
            for unit, concepts in zip(units, candidates, strict=True):
                unit.tried += concepts
                unit.proposals += 1
                unit.fruitless += 1
            self._judge(units, [[c for c in concepts if c not in hopeless] for concepts in candidates], step)

    def _request(self, unit: Unit) -> Request:
        hints = [concept.name for concept in unit.tried], unit.uncovered, unit.proposals
        return proposal_request(self._task, self._params, self._context, unit.label, unit.against, *hints)

    def _new_concepts(self, unit: Unit, answer: Answer) -> list[Concept]:
        known = {words(concept.description) for concept in unit.tried}
        return [
            concept.model_copy(update={"label": unit.label, "against": unit.against})
            for concept in proposed_concepts(answer, self._detector)
            if words(concept.description) not in known
        ]

    def _judge(self, units: Sequence[Unit], candidates: Sequence[Sequence[Concept]], step: str) -> None:
        groups = [
            (texts_to_annotate(self._annotated, unit.label, unit.against), [c.description for c in concepts])
            for unit, concepts in zip(units, candidates, strict=True)
        ]
        annotations = self._context.annotator.annotate(groups, f"annotate {step}")
        for unit, concepts, verdicts in zip(units, candidates, annotations, strict=True):
            for concept, column in zip(concepts, verdicts.T, strict=True):
                on_class, rival = np.split(column, [self._task.labels.count(unit.label)])
                entry = Entry(concept, np.flatnonzero(on_class == 1).tolist())
                if (
                    selection.accepts_prototype(on_class)
                    if unit.against is None
                    else selection.accepts_discriminator(on_class, rival)
                ):
                    unit.accepted.append(entry)
                    unit.uncovered = [at for at in unit.uncovered if at not in entry.support]
                    unit.fruitless = 0
                else:
                    unit.rejected[concept.description] = selection.coverage_margin(on_class, rival), entry

    def _prototypes(self, unit: Unit) -> list[Entry]:
        """Fine-tuning takes its steps from the prototypes, so patience must not leave a class with few."""
        params, entries, kept = self._params, self.distinct(unit.accepted), "its best-covering candidates are kept"
        wanted = params.min_prototypes if self._patience < inf else len(entries) or params.top_m
        if len(entries) >= wanted:
            return entries
        rejected = [concept for concept in unit.tried if concept not in [entry.concept for entry in unit.accepted]]
        self._judge([unit], [[c for c in rejected if c.description not in unit.rejected]], "prototypes")
        ranked = sorted((unit.rejected[c.description] for c in rejected), key=lambda scored: -scored[0])
        spare = self.distinct([entry for _, entry in ranked], [entry.concept for entry in entries])
        if not entries and not spare:
            spare = [Entry(Concept(name=unit.label, description=unit.label, label=unit.label), [])]
            kept = "the LLM gave no usable candidate, so the class name stands in"
        if spare:
            found = "Too few prototypes of '{}' were" if entries else "No prototype of '{}' was"
            self._context.warn(f"{found.format(unit.label)} accepted; {kept}.")
        return entries + spare[: wanted - len(entries)]

    def _search(self, searches: Mapping[str, list[Unit]]) -> None:
        while steps := {step: left for step, units in searches.items() if (left := list(filter(self._goes_on, units)))}:
            self.propose(steps)
        for step, units in searches.items():
            capped = sum(unit.proposals == self._cap(unit) for unit in units if not self._is_done(unit))
            self._context.note(f"{step} searches", len(units))
            self._context.note(f"{step} searches stopped by the cap", capped)
            self._context.note(f"{step} searches given up", sum(not self._is_done(unit) for unit in units) - capped)
            self._context.note(f"{step} searches that accepted a concept", sum(bool(unit.accepted) for unit in units))
            self._context.note(f"{step} proposals", sum(unit.proposals for unit in units))

    def _is_done(self, unit: Unit) -> bool:
        return not unit.uncovered and (unit.against is not None or len(unit.accepted) >= self._params.min_prototypes)

    def _cap(self, unit: Unit) -> int:
        return self._params.max_discriminative_proposals if unit.against else self._params.max_prototype_proposals

    def _goes_on(self, unit: Unit) -> bool:
        if self._is_done(unit) or unit.proposals >= self._cap(unit):
            return False
        if unit.fruitless < self._patience:
            return True
        # A class needs candidates to fall back on.
        return unit.against is None and len(self._similarity.distinct(unit.tried)) < self._params.min_prototypes

    def _unit(self, label: str, against: str | None) -> Unit:
        return Unit(label, against, list(range(self._task.labels.count(label))))


def texts_to_annotate(task: Task, label: str, against: str | None) -> list[str]:
    return task.texts_of(label) + ([] if against is None else task.texts_of(against))
