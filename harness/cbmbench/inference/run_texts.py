"""Find the texts of a run's cells again, since results hold none."""

from pathlib import Path

from cbmbench.data.dataset import Dataset, find_config
from cbmbench.data.loading import load_dataset
from cbmbench.errors import InputError
from cbmbench.results import Result, StoredCell
from cbmbench.runner.rows import row_hash
from cbmbench.sources import noted_sources

CHANGED = "Its rows have changed since the run. Restore them, or run it again."


class RunTexts:
    """Its methods raise `InputError` if the data is gone or has changed."""

    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir
        self._found: dict[tuple[Path, str], Dataset | InputError] = {}

    def scored(self, cell: StoredCell) -> dict[int, str]:
        """By the `index` of the cell's predictions."""
        dataset = self._dataset(cell)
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
        if len(texts) < cell.result.n_test:
            raise InputError(CHANGED)
        return texts

    def to_show(self, cell: StoredCell) -> list[str]:
        """The texts on which people's concept labels would count: the scored ones, or all that `fit` would read now."""
        if cell.result.is_final_model:
            return [row.text for row in self._dataset(cell).train]
        return list(self.scored(cell).values())

    def _dataset(self, cell: StoredCell) -> Dataset:
        key = cell.folder.parent.parent, cell.result.data_fingerprint
        if key not in self._found:
            try:
                self._found[key] = self._load(key[0], cell.result)
            except InputError as error:
                self._found[key] = error
        if isinstance(found := self._found[key], InputError):
            raise found
        return found

    def _load(self, run: Path, result: Result) -> Dataset:
        noted = noted_sources(run).get(result.data_fingerprint)
        config = noted.config if noted else find_config(result.dataset)
        return load_dataset(config, self._data_dir or (noted.data_dir if noted else None), not result.is_final_model)
