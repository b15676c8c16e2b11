"""A loaded data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cbmbench.data.config import DatasetConfig
from cbmbench.storage import digest, file_hashes


class Row(NamedTuple):
    position: int  # in its split, before classes are left out
    text: str
    label: str


def text_key(text: str) -> int:
    """Equal for copies of a text, whatever their case and spacing. It holds within one process only."""
    return hash(canonical_text(text))


def canonical_text(text: str) -> str:
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class Dataset:
    config: DatasetConfig
    classes: tuple[str, ...]
    train: Sequence[Row]
    validation: Sequence[Row]
    test: Sequence[Row]
    warnings: Sequence[str] = ()
    unlabelled_texts: Sequence[str] = ()  # those of the train split

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.config.description, self.classes, self.train, self.validation, self.test])

    @cached_property
    def file_hashes(self) -> tuple[str, ...]:
        return tuple(part for file in self.config.files.values() for part in file_hashes(file))

    @cached_property
    def test_keys(self) -> set[int]:
        return {text_key(row.text) for row in self.test}

    @cached_property
    def repeated_in_held_out(self) -> set[int]:
        """The positions of the training rows whose text is also in the test or validation split."""
        held_out = self.test_keys | {text_key(row.text) for row in self.validation}
        return {row.position for row in self.train if text_key(row.text) in held_out}
