"""A user's library, for methods in which every concept speaks for a class."""

from collections.abc import Sequence
from pathlib import Path

from cbmbench import Concept, InputError, read_library


def read_class_library(path: Path, classes: Sequence[str]) -> list[Concept]:
    concepts = read_library(path)
    for concept in concepts:
        if concept.label not in classes or concept.against not in (None, *classes) or concept.against == concept.label:
            raise InputError(
                f"{path}: the concept '{concept.name}' has label {concept.label!r} and against {concept.against!r}. "
                f"Its label must be a class, and against another class or null. The classes: {', '.join(classes)}."
            )
    covered = {concept.label for concept in concepts if concept.against is None}
    if missing := [name for name in classes if name not in covered]:
        raise InputError(f"{path} has no prototype for {', '.join(missing)}. Add a concept whose against is null.")
    return concepts
