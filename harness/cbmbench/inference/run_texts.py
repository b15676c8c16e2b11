"""Find the texts of a run's cells again, since results hold none."""

from collections.abc import Sequence
from pathlib import Path

from cbmbench import plugins
from cbmbench.data.dataset import Dataset, Row, find_config
from cbmbench.data.loading import load_dataset
from cbmbench.errors import InputError, abridged
from cbmbench.results.cells import StoredCell
from cbmbench.results.schema import Result
from cbmbench.results.sources import DataSource, noted_sources
from cbmbench.runner.rows import joint_hash, row_hash

CHANGED = "Its rows have changed since the run. Restore them, or run it again."


class RunTexts:
    """Gives only rows that a cell has the hashes of, since a stranger's run can name any file as its data.

    Its methods raise `InputError` if the data is gone or has changed.
    """

    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir
        self._found: dict[tuple[Path, str], Dataset | InputError] = {}

    def scored(self, cell: StoredCell) -> dict[int, str]:
        """By the `index` of the cell's predictions."""
        if "together" in cell.row_hashes():
            indices = {scored.index for scored in cell.predictions()}
            texts = {row.position: row.text for row in self.learnt(cell) if row.position in indices}
        else:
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
        """The texts on which people's concept labels would count: the scored ones, or all that `fit` learnt from."""
        if cell.result.is_final_model:
            return [row.text for row in self.learnt(cell)]
        return list(self.scored(cell).values())

    def learnt(self, cell: StoredCell) -> Sequence[Row]:
        """Of a model from `fit`. Rows that were added to its file since are left out."""
        rows, hashes = self._dataset(cell).train, cell.row_hashes()
        if "together" in hashes:
            count, wanted = hashes["together"][0], hashes["together"][-1]
            rows = rows[: int(count)] if count.isdecimal() and joint_hash(rows[: int(count)]) == wanted else []
        else:
            known = set(hashes.get("train", ()))
            rows = [row for row in rows if row_hash(row.text, row.label) in known]
        if not rows:
            raise InputError(CHANGED)
        return rows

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
        config = noted.config if noted else find_config(plugins.find("data set", result.dataset).name)
        source = DataSource(config=config, data_dir=self._data_dir or (noted.data_dir if noted else None))
        try:
            return load_dataset(config, source.data_dir, not result.is_final_model)
        except InputError:  # its message may quote the file
            places = abridged(source.paths) or f"the hub's {config.hub}"
            mend = "Restore them." if config.files else "Give --data-dir with a folder that has them."
            raise InputError(f"Its rows cannot be read from {places}. {mend}") from None
