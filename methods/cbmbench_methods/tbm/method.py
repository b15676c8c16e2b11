"""TBM's loop: hard examples, a new concept, its repair, a trial, and acceptance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from cbmbench import Concept, Context, Estimate, Params, Task, Traits, Work
from cbmbench_methods.tbm import selection
from cbmbench_methods.tbm.requests import generation_request, repair_request
from cbmbench_methods.toolkit import (
    LONG_DESCRIPTION,
    LONG_NAMES,
    CopyDetector,
    LinearBottleneck,
    LinearHead,
    given_concepts,
    proposed_concepts,
    with_unique_names,
    words,
)


class TBMParams(Params):
    library: Path | None = None
    rounds: PositiveInt | None = None
    examples: PositiveInt = 20
    trial_size: PositiveInt = 50
    min_gain: NonNegativeFloat = 0.01
    repair: bool = True
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7


class TBM(LinearBottleneck[TBMParams]):
    params_type = TBMParams
    takes_concepts = True
    traits = Traits(few_shot=True, predicts_without_llm=False, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.require("annotator")
        if given_concepts(task, self.params.library):
            return
        context.require("llm")
        # The most classes that one prompt can show.
        rows = [task.labels.index(label) for label in task.classes[: self.params.examples]]
        generation_request(task, context, rows, task.classes[0], LONG_NAMES, self.params.temperature, 0)

    def fit(self, task: Task, context: Context) -> None:
        self.concepts = given_concepts(task, self.params.library) or with_unique_names(self._grow(task, context))
        self.classes = task.classes
        self.head = LinearHead.fit(self.activations(task.texts, context), task.targets)
        self.present, self.absent = np.ones(len(self.concepts)), np.zeros(len(self.concepts))

    def _grow(self, task: Task, context: Context) -> list[Concept]:
        random = np.random.default_rng(context.seed)
        targets = task.targets
        scores = np.empty((len(targets), 0))
        accepted: list[Concept] = []
        tried: list[tuple[float, Concept]] = []
        for number in range(self._rounds(task)):
            correct = selection.correct_in_sample(scores, targets)
            if correct.all():
                break  # acceptance is in-sample, so nothing further could be accepted
            rows = selection.hard_examples(scores, targets, self.params.examples, random)
            target = task.labels[random.choice([row for row in rows if not correct[row]] or rows)]
            concept = self._propose(task, context, rows, target, [concept for _, concept in tried], number)
            if concept is None:
                continue
            trial = np.sort(random.permutation(len(targets))[: self.params.trial_size])
            measured = _measure([task.texts[row] for row in trial], [concept], context, "trial")
            gain = selection.relative_gain(scores[trial], measured, targets[trial])
            tried.append((gain, concept))
            if gain > 0 and gain >= self.params.min_gain:
                accepted.append(concept)
                scores = _measure(task.texts, accepted, context, "measure")
        context.note("concepts tried", len(tried))
        if not accepted:
            context.warn("No concept raised the accuracy on the training rows; the best candidate is kept.")
            stand_in = Concept(name=task.classes[0], description=task.classes[0])
            accepted = [max(tried, key=lambda trial: trial[0])[1] if tried else stand_in]
        return accepted

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return _measure(texts, self.concepts, context, "measure")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        learnt = set(task.texts)
        unseen = [text for text in texts if text not in learnt]
        if given := given_concepts(task, self.params.library):
            fitting, predicting = (
                context.annotator.estimate(_pairs(group_texts, given), "measure")
                for group_texts in (task.texts, unseen)
            )
            return Estimate(fit=[fitting], predict=[predicting], n_concepts=(len(given), len(given)))
        rounds, temperature, count = self._rounds(task), self.params.temperature, self.params.examples
        by_length = sorted(range(len(task.texts)), key=lambda row: context.llm.count_tokens(task.texts[row]))
        first = generation_request(task, context, by_length[:1], task.classes[0], [], temperature, 0)
        longest = generation_request(task, context, by_length[-count:], task.classes[0], LONG_NAMES, temperature, 0)
        repair = repair_request(task, Concept(name=LONG_NAMES[0], description=LONG_DESCRIPTION), temperature, 0)

        def measuring(group_texts: Sequence[str], step: str) -> list[Work]:
            least, most = ([([text], [description]) for text in group_texts] for description in ("a", LONG_DESCRIPTION))
            return [
                context.annotator.estimate(least, step).times(1, 0),
                context.annotator.estimate(most, step).times(0, rounds),
            ]

        fit = [
            context.llm.estimate([first], "generate").times(1, 0),
            context.llm.estimate([longest], "generate").times(0, rounds),
            context.llm.estimate([repair], "repair").times(0, rounds * self.params.repair),
            *measuring(task.texts, "measure"),
        ]
        return Estimate(fit=fit, predict=measuring(unseen, "measure"), n_concepts=(1, rounds))

    def _rounds(self, task: Task) -> int:
        return self.params.rounds or max(10, 2 * len(task.classes))

    def _propose(
        self, task: Task, context: Context, rows: list[int], target: str, known: list[Concept], number: int
    ) -> Concept | None:
        temperature = self.params.temperature
        detector = CopyDetector([task.texts[row] for row in rows], context.rows_are_public)
        request = generation_request(task, context, rows, target, [old.name for old in known], temperature, number)
        found = proposed_concepts(context.llm.ask([request], "generate")[0], detector)
        if found and self.params.repair:
            answer = context.llm.ask([repair_request(task, found[0], temperature, number)], "repair")[0]
            found = proposed_concepts(answer, detector) or found
        if not found or words(found[0].description) in {words(old.description) for old in known}:
            return None
        return found[0]


def _measure(texts: Sequence[str], concepts: Sequence[Concept], context: Context, step: str) -> np.ndarray:
    verdicts = context.annotator.annotate(_pairs(texts, concepts), step)
    return np.reshape(verdicts, (len(texts), len(concepts))).astype(float)


def _pairs(texts: Sequence[str], concepts: Sequence[Concept]) -> list[tuple[list[str], list[str]]]:
    """Each text and concept by itself, as the authors do: with a hosted annotator, one call for each."""
    return [([text], [concept.description]) for text in texts for concept in concepts]
