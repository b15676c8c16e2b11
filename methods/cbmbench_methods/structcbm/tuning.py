"""Semantic and logical tuning (section 3.4), driven by the errors on the shots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbmbench import Concept, Context, Request, Task
from cbmbench_methods.structcbm.generation import Entry, Generator, Unit
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.prediction import Structure, decide
from cbmbench_methods.structcbm.requests import naming_request, rewrite_request
from cbmbench_methods.structcbm.shots import shortened
from cbmbench_methods.structcbm.similarity import Similarity
from cbmbench_methods.toolkit import MAX_DESCRIPTION_CHARACTERS, MAX_NAME_CHARACTERS, CopyDetector, one_line, words

SCHEDULES = {"efficiency": ("semantic", "semantic", "logical"), "performance": ("semantic", "logical") * 5}
SEMANTIC = "semantic tuning"


class Error(NamedTuple):
    """A misclassified shot. `rival` won the ranking; it is None if the true class was not even recalled."""

    row: int
    gold: int
    rival: int | None


def choose_rewrite(
    on_support: np.ndarray, gain: np.ndarray, errors: np.ndarray, regularize: bool, must_gain: bool
) -> int:
    """The position of the description to keep, the present one being 0.

    For each, `on_support` is its mean similarity to the supported texts, and `errors` the shots that are wrong
    with it. Among those with the fewest, the choice maximises `gain`.
    """
    allowed = errors <= errors[0]
    if regularize:
        allowed &= on_support >= on_support[0]
    if must_gain:
        allowed &= (gain > gain[0]) | (errors < errors[0])
    allowed[0] = False
    return int(np.lexsort((-gain, errors, ~allowed))[0]) if allowed.any() else 0


class Tuner:
    def __init__(self, task: Task, params: StructCBMParams, context: Context, entries: Sequence[Entry]) -> None:
        self._task = shortened(task, params, context)
        self._params = params
        self._context = context
        self._entries = list(entries)
        self._generator = Generator(task, params, context)
        self._pairs = set(self._generator.pairs(entries)) if params.discriminative else set()
        self._detector = CopyDetector(task.texts, context.rows_are_public)
        self._similarity = Similarity(task, context)
        self._rewritten: set[int] = set()

    def run(self) -> list[Entry]:
        errors = self._errors(self._concepts)
        counts = [len(errors)]
        for number, stage in enumerate(SCHEDULES[self._params.tuning_mode]):
            if not errors:
                break
            (self._rewrite if stage == "semantic" else self._propose_again)(errors, number)
            errors = self._errors(self._concepts)
            counts.append(len(errors))
        self._context.note("errors on the shots, before and after each tuning round", counts)
        self._rename()
        return self._entries

    @property
    def _concepts(self) -> list[Concept]:
        return [entry.concept for entry in self._entries]

    def _errors(self, concepts: Sequence[Concept]) -> list[Error]:
        params, structure = self._params, Structure.of(concepts, self._task.classes)
        similarities = self._similarity.to_shots([concept.description for concept in concepts])
        decision = decide(similarities, structure, params.top_m, params.top_k, params.tuning_alpha)
        return [
            Error(row, int(gold), int(winner) if decision.candidates[row, gold] else None)
            for row, (gold, winner) in enumerate(zip(self._task.targets, decision.winners, strict=True))
            if winner != gold
        ]

    def _rewrite(self, errors: list[Error], number: int) -> None:
        structure = Structure.of(self._concepts, self._task.classes)
        similarities = self._similarity.to_shots([concept.description for concept in self._concepts])
        # A concept that several errors involve is rewritten once a round, for the first of them.
        blamed: dict[int, Error] = {}
        for error in errors:
            for columns in self._involved(error, structure):
                blamed.setdefault(columns[similarities[error.row, columns].argmax()], error)
        requests = [
            self._request(self._entries[column], error, self._matched(column, similarities, errors), number)
            for column, error in blamed.items()
        ]
        for (column, error), answer in zip(blamed.items(), self._context.llm.ask(requests, SEMANTIC), strict=True):
            if answer.usable:
                self._keep_best(column, error, answer.data["descriptions"])

    def _involved(self, error: Error, structure: Structure) -> list[list[int]]:
        """Where no discriminative concept took part in the ranking, the prototypes are to blame."""
        sides = [(error.rival, error.gold), (error.gold, error.rival)][: 2 if self._params.rewrite_both else 1]
        involved = [columns for pair, columns in structure.pairs.items() if pair in sides]
        return involved or [structure.prototypes[error.gold]]

    def _matched(self, column: int, similarities: np.ndarray, errors: list[Error]) -> list[str]:
        """The rightly classified shots of a prototype's class, the nearest first."""
        concept, wrong = self._entries[column].concept, {error.row for error in errors}
        rows = [row for row, label in enumerate(self._task.labels) if label == concept.label and row not in wrong]
        rows.sort(key=lambda row: -similarities[row, column])
        return [] if concept.against else [self._task.texts[row] for row in rows]

    def _request(self, entry: Entry, error: Error, matched: list[str], number: int) -> Request:
        text, closer = self._task.texts[error.row], entry.concept.label == self._task.labels[error.row]
        return rewrite_request(self._task, self._params, self._context, entry.concept, text, matched, closer, number)

    def _keep_best(self, column: int, error: Error, rewrites: list[str]) -> None:
        concepts, support = self._concepts, self._entries[column].support
        concept = concepts[column]
        siblings = [other for other in self._of_kind(concept.label, concept.against) if other is not concept]
        descriptions = [concept.description] + [
            text
            for text in (one_line(text)[:MAX_DESCRIPTION_CHARACTERS] for text in rewrites)
            if words(text) and not self._detector.copies(text) and not self._similarity.repeats(text, siblings)
        ]
        options = [concept.model_copy(update={"description": text}) for text in descriptions]
        errors = [len(self._errors([*concepts[:column], option, *concepts[column + 1 :]])) for option in options]
        similarities = self._similarity.to_shots(descriptions)
        on_class = similarities[[label == concept.label for label in self._task.labels]]
        on_support = (on_class[support] if support else on_class).mean(axis=0)
        if error.rival is None:
            gain = on_support
        else:
            gain = similarities[error.row] * (1 if concept.label == self._task.labels[error.row] else -1)
        chosen = choose_rewrite(on_support, gain, np.array(errors), self._params.regularize, error.rival is not None)
        if options[chosen] != concept:
            self._entries[column] = Entry(options[chosen], support)
            self._rewritten.add(column)

    def _rename(self) -> None:
        """The old name need not fit a rewritten description."""
        entries = [self._entries[column] for column in sorted(self._rewritten)]
        answers = self._context.llm.ask([naming_request(entry.concept.description) for entry in entries], SEMANTIC)
        for entry, answer in zip(entries, answers, strict=True):
            if answer.usable and words(name := one_line(answer.data["name"])[:MAX_NAME_CHARACTERS]):
                entry.concept = entry.concept.model_copy(update={"name": name})

    def _propose_again(self, errors: list[Error], number: int) -> None:
        classes, labels = self._task.classes, self._task.labels
        first_sample = max(self._params.max_prototype_proposals, self._params.max_discriminative_proposals)
        units: dict[tuple[str, str | None], Unit] = {}
        for error in errors:
            label = classes[error.gold]
            against = None if error.rival is None else classes[error.rival]
            if (label, against) not in self._pairs:
                against = None  # no discriminative concept may settle this pair, so a prototype has to
            if (label, against) not in units:
                units[label, against] = Unit(label, against, [], first_sample + number, self._of_kind(label, against))
            units[label, against].uncovered.append(labels[: error.row].count(label))
        self._generator.propose({"from errors": list(units.values())})
        for kind, unit in units.items():
            for entry in self._generator.distinct(unit.accepted, self._of_kind(*kind)):
                if len(self._errors([*self._concepts, entry.concept])) <= len(self._errors(self._concepts)):
                    self._entries.append(entry)

    def _of_kind(self, label: str | None, against: str | None) -> list[Concept]:
        return [concept for concept in self._concepts if (concept.label, concept.against) == (label, against)]
