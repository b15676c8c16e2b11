"""What a saved concept model adds to the report: top texts, explained mistakes, the diagram."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cbmbench.contract.concepts import Concept
from cbmbench.errors import CbmbenchError, InputError
from cbmbench.report.diagram import Diagram, draw_diagram
from cbmbench.runs.record import ConceptScore, Result
from cbmbench.runs.results import Prediction
from cbmbench.using.explanation import Explanation, explain
from cbmbench.using.saved_model import SavedModel, open_context

TEXTS_SEARCHED = 300
TOP_TEXTS = 3


@dataclass
class Mistake:
    row: Prediction
    text: str
    explanation: Explanation | None = None


@dataclass
class ConceptView:
    concept: Concept
    score: ConceptScore | None
    top_texts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, concepts: Sequence[Concept], result: Result) -> list["ConceptView"]:
        scores = {score.name: score for score in result.concept_scores}
        return [cls(concept, scores.get(concept.name)) for concept in concepts]


def describe(
    model: SavedModel, result: Result, scored: Sequence[str], mistakes: Sequence[Mistake]
) -> tuple[list[ConceptView], Diagram | None]:
    """Also explains the `mistakes`. Nothing is bought: a method that needs an annotator gets cached answers alone."""
    method, asks = model._concept_method(), model._card.calls_models
    spread = scored[:: -(-len(scored) // TEXTS_SEARCHED)]
    texts = list(dict.fromkeys([*(mistake.text for mistake in mistakes), *spread]))
    settings = model._settings.model_copy(update={"replay": True})
    with open_context(settings, result.seed, result.variant, quiet=True) as context:
        try:
            activations = method.activations(texts, context)
        except CbmbenchError:
            if not asks:
                raise
            raise InputError("Its answers are not in this cache. Give the run's --cache-dir.") from None
        views = ConceptView.of(method.concepts, result)
        for view, column in zip(views, activations.T, strict=True):
            view.top_texts = [texts[row] for row in np.argsort(-column, kind="stable")[:TOP_TEXTS]]
        for mistake in mistakes:
            mistake.explanation = explain(method, model.classes, mistake.text, activations[texts.index(mistake.text)])
        return views, None if asks else draw_diagram(method, model.classes, texts, activations, context)
