"""Which data sets a run asks for, and a note of where they lay, for the report."""

import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cbmbench.data.config import DatasetConfig, find_config, is_data_file
from cbmbench.errors import InputError
from cbmbench.runs.settings import Settings
from cbmbench.storage import read_record, write_record

SOURCES_FILE = "sources.json"


class DataSource(BaseModel):
    config: DatasetConfig
    data_dir: Path | None


def configs_of(settings: Settings) -> list[DatasetConfig]:
    reading = settings.model_dump(include={"text_column", "label_column", "encoding"}, exclude_none=True)
    files = [name for name in settings.datasets if is_data_file(name)]
    if reading and not files:
        flag = next(iter(reading)).replace("_", "-")
        raise InputError(f"--{flag} goes with a data file, as in -d tickets.csv. A YAML config has a key for it.")
    if settings.test_file and len(files) != 1:
        raise InputError("--test-file goes with exactly one data file, as in -d train.csv --test-file test.csv.")
    configs: dict[str, DatasetConfig] = {}
    for name in settings.datasets:
        config = find_config(name)
        if name in files:
            test = {"test": settings.test_file} if settings.test_file else {}
            config = config.model_copy(update=reading | {"files": config.files | test})
        if configs.setdefault(config.name, config) != config:
            raise InputError(f"Two data sets are called '{config.name}'. Rename one file, or set name in its config.")
    return list(configs.values())


def note_sources(run: Path, configs: Iterable[tuple[str, DatasetConfig]], data_dir: Path | None) -> None:
    """`configs` come with their data's fingerprints. Paths are kept relative, so that both can move together."""

    def relative(path: Path) -> Path:
        same_drive = path.resolve().drive == run.resolve().drive
        return Path(os.path.relpath(path.resolve(), run.resolve())) if same_drive else path.resolve()

    sources = _read(run)
    for fingerprint, config in configs:
        moved = config.model_copy(update={"files": {split: relative(file) for split, file in config.files.items()}})
        sources[fingerprint] = DataSource(config=moved, data_dir=data_dir and relative(data_dir))
    write_record(run / SOURCES_FILE, "sources", {key: own.model_dump(mode="json") for key, own in sources.items()})


def noted_source(run: Path, fingerprint: str) -> DataSource | None:
    if (source := _read(run).get(fingerprint)) is None:
        return None
    files = {split: (run / file).resolve() for split, file in source.config.files.items()}
    config = source.config.model_copy(update={"files": files})
    return DataSource(config=config, data_dir=source.data_dir and (run / source.data_dir).resolve())


def _read(run: Path) -> dict[str, DataSource]:
    path = run / SOURCES_FILE
    try:
        stored = read_record(path, "sources") if path.is_file() else {}
        return {key: DataSource.model_validate(own) for key, own in stored.items()}
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it; the next run into that folder writes it again.") from None
