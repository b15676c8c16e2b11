"""A run as users get it in Python."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cbmbench.results import StoredCell, read_cells
from cbmbench.tables.added import with_metrics
from cbmbench.tables.groups import to_frame
from cbmbench.tables.scores import results_table


class Run:
    """Made by `run` and `load_run`. `cells` are the objects that `table --format json` prints."""

    def __init__(self, path: Path, stored: Sequence[StoredCell]) -> None:
        self.path = path
        self._stored = with_metrics(stored)
        self.cells = [cell.summary() for cell in self._stored]

    def to_frame(self) -> pd.DataFrame:
        """`cells` as one row each."""
        return to_frame(self._stored)

    def table(self, format: str = "markdown") -> str:
        return results_table(self._stored, format)


def load_run(path: str | Path) -> Run:
    return Run(Path(path), read_cells(Path(path)))
