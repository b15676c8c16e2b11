"""Ask the LLM for each class's concepts, score them by embedding similarity, and fit a linear classifier."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import PositiveInt

from cbmbench import Concept, Context, Params, Request, Task, hookimpl
from cbmbench_methods import toolkit

PROMPT = '{task} These texts have the class "{label}":\n{texts}\n\nName and describe {count} concepts that they share.'


@hookimpl
def register_methods(register: Callable[..., None]) -> None:
    register("asked-concepts", "cbmbench_asked_concepts:AskedConcepts", "The LLM's concepts, scored by similarity")


class AskedConceptsParams(Params):
    per_class: PositiveInt = 3


class AskedConcepts(toolkit.LinearBottleneck[AskedConceptsParams]):
    params_type = AskedConceptsParams
    takes_concepts = True

    def fit(self, task: Task, context: Context) -> None:
        self.concepts = concepts = toolkit.with_unique_names(task.concepts or self._ask(task, context))
        self.classes = task.classes
        activations = self.activations(task.texts, context)
        self.head = toolkit.LinearHead.fit(activations, task.targets, c=10, balanced=True)
        of_its_class = np.array([[label == concept.label for concept in concepts] for label in task.labels])
        self.present, self.absent = toolkit.presence_levels(activations, of_its_class)

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        descriptions = [concept.description for concept in self.concepts]
        return context.embedder.encode(texts) @ context.embedder.encode(descriptions).T

    def _ask(self, task: Task, context: Context) -> list[Concept]:
        answers = context.llm.ask([self._request(task, label, context) for label in task.classes], "propose")
        detector, concepts = toolkit.CopyDetector(task.texts), list[Concept]()
        for label, answer in zip(task.classes, answers, strict=True):
            found = toolkit.proposed_concepts(answer, detector) or [Concept(name=label, description=label)]
            concepts += [concept.model_copy(update={"label": label}) for concept in found]
        return concepts

    def _request(self, task: Task, label: str, context: Context) -> Request:
        count = self.params.per_class

        def render(groups: Sequence[Sequence[str]]) -> Request:
            prompt = PROMPT.format(task=task.description, label=label, texts="\n".join(groups[0]), count=count)
            return Request(prompt, schema=toolkit.concept_list(count), max_tokens=100 * count)

        return render(toolkit.fit_shots([task.texts_of(label)], render, context))
