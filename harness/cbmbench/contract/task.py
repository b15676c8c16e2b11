"""The labelled rows that a method learns from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Task:
    """Training rows, class names and a description. Dev rows are given only with `--shots all`."""

    description: str
    classes: tuple[str, ...]
    texts: tuple[str, ...]
    labels: tuple[str, ...]
    dev_texts: tuple[str, ...] = ()
    dev_labels: tuple[str, ...] = ()

    @property
    def targets(self) -> np.ndarray:
        """Each training row's position in `classes`."""
        positions = {name: position for position, name in enumerate(self.classes)}
        return np.array([positions[label] for label in self.labels])

    def texts_of(self, label: str) -> list[str]:
        return [text for text, own in zip(self.texts, self.labels, strict=True) if own == label]
