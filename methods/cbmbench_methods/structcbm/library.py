"""Build the concept library, or take the user's; cells that differ only after it share the work."""

from dataclasses import asdict
from pathlib import Path

from cbmbench import Concept, Context, Task, read_library, write_library
from cbmbench_methods.structcbm.generation import Entry, Generator
from cbmbench_methods.structcbm.params import AFTER_THE_LIBRARY, StructCBMParams
from cbmbench_methods.structcbm.tuning import Tuner
from cbmbench_methods.toolkit import given_class_concepts, with_unique_names


def build_library(task: Task, params: StructCBMParams, context: Context) -> list[Concept]:
    given = given_library(task, params)
    if not needs_llm(task, params):
        return given

    def build(folder: Path) -> None:
        entries = [Entry(concept, []) for concept in given] if given else Generator(task, params, context).library()
        if params.refine:
            entries = Tuner(task, params, context, entries).run()
        write_library(folder / "library.json", with_unique_names([entry.concept for entry in entries]))

    settings = params.model_dump(exclude=AFTER_THE_LIBRARY | {"library"})
    inputs = [asdict(task), settings, [concept.model_dump() for concept in given]]
    return read_library(context.artifact("structcbm-library", inputs, build) / "library.json")


def given_library(task: Task, params: StructCBMParams) -> list[Concept]:
    concepts = given_class_concepts(task, params.library)
    return [concept for concept in concepts if params.discriminative or concept.against is None]


def needs_llm(task: Task, params: StructCBMParams) -> bool:
    """The task's concepts are not refined: every method is to get the same ones."""
    return not task.concepts and (params.library is None or params.refine)
