"""What a saved concept model adds to the report: top texts, explained mistakes, and CT-CBM's diagram (Figure 9)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from cbmbench.api.concepts import Concept
from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, read_concepts
from cbmbench.inference.concept_review import class_effects, searched, top_texts
from cbmbench.inference.explain import Explanation, explain
from cbmbench.inference.perturb import word_attributions
from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.concept_check import Verdict, verdicts_of
from cbmbench.metrics.scores import ConceptScore
from cbmbench.results.cells import Prediction
from cbmbench.results.schema import Result

FEWEST_DRAWN, MOST_CLASSES_DRAWN = 6, 20
TEXTS_A_CONCEPT = 3
WORDS_A_CONCEPT = 4
CLASSES_A_CONCEPT = 2
WORDS_READ = 60


class Link(NamedTuple):
    """`weight` is from -1 to 1, relative to the strongest link of its kind."""

    name: str
    weight: float


class Node(NamedTuple):
    concept: str
    verdict: Verdict
    words: list[Link]
    classes: list[Link]


@dataclass(frozen=True)
class Diagram:
    nodes: list[Node]
    classes: list[str]


def draw_diagram(model: SavedModel, texts: Sequence[str], activations: np.ndarray, context: Context) -> Diagram:
    method, classes = model.concept_method(), model.classes
    verdicts = verdicts_of(model.info.checks, len(method.concepts))
    effects = class_effects(method, activations)
    effects /= np.abs(effects).max() or 1
    favoured = effects.argmax(axis=1)
    strongest = np.argsort(-effects.max(axis=1), kind="stable").tolist()
    # Every class's best concept comes before any class's second.
    turns = [sum(favoured[strongest[:rank]] == favoured[column]) for rank, column in enumerate(strongest)]
    drawn = [strongest[rank] for rank in np.argsort(turns, kind="stable")[: max(FEWEST_DRAWN, len(classes))]]
    nodes = []
    for done, column in enumerate(sorted(drawn, key=lambda column: favoured[column])):
        context.progress("attribute words", done, len(drawn))
        top = [texts[row] for row in np.argsort(-activations[:, column], kind="stable")[:TEXTS_A_CONCEPT]]
        linked = np.lexsort((-effects[column], -np.abs(effects[column]).round(9)))[:CLASSES_A_CONCEPT]
        links = [Link(classes[target], float(effects[column, target])) for target in linked]
        nodes.append(
            Node(method.concepts[column].name, verdicts[column], _top_words(method, top, column, context), links)
        )
    return Diagram(nodes, list(classes))


def _top_words(method: ConceptMethod[Any], texts: Sequence[str], column: int, context: Context) -> list[Link]:
    shares = defaultdict(list)
    for text in texts:
        for word, share in word_attributions(method, " ".join(text.split()[:WORDS_READ]), column, context):
            shares[word.casefold()].append(share)
    means = sorted(((fmean(word_shares), word) for word, word_shares in shares.items()), reverse=True)[:WORDS_A_CONCEPT]
    return [Link(word, mean / means[0][0]) for mean, word in means if mean > 0]


@dataclass
class Mistake:
    row: Prediction
    text: str
    explanation: Explanation | None = None


@dataclass
class ConceptView:
    concept: Concept
    verdict: Verdict
    score: ConceptScore | None
    top_texts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, concepts: Sequence[Concept], result: Result) -> list["ConceptView"]:
        scores = {score.name: score for score in result.human_concept_scores or result.concept_scores}
        verdicts = verdicts_of(result.concept_checks, len(concepts))
        return [cls(c, verdict, scores.get(c.name)) for c, verdict in zip(concepts, verdicts, strict=True)]


def describe(
    model: SavedModel, result: Result, scored: Sequence[str], mistakes: Sequence[Mistake]
) -> tuple[list[ConceptView], Diagram | None]:
    """Also explains the `mistakes`. Nothing is bought."""
    method, asks = model.concept_method(), model.info.calls_models
    texts = list(dict.fromkeys([*(mistake.text for mistake in mistakes), *searched(scored)]))
    with model.session_without_buying() as context:
        reading = read_concepts(method, texts, context)
        activations = reading.activations
        views = ConceptView.of(method.concepts, result)
        for view, column in zip(views, activations.T, strict=True):
            view.top_texts = top_texts(texts, column)
        for mistake in mistakes:
            row = reading.of_row(texts.index(mistake.text))
            mistake.explanation = explain(method, model.classes, model.info.checks, mistake.text, row)
        return views, None if asks or len(model.classes) > MOST_CLASSES_DRAWN else draw_diagram(
            model, texts, activations, context
        )
