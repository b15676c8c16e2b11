"""C3M's concept bank: the LLM proposes concepts class by class, and the annotator labels the training rows."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from cbmbench import Concept, Context, Estimate, InputError, Params, Request, Task, read_library
from cbmbench_methods.toolkit.libraries import CopyDetector, given_concepts, proposed_concepts, with_unique_names, words
from cbmbench_methods.toolkit.proposals import LONG_NAMES, proposal_request
from cbmbench_methods.toolkit.schemas import LONG_DESCRIPTION

CONCEPTS_PER_PROPOSAL = 2
TEXTS_SHOWN = 10
SPARE_ROUNDS = 2  # make up for repeated proposals


class BankParams(Params):
    bank: Path | None = None
    seed_concepts: Path | None = None
    n_concepts: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7


def annotate(texts: Sequence[str], concepts: Sequence[Concept], context: Context) -> np.ndarray:
    """Whether each text shows each concept."""
    return context.annotator.annotate([(texts, [concept.description for concept in concepts])], "annotate")[0] == 1


def training_labels(task: Task, texts: Sequence[str], concepts: Sequence[Concept], context: Context) -> np.ndarray:
    """People's labels where the task gives them, and the annotator's for the rest."""
    if not task.concept_labels:
        return annotate(texts, concepts, context)
    labels = _people_labels(task, texts, len(concepts))
    for rows, columns in _unlabelled_blocks(labels):
        labels[np.ix_(rows, columns)] = annotate([texts[at] for at in rows], [concepts[at] for at in columns], context)
    return labels == 1


def _people_labels(task: Task, texts: Sequence[str], n_concepts: int) -> np.ndarray:
    labels = [task.concept_labels.get(text, [None] * n_concepts) for text in texts]
    return np.array(labels, dtype=float).reshape(len(texts), n_concepts)


def _unlabelled_blocks(labels: np.ndarray) -> Iterator[tuple[list[int], list[int]]]:
    """The rows that lack the same columns, with those columns."""
    unknown = np.isnan(labels)
    for columns in np.unique(unknown[unknown.any(axis=1)], axis=0):
        yield np.flatnonzero((unknown == columns).all(axis=1)).tolist(), np.flatnonzero(columns).tolist()


class Bank:
    def __init__(self, task: Task, params: BankParams, context: Context) -> None:
        self._task = task
        self._params = params
        self._context = context
        self.given = given_concepts(task, params.bank)
        self.size = len(self.given) or params.n_concepts or max(10, 2 * len(task.classes))
        self.seeds = [] if params.seed_concepts is None or task.concepts else read_library(params.seed_concepts)
        self._rounds = ceil(max(self.size - len(self.seeds), 0) / (CONCEPTS_PER_PROPOSAL * len(task.classes)))

    def check(self) -> None:
        if self.seeds and (self.given or len(self.seeds) > self.size):
            raise InputError(
                "seed_concepts start a proposed bank. Leave out bank, and make n_concepts at least as many."
            )
        if not self.given:
            self._request(self._task.classes[0], LONG_NAMES, 0)  # refuses a context that is too small

    def concepts(self) -> list[Concept]:
        if self.given:
            return self.given
        shown = [text for label in self._task.classes for text in self._task.texts_of(label)[:TEXTS_SHOWN]]
        detector = CopyDetector(shown, self._context.rows_are_public)
        by_class: dict[str, list[Concept]] = {label: [] for label in self._task.classes}
        known = {words(concept.description) for concept in self.seeds}
        for number in range(self._rounds + SPARE_ROUNDS):
            if len(known) >= self.size:
                break
            requests = [
                self._request(label, [old.name for old in self.seeds + proposed], number)
                for label, proposed in by_class.items()
            ]
            for label, answer in zip(by_class, self._context.llm.ask(requests, "propose concepts"), strict=True):
                for concept in proposed_concepts(answer, detector):
                    if words(concept.description) not in known:
                        known.add(words(concept.description))
                        by_class[label].append(concept.model_copy(update={"label": label}))
        found = self.seeds + [concept for turn in zip_longest(*by_class.values()) for concept in turn if concept]
        if len(found) < self.size:
            stand_in = "" if found else ", so the class names stand in"
            self._context.warn(f"The LLM gave only {len(found)} of {self.size} different concepts{stand_in}.")
        stand_ins = [Concept(name=name, description=name, label=name) for name in by_class]
        return with_unique_names((found or stand_ins)[: self.size])

    def estimate(self, annotated: Sequence[Sequence[str]], texts: Sequence[str]) -> Estimate:
        """`annotated` are the groups of texts that fitting labels; `texts` are those to predict."""
        annotator = self._context.annotator
        fewest = [concept.description for concept in self.given] or ["a"]
        most = fewest if self.given else [f"{number} {LONG_DESCRIPTION}" for number in range(self.size)]
        works = [
            annotator.estimate(self._questions(annotated, fewest), "annotate").times(1, 0),
            annotator.estimate(self._questions(annotated, most), "annotate").times(0, 1),
        ]
        if not self.given:
            first, later = (
                [self._request(class_name, names, 0) for class_name in self._task.classes] for names in ([], LONG_NAMES)
            )
            works.append(self._context.llm.estimate(first, "propose concepts").times(self._rounds, 0))
            works.append(self._context.llm.estimate(later, "propose concepts").times(0, self._rounds + SPARE_ROUNDS))
        one_text = annotator.estimate([([max(texts, key=len)], most)], "annotate")
        return Estimate(fit=works, bank_labels=[one_text], n_concepts=(len(self.given) or 1, self.size))

    def _questions(self, groups: Sequence[Sequence[str]], concepts: Sequence[str]) -> list[tuple[list[str], list[str]]]:
        """The texts and concepts that people have not labelled."""
        return [
            ([texts[at] for at in rows], [concepts[at] for at in columns])
            for texts in groups
            for rows, columns in _unlabelled_blocks(_people_labels(self._task, texts, len(concepts)))
        ]

    def _request(self, label: str, tried: Sequence[str], sample: int) -> Request:
        count, temperature = CONCEPTS_PER_PROPOSAL, self._params.temperature
        return proposal_request(
            self._task, self._context, label, None, count, temperature, tried, sample=sample, most_texts=TEXTS_SHOWN
        )
