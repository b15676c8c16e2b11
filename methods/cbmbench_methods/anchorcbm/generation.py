"""Ask for every class's concepts at once, and leave out those that say nothing new."""

from collections.abc import Iterator, Sequence

from cbmbench import Answer, Concept, Context, Request, Task
from cbmbench_methods.anchorcbm.geometry import class_means
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.requests import SUBJECT, class_requests
from cbmbench_methods.toolkit import (
    MAX_NAME_CHARACTERS,
    CopyDetector,
    one_line,
    proposed_concepts,
    with_unique_names,
    words,
)

STEP = "propose concepts"
SAME_MEANING = 0.8  # the cosine of two names


def requests_by_class(task: Task, params: AnchorCBMParams, context: Context) -> list[tuple[str, Request]]:
    return [(label, request) for label in task.classes for request in class_requests(task, params, context, label)]


def generate(task: Task, params: AnchorCBMParams, context: Context) -> list[Concept]:
    asked, detector = requests_by_class(task, params, context), CopyDetector(task.texts, context.rows_are_public)
    answers = context.llm.ask([request for _, request in asked], STEP)
    proposed = [
        concept.model_copy(update={"label": label})
        for (label, _), answer in zip(asked, answers, strict=True)
        for concept in _concepts_in(answer, detector)
    ]
    concepts = distinct(proposed, task, context)
    for label in (label for label in task.classes if all(concept.label != label for concept in concepts)):
        context.warn(f"The LLM gave no usable concept of '{label}', so the class name stands in.")
        concepts.append(Concept(name=label, description=f"{SUBJECT}is about {label}.", label=label))
    return with_unique_names(sorted(concepts, key=lambda concept: task.classes.index(str(concept.label))))


def distinct(concepts: Sequence[Concept], task: Task, context: Context) -> list[Concept]:
    """Without those that restate their class. Of near-duplicates, the one nearest to its class's shots stays."""
    embedder = context.embedder.in_fp32()
    names = embedder.encode([concept.name for concept in concepts])
    classes = embedder.encode([f"is about {concept.label}" for concept in concepts])
    shots = dict(zip(task.classes, class_means(embedder.encode(task.texts), task.targets), strict=True))
    kept: list[int] = []
    for at in sorted(range(len(concepts)), key=lambda at: -round(float(names[at] @ shots[str(concepts[at].label)]), 4)):
        if names[at] @ classes[at] < SAME_MEANING and (names[kept] @ names[at] < SAME_MEANING).all():
            kept.append(at)
    return [concepts[at] for at in sorted(kept)]


def _concepts_in(answer: Answer, detector: CopyDetector) -> Iterator[Concept]:
    """The name is the statement without its subject, so the two cannot say different things."""
    for entry in answer.data["concepts"] if answer.usable else []:
        cues = (one_line(cue)[:MAX_NAME_CHARACTERS].strip(" ,") for cue in entry["cues"])
        kept = tuple(dict.fromkeys(cue for cue in cues if words(cue) and not detector.copies(cue)))
        statement = one_line(entry["statement"])
        name = statement.removeprefix(SUBJECT).removesuffix(".")
        if len(name) <= MAX_NAME_CHARACTERS:  # a longer one is a list, which no annotator can judge
            named = Answer("", {"concepts": [{"name": name, "description": statement}]})
            yield from (concept.model_copy(update={"topics": kept}) for concept in proposed_concepts(named, detector))
