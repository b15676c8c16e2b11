"""A run's note of where its data lay."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cbmbench.data.dataset import DatasetConfig
from cbmbench.errors import DamagedFileError
from cbmbench.files import read_record, write_record

log = logging.getLogger(__name__)

SOURCES_FILE = "sources.json"


class DataSource(BaseModel):
    config: DatasetConfig
    data_dir: Path | None

    @property
    def paths(self) -> list[Path]:
        """The files or the folder that the rows are read from; none for the hub."""
        paths = self.config.all_files or filter(None, [self.data_dir])
        return [path.resolve() for path in paths]


def relative_to_run(path: Path, run: Path) -> Path:
    """Paths are kept relative, so that a run and its data can move together."""
    same_drive = path.resolve().drive == run.resolve().drive
    return Path(os.path.relpath(path.resolve(), run.resolve())) if same_drive else path.resolve()


def note_sources(run: Path, configs: Iterable[tuple[str, DatasetConfig]], data_dir: Path | None) -> None:
    """`configs` come with their data's fingerprints."""
    sources = _read(run)
    for fingerprint, config in configs:
        moved = config.with_paths(lambda file: relative_to_run(file, run))
        sources[fingerprint] = DataSource(config=moved, data_dir=data_dir and relative_to_run(data_dir, run))
    write_record(run / SOURCES_FILE, "sources", {key: noted.model_dump(mode="json") for key, noted in sources.items()})


def noted_sources(run: Path) -> dict[str, DataSource]:
    """By the data's fingerprint."""
    return {
        fingerprint: DataSource(
            config=source.config.with_paths(lambda file: (run / file).resolve()),
            data_dir=source.data_dir and (run / source.data_dir).resolve(),
        )
        for fingerprint, source in _read(run).items()
    }


def _read(run: Path) -> dict[str, DataSource]:
    """A damaged file counts as an absent one: the next run writes it again."""
    path = run / SOURCES_FILE
    try:
        stored = read_record(path, "sources") if path.is_file() else {}
        return {key: DataSource.model_validate(source) for key, source in stored.items()}
    except (ValidationError, DamagedFileError):
        log.warning("%s is damaged, so the data's location is unknown. The next run into that folder mends it.", path)
        return {}
