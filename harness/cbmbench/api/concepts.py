"""Concepts, and the library file in which people read, edit and bring them."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cbmbench.errors import InputError, invalid
from cbmbench.files import check_stamp, read_json, record_text, stamp, write_text


class Concept(BaseModel):
    """`label` is the class that it speaks for, if any; `against` is the rival class that it rules out.

    `topics` are the finer notions under it: those that it was clustered from, or words that signal it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    description: str = Field(min_length=1)
    label: str | None = None
    against: str | None = None
    topics: tuple[str, ...] = Field(default=(), exclude_if=lambda topics: not topics)


def read_library(path: str | Path) -> list[Concept]:
    content = read_json(Path(path))
    if not isinstance(content, dict) or not isinstance(content.get("concepts"), list) or not content["concepts"]:
        raise InputError(f'{path} must hold {{"concepts": [{{"name": ..., "description": ...}}, ...]}}.')
    check_stamp(stamp("library") | content, "library", Path(path))  # a hand-made file needs no stamp
    concepts = []
    for number, entry in enumerate(content["concepts"], start=1):
        try:
            concepts.append(Concept.model_validate(entry))
        except ValidationError as error:
            raise invalid(f"{path}, concept {number}", error, Concept.model_fields) from None
    return concepts


def write_library(path: str | Path, concepts: Sequence[Concept]) -> None:
    write_text(Path(path), library_text(concepts))


def library_text(concepts: Sequence[Concept]) -> str:
    return record_text("library", {"concepts": [concept.model_dump() for concept in concepts]})
