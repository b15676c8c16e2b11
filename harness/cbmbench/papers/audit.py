"""How steady the annotator is on a fitted model's concepts, and the questions on them for human raters."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbmbench.contract.context import Context
from cbmbench.contract.estimate import Work
from cbmbench.contract.method import ConceptMethod
from cbmbench.data.sampling import ranked_by_class
from cbmbench.errors import InputError
from cbmbench.papers.ratings import Question
from cbmbench.runs.forecast import LONG_DESCRIPTION
from cbmbench.runs.model_card import read_model
from cbmbench.runs.plan import Cell

STEP = "audit annotation"
TEXTS_A_CLASS = 2
CONCEPTS_SHOWN = 3
TRIALS = 3
TEMPERATURE = 0.7


@dataclass(frozen=True)
class Audit:
    consistency: float
    questions: list[Question]


def audit(cell: Cell, folder: Path, context: Context) -> Audit:
    method, texts = read_model(folder / "model")[0], _texts(cell)
    if not isinstance(method, ConceptMethod):
        raise InputError(f"{cell.variant.method} has no concepts to audit.")
    activations = method.activations(texts, context)
    labels, shares = method.decide(activations).labels, method.contributions(activations)
    random, asked, evidence = np.random.default_rng(cell.seed), [], []
    for number, (text, label) in enumerate(zip(texts, labels, strict=True)):
        best = np.argsort(-shares[number, :, cell.sample.task.classes.index(str(label))])[:CONCEPTS_SHOWN].tolist()
        shown = " ".join(f"({rank}) {method.concepts[at].description}" for rank, at in enumerate(best, start=1))
        evidence.append(Question(cell.id, text, f"How well does this justify the class '{label}', 1 to 5? {shown}"))
        # Every other concept is drawn at random, so that "yes" is not always right.
        asked.append(method.concepts[int(random.integers(len(method.concepts))) if number % 2 else best[0]].description)

    concepts = list(dict.fromkeys(asked))
    verdicts = context.annotator.annotate([(texts, concepts)], STEP)[0]
    presence = [
        Question(cell.id, text, f"Does the text show this, yes or no? {concept}", row[concepts.index(concept)] == 1)
        for text, concept, row in zip(texts, asked, verdicts.tolist(), strict=True)
    ]
    trials = np.array([context.annotator._sample((texts, concepts), STEP, TEMPERATURE, n) for n in range(TRIALS)])
    return Audit(float((trials == trials[0]).all(axis=0).mean()), presence + evidence)


def audit_work(cell: Cell, context: Context) -> Work:
    texts = _texts(cell)
    concepts = [f"{number} {LONG_DESCRIPTION}" for number in range(len(texts))]
    return context.annotator.estimate([(texts, concepts)], STEP).times(0, 1 + TRIALS)


def _texts(cell: Cell) -> list[str]:
    ranked = ranked_by_class(cell.sample.evaluation, cell.seed)
    return [row.text for rows in ranked.values() for row in rows[:TEXTS_A_CLASS]]
