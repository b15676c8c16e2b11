"""Find the texts of a stored result again. Results hold none."""

from pathlib import Path

from cbmbench.data.config import find_config
from cbmbench.data.dataset import Dataset
from cbmbench.data.loading import load_dataset
from cbmbench.errors import InputError
from cbmbench.runs.data_sources import noted_source
from cbmbench.runs.record import Result


class ScoredTexts:
    def __init__(self, run: Path, data_dir: Path | None) -> None:
        self._run = run
        self._data_dir = data_dir
        self._found: dict[str, Dataset | InputError] = {}

    def of(self, result: Result) -> dict[int, str]:
        """By the `index` of its predictions. Raises `InputError` if the data is gone or has changed."""
        if result.data_fingerprint not in self._found:
            try:
                self._found[result.data_fingerprint] = self._load(result)
            except InputError as error:
                self._found[result.data_fingerprint] = error
        dataset = self._found[result.data_fingerprint]
        if isinstance(dataset, InputError):
            raise dataset
        rows = dataset.test if result.eval_split == "test" else dataset.validation or dataset.train
        return {row.position: row.text for row in rows}

    def _load(self, result: Result) -> Dataset:
        noted = noted_source(self._run, result.data_fingerprint)
        config = noted.config if noted else find_config(result.dataset)
        dataset = load_dataset(config, self._data_dir or (noted.data_dir if noted else None))
        if dataset.fingerprint != result.data_fingerprint:
            raise InputError("Its rows have changed since the run. Restore them, or run it again.")
        return dataset
