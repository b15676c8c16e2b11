"""C3M's concept bank: the LLM proposes concepts class by class, and the annotator labels the training rows."""

from collections.abc import Sequence
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from cbmbench import Concept, Context, Estimate, Params, Request, Task, read_library
from cbmbench_methods._shared.candidates import CopyDetector, proposed_concepts, with_unique_names, words
from cbmbench_methods._shared.proposals import LONG_NAMES, proposal_request
from cbmbench_methods._shared.schemas import LONG_DESCRIPTION

CONCEPTS_PER_PROPOSAL = 2
TEXTS_SHOWN = 10
SPARE_ROUNDS = 2  # make up for repeated proposals


class BankParams(Params):
    bank: Path | None = None
    n_concepts: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7


class Bank:
    def __init__(self, task: Task, params: BankParams, context: Context) -> None:
        self._task = task
        self._params = params
        self._context = context
        self._given = None if params.bank is None else with_unique_names(read_library(params.bank))
        self.size = len(self._given) if self._given else params.n_concepts or max(10, 2 * len(task.classes))
        self._rounds = ceil(self.size / (CONCEPTS_PER_PROPOSAL * len(task.classes)))

    def check(self) -> None:
        self._context.require("annotator")
        if not self._given:
            self._request(self._task.classes[0], LONG_NAMES, 0)  # refuses a context that is too small

    def concepts(self) -> list[Concept]:
        if self._given:
            return self._given
        detector = CopyDetector(
            text for label in self._task.classes for text in self._task.texts_of(label)[:TEXTS_SHOWN]
        )
        by_class: dict[str, list[Concept]] = {label: [] for label in self._task.classes}
        known: set[tuple[str, ...]] = set()
        for number in range(self._rounds + SPARE_ROUNDS):
            if len(known) >= self.size:
                break
            requests = [self._request(label, [old.name for old in own], number) for label, own in by_class.items()]
            for label, answer in zip(by_class, self._context.llm.ask(requests, "propose concepts"), strict=True):
                for concept in proposed_concepts(answer, detector):
                    if words(concept.description) not in known:
                        known.add(words(concept.description))
                        by_class[label].append(concept.model_copy(update={"label": label}))
        found = [concept for turn in zip_longest(*by_class.values()) for concept in turn if concept]
        if len(found) < self.size:
            stand_in = "" if found else ", so the class names stand in"
            self._context.warn(f"The LLM gave only {len(found)} of {self.size} different concepts{stand_in}.")
        return with_unique_names(found or [Concept(name=name, description=name, label=name) for name in by_class])[
            : self.size
        ]

    def labels(self, concepts: Sequence[Concept]) -> np.ndarray:
        """Whether each training text shows each concept."""
        group = self._task.texts, [concept.description for concept in concepts]
        return self._context.annotator.annotate([group], "annotate")[0] == 1

    def estimate(self) -> Estimate:
        annotator, texts = self._context.annotator, self._task.texts
        if self._given:
            work = annotator.estimate([(texts, [concept.description for concept in self._given])], "annotate")
            return Estimate(fit=[work], n_concepts=(self.size, self.size))
        first, later = ([self._request(label, names, 0) for label in self._task.classes] for names in ([], LONG_NAMES))
        works = [
            self._context.llm.estimate(first, "propose concepts").times(self._rounds, 0),
            self._context.llm.estimate(later, "propose concepts").times(0, self._rounds + SPARE_ROUNDS),
            annotator.estimate([(texts, ["a"])], "annotate").times(1, 0),
            annotator.estimate([(texts, [f"{n} {LONG_DESCRIPTION}" for n in range(self.size)])], "annotate").times(
                0, 1
            ),
        ]
        return Estimate(fit=works, n_concepts=(1, self.size))

    def _request(self, label: str, tried: Sequence[str], sample: int) -> Request:
        count, temperature = CONCEPTS_PER_PROPOSAL, self._params.temperature
        return proposal_request(
            self._task, self._context, label, None, count, temperature, tried, sample=sample, most_texts=TEXTS_SHOWN
        )
