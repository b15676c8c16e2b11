"""A run as users get it in Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.groups import to_frame
from cbmbench.tables.added import with_metrics
from cbmbench.tables.scores import results_table


class Run:
    """A run's folder and its results. `cells` are the objects that `table --format json` prints."""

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
    """Read the run in the folder or the bundle at `path`."""
    return Run(Path(path), read_cells(Path(path)))


def run(experiment: str | Path | None = None, **options: Any) -> Run:
    """Do what `cbmbench run` does, from an `experiment` file, from `options` with the names of its keys, or from both.

    Raises `InputError` before any work if something is wrong. A failed cell raises nothing: see its status.
    """
    from cbmbench.runner.run import run_experiment
    from cbmbench.workspace.experiment import make_settings

    return Run(*run_experiment(make_settings(None if experiment is None else Path(experiment), options)))
