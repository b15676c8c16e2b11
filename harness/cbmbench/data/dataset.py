"""A loaded data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cbmbench.data.config import DatasetConfig
from cbmbench.storage import digest


class Row(NamedTuple):
    position: int  # in its split, before classes are left out
    text: str
    label: str


@dataclass(frozen=True)
class Dataset:
    config: DatasetConfig
    classes: tuple[str, ...]
    train: Sequence[Row]
    validation: Sequence[Row]
    test: Sequence[Row]
    warnings: Sequence[str] = ()

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.config.description, self.classes, self.train, self.validation, self.test])
