"""Build the concept library, or take the user's; cells that differ only after it share the work."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from cbmbench import Concept, Context, Task, read_library, write_library
from cbmbench_methods.structcbm.generation import Entry, Generator
from cbmbench_methods.structcbm.params import AFTER_THE_LIBRARY, StructCBMParams
from cbmbench_methods.structcbm.tuning import Tuner
from cbmbench_methods.toolkit.libraries import read_class_library, with_unique_names


def build_library(task: Task, params: StructCBMParams, context: Context) -> list[Concept]:
    given = None if params.library is None else checked_library(params.library, task.classes, params)
    if given and not params.refine:
        return given

    def build(folder: Path) -> None:
        entries = [Entry(concept, []) for concept in given] if given else Generator(task, params, context).library()
        if params.refine:
            entries = Tuner(task, params, context, entries).run()
        write_library(folder / "library.json", with_unique_names([entry.concept for entry in entries]))

    settings = params.model_dump(exclude=AFTER_THE_LIBRARY | {"library"})
    inputs = [asdict(task), settings, [concept.model_dump() for concept in given or ()]]
    return read_library(context.artifact("structcbm-library", inputs, build) / "library.json")


def checked_library(path: Path, classes: Sequence[str], params: StructCBMParams) -> list[Concept]:
    concepts = read_class_library(path, classes)
    return with_unique_names([concept for concept in concepts if params.discriminative or concept.against is None])
