"""Ask for every class's concepts at once. Nothing is annotated."""

from collections.abc import Iterator

from cbmbench import Answer, Concept, Context, Estimate, Task
from cbmbench_methods.anchorcbm.geometry import class_similarities, nearest_classes
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.requests import MAX_RIVALS, class_requests
from cbmbench_methods.toolkit.libraries import (
    MAX_NAME_CHARACTERS,
    CopyDetector,
    proposed_concepts,
    with_unique_names,
    words,
)
from cbmbench_methods.toolkit.prompting import one_line

STEP = "propose concepts"


def generate(task: Task, params: AnchorCBMParams, context: Context) -> list[Concept]:
    similarities = class_similarities(context.embedder.encode(task.texts), task.targets)
    asked = [
        (label, request)
        for target, label in enumerate(task.classes)
        for rivals in [sorted(nearest_classes(similarities, target, range(len(task.classes)), MAX_RIVALS))]
        for request in class_requests(task, params, context, label, [task.classes[rival] for rival in rivals])
    ]
    detector = CopyDetector(task.texts)
    found: dict[str, dict[tuple[str, ...], Concept]] = {label: {} for label in task.classes}
    for (label, _), answer in zip(asked, context.llm.ask([request for _, request in asked], STEP), strict=True):
        for concept in _with_cues(answer, detector):
            found[label].setdefault(words(concept.description), concept.model_copy(update={"label": label}))
    for label in (label for label, proposed in found.items() if not proposed):
        context.warn(f"The LLM gave no usable concept of '{label}', so the class name stands in.")
        found[label][()] = Concept(name=label, description=label, label=label)
    return with_unique_names([concept for proposed in found.values() for concept in proposed.values()])


def estimate_generation(task: Task, params: AnchorCBMParams, context: Context) -> Estimate:
    """The real rivals need the embedder, so the longest names stand in."""
    longest = sorted(task.classes, key=len)[-MAX_RIVALS - 1 :]
    requests = [
        request
        for label in task.classes
        for request in class_requests(task, params, context, label, [n for n in longest if n != label][-MAX_RIVALS:])
    ]
    n_concepts = len(task.classes), len(requests) * params.concepts_per_call
    return Estimate(fit=[context.llm.estimate(requests, STEP)], n_concepts=n_concepts)


def _with_cues(answer: Answer, detector: CopyDetector) -> Iterator[Concept]:
    for entry in answer.data["concepts"] if answer.usable else []:
        cues = (one_line(cue)[:MAX_NAME_CHARACTERS].strip(" ,") for cue in entry["cues"])
        kept = tuple(dict.fromkeys(cue for cue in cues if words(cue) and not detector.copies(cue)))
        for concept in proposed_concepts(Answer("", {"concepts": [entry]}), detector):
            yield concept.model_copy(update={"topics": kept})
