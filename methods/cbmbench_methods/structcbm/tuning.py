"""Semantic and logical tuning (section 3.4), driven by the errors on the shots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbmbench import Context, Task
from cbmbench_methods.structcbm.generation import Entry, Generator, Unit
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.prediction import Structure, decide
from cbmbench_methods.structcbm.requests import rewrite_request
from cbmbench_methods.structcbm.shots import shortened
from cbmbench_methods.toolkit.libraries import MAX_DESCRIPTION_CHARACTERS, CopyDetector, words
from cbmbench_methods.toolkit.prompting import one_line

SCHEDULES = {"efficiency": ("semantic", "semantic", "logical"), "performance": ("semantic", "logical") * 5}


class Error(NamedTuple):
    """A misclassified shot. `rival` won the ranking; it is None if the true class was not even recalled."""

    row: int
    gold: int
    rival: int | None


def choose_rewrite(on_support: np.ndarray, gain: np.ndarray, regularize: bool, must_gain: bool) -> int:
    """The position of the description to keep, the present one being 0.

    `on_support` is each one's mean similarity to the supported texts, and `gain` what the choice maximises.
    """
    allowed = on_support >= on_support[0] if regularize else np.ones(len(gain), dtype=bool)
    if must_gain:
        allowed &= gain > gain[0]
    allowed[0] = False
    return int(np.where(allowed, gain, -np.inf).argmax())


class Tuner:
    def __init__(self, task: Task, params: StructCBMParams, context: Context, entries: Sequence[Entry]) -> None:
        self._task = shortened(task, params, context)
        self._params = params
        self._context = context
        self._entries = list(entries)
        self._generator = Generator(task, params, context)
        self._pairs = set(self._generator.pairs(entries)) if params.discriminative else set()
        self._detector = CopyDetector(task.texts)
        self._shots = context.embedder.encode(task.texts)

    def run(self) -> list[Entry]:
        errors = self._find_errors()
        counts = [len(errors)]
        for number, stage in enumerate(SCHEDULES[self._params.tuning_mode]):
            if not errors:
                break
            (self._rewrite if stage == "semantic" else self._propose_again)(errors, number)
            errors = self._find_errors()
            counts.append(len(errors))
        self._context.note("errors on the shots, before and after each tuning round", counts)
        return self._entries

    def _find_errors(self) -> list[Error]:
        concepts = [entry.concept for entry in self._entries]
        self._structure = Structure.of(concepts, self._task.classes)
        self._similarities = self._shots @ self._context.embedder.encode([c.description for c in concepts]).T
        params = self._params
        decision = decide(self._similarities, self._structure, params.top_m, params.top_k, params.tuning_alpha)
        return [
            Error(row, int(gold), int(winner) if decision.candidates[row, gold] else None)
            for row, (gold, winner) in enumerate(zip(self._task.targets, decision.winners, strict=True))
            if winner != gold
        ]

    def _rewrite(self, errors: list[Error], number: int) -> None:
        # A concept that several errors involve is rewritten once a round, for the first of them.
        blamed: dict[int, Error] = {}
        for error in errors:
            for columns in filter(None, self._involved(error)):
                blamed.setdefault(columns[self._similarities[error.row, columns].argmax()], error)
        requests = [
            rewrite_request(
                self._task,
                self._params,
                self._context,
                self._entries[column].concept,
                self._task.texts[error.row],
                closer=self._entries[column].concept.label == self._task.labels[error.row],
                sample=number,
            )
            for column, error in blamed.items()
        ]
        answers = self._context.llm.ask(requests, "semantic tuning")
        for (column, error), answer in zip(blamed.items(), answers, strict=True):
            if answer.usable:
                self._entries[column] = self._best(self._entries[column], error, answer.data["descriptions"])

    def _involved(self, error: Error) -> list[list[int] | None]:
        if error.rival is None:
            return [self._structure.prototypes[error.gold]]
        misleading = self._structure.pairs.get((error.rival, error.gold))
        return [
            misleading,
            self._structure.pairs.get((error.gold, error.rival)) if self._params.rewrite_both else None,
        ]

    def _best(self, entry: Entry, error: Error, rewrites: list[str]) -> Entry:
        cleaned = [one_line(text)[:MAX_DESCRIPTION_CHARACTERS] for text in rewrites]
        options = [
            entry.concept.description,
            *(t for t in cleaned if words(t) and not self._detector.copies(t)),
        ]
        similarities = self._shots @ self._context.embedder.encode(options).T
        on_class = similarities[[label == entry.concept.label for label in self._task.labels]]
        on_support = (on_class[entry.support] if entry.support else on_class).mean(axis=0)
        if error.rival is None:
            gain = on_support
        else:
            gain = similarities[error.row] * (1 if entry.concept.label == self._task.labels[error.row] else -1)
        chosen = choose_rewrite(on_support, gain, self._params.regularize, must_gain=error.rival is not None)
        return Entry(entry.concept.model_copy(update={"description": options[chosen]}), entry.support)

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
                known = [e.concept for e in self._entries if (e.concept.label, e.concept.against) == (label, against)]
                units[label, against] = Unit(label, against, [], first_sample + number, known)
            units[label, against].uncovered.append(labels[: error.row].count(label))
        self._generator.propose({"from errors": list(units.values())})
        self._entries += [entry for unit in units.values() for entry in unit.accepted]
