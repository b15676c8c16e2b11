"""Find the texts of a stored result again. Results hold none."""

from pathlib import Path

from cbmbench.data.config import find_config
from cbmbench.data.dataset import Dataset
from cbmbench.data.loading import load_dataset
from cbmbench.errors import InputError
from cbmbench.runs.data_sources import noted_sources
from cbmbench.runs.record import Result
from cbmbench.runs.results import StoredCell
from cbmbench.runs.row_hashes import row_hash


class ScoredTexts:
    def __init__(self, run: Path, data_dir: Path | None) -> None:
        self._run = run
        self._data_dir = data_dir
        self._found: dict[str, Dataset | InputError] = {}

    def of(self, cell: StoredCell) -> dict[int, str]:
        """By the `index` of its predictions. Raises `InputError` if the data is gone or has changed."""
        result = cell.result
        if result.data_fingerprint not in self._found:
            try:
                self._found[result.data_fingerprint] = self._load(result)
            except InputError as error:
                self._found[result.data_fingerprint] = error
        dataset = self._found[result.data_fingerprint]
        if isinstance(dataset, InputError):
            raise dataset
        # In every split, since a file may be split otherwise than it was for that run.
        at_position: dict[int, list[str]] = {}
        for row in [*dataset.train, *dataset.validation, *dataset.test]:
            at_position.setdefault(row.position, []).append(row.text)
        texts = {
            scored.index: text
            for scored, wanted in zip(cell.predictions(), cell.row_hashes()["scored"], strict=True)
            for text in at_position.get(scored.index, ())
            if row_hash(text, scored.gold) == wanted
        }
        if len(texts) < result.n_test:
            raise InputError("Its rows have changed since the run. Restore them, or run it again.")
        return texts

    def _load(self, result: Result) -> Dataset:
        noted = noted_sources(self._run).get(result.data_fingerprint)
        config = noted.config if noted else find_config(result.dataset)
        return load_dataset(config, self._data_dir or (noted.data_dir if noted else None))
