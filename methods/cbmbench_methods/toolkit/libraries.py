"""Clean up the concepts that an LLM proposes, and check those that a user brings."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cbmbench import Answer, Concept, InputError, Task, read_library
from cbmbench_methods.toolkit.prompting import one_line
from cbmbench_methods.toolkit.schemas import SUBJECT

COPIED_WORDS = 8
MAX_NAME_CHARACTERS = 80
MAX_DESCRIPTION_CHARACTERS = 400


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))


class CopyDetector:
    """Finds descriptions that quote a training text, which are no concepts and would leak it into a shared library.

    Unless the texts are `public`, repeating a number or an e-mail address of theirs counts as quoting too.
    """

    def __init__(self, texts: Iterable[str], public: bool = False) -> None:
        texts = list(texts)
        self._runs = {run for text in texts for run in _runs(text)}
        self._details = set() if public else {detail for text in texts for detail in _details(text)}

    def copies(self, description: str) -> bool:
        return not self._runs.isdisjoint(_runs(description)) or self.repeats_detail(description)

    def repeats_detail(self, description: str) -> bool:
        return not self._details.isdisjoint(_details(description))


def proposed_concepts(answer: Answer, detector: CopyDetector) -> list[Concept]:
    """Read an answer to `schemas.concept_list`, without blank, copied or repeated descriptions."""
    found: dict[tuple[str, ...], Concept] = {}
    for entry in answer.data["concepts"] if answer.usable else []:
        name = one_line(entry["name"])[:MAX_NAME_CHARACTERS]
        description = one_line(entry["description"])[:MAX_DESCRIPTION_CHARACTERS]
        if name and words(description) and not detector.copies(description) and not detector.copies(name):
            found.setdefault(words(description), Concept(name=name, description=description))
    return list(found.values())


def statement_concept(statement: str) -> Concept:
    """The concept of a `schemas.STATEMENT`, named by what it says of a text."""
    statement = one_line(statement)[:MAX_DESCRIPTION_CHARACTERS]
    name = statement.removeprefix(SUBJECT).removesuffix(".")[:MAX_NAME_CHARACTERS]
    return Concept(name=name.strip() or statement, description=statement)


def with_unique_names(concepts: Sequence[Concept]) -> list[Concept]:
    taken: set[str] = set()
    renamed = []
    for concept in concepts:
        name, number = concept.name, 1
        while name.casefold() in taken:
            number += 1
            name = f"{concept.name} ({number})"
        taken.add(name.casefold())
        renamed.append(concept.model_copy(update={"name": name}))
    return renamed


def _details(text: str) -> list[str]:
    return re.findall(r"\d{3,}|\w{1,64}@\w+", text.casefold())


def _runs(text: str) -> list[tuple[str, ...]]:
    found = words(text)
    return [found[at : at + COPIED_WORDS] for at in range(len(found) - COPIED_WORDS + 1)]


def given_concepts(task: Task, library: Path | None) -> list[Concept]:
    """The task's concepts, or else those of a method's own library file; none if there is neither."""
    return with_unique_names(task.concepts or (read_library(library) if library else ()))


def given_class_concepts(task: Task, library: Path | None) -> list[Concept]:
    """Like `given_concepts`, for a method that needs concepts for every class."""
    concepts = given_concepts(task, library)
    return concepts and _with_classes(concepts, task.classes, "The concept list" if task.concepts else str(library))


def _with_classes(concepts: list[Concept], classes: Sequence[str], source: str) -> list[Concept]:
    for concept in concepts:
        if concept.label not in classes or concept.against not in (None, *classes) or concept.against == concept.label:
            raise InputError(
                f"{source}: the concept '{concept.name}' has label {concept.label!r} and against {concept.against!r}. "
                f"Its label must be a class, and against another class or null. The classes: {', '.join(classes)}."
            )
    covered = {concept.label for concept in concepts if concept.against is None}
    if missing := [name for name in classes if name not in covered]:
        raise InputError(f"{source} has no prototype for {', '.join(missing)}. Add a concept whose against is null.")
    return concepts
