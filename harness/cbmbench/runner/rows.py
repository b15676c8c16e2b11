"""Hashes of a cell's rows, by which the same rows are found in another copy of the data."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from cbmbench.data.dataset import Dataset, Row, canonical_text
from cbmbench.data.sampling import Sample, sample_of
from cbmbench.errors import InputError, abridged
from cbmbench.files import digest, write_record
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import CELLS_FOLDER, ROWS_FILE
from cbmbench.workspace.settings import Settings


def write_row_hashes(sample: Sample, folder: Path) -> None:
    task = sample.task
    parts: dict[str, Iterable[tuple[str, str]]] = {
        "train": zip(task.texts, task.labels, strict=True),
        "dev": zip(task.dev_texts, task.dev_labels, strict=True),
        "scored": ((row.text, row.label) for row in sample.evaluation),
    }
    record = {part: " ".join(row_hash(*row) for row in parts[part]) for part in parts}
    texts = text_ids(sample)
    copies = {"scored_texts": " ".join(texts)} if len(set(texts)) < len(texts) else {}
    write_record(folder / ROWS_FILE, "rows", record | copies)


def write_final_rows(scored: Sample, rows: Sequence[Row], folder: Path) -> None:
    """For a model that is made to be shared. A row's own hash would confirm a guess of its text, so all have one."""
    numbers: dict[str, int] = {}
    families = " ".join(str(numbers.setdefault(name, len(numbers))) for name in text_ids(scored))
    write_record(folder / ROWS_FILE, "rows", {"scored": families, "together": f"{len(rows)} {joint_hash(rows)}"})


def joint_hash(rows: Sequence[Row]) -> str:
    return digest([" ".join(row.text.split()) for row in sorted(rows)])


def text_ids(sample: Sample) -> list[str]:
    """One for each scored row, equal for copies of a text and within a family."""
    families = [annotation.family for annotation in sample.scored_annotations] or [""] * len(sample.evaluation)
    return [
        row_hash(family, "family") if family else row_hash(canonical_text(row.text), "")
        for row, family in zip(sample.evaluation, families, strict=True)
    ]


def sample_as_in(run: Path, dataset: Dataset, settings: Settings, seed: int) -> Sample:
    name, asked = dataset.config.name, (dataset.config.name, settings.shots, seed, settings.eval_split)
    alike = [
        cell
        for cell in _cells_of(unpacked(run), name)
        if (cell.result.dataset, cell.result.shots, cell.result.seed, cell.result.eval_split) == asked
        and cell.rows_file.is_file()
    ]
    if not alike:
        raise InputError(
            f"--rows-from: {run} has no rows of {name} at {settings.shots} shots and seed {seed}, "
            f"scored on {settings.eval_split}. Give the --shots, --seeds and --eval-split that it ran with."
        )
    source = max(alike, key=lambda cell: (cell.result.n_test == settings.test_size, cell.result.n_test))
    stored = source.row_hashes()
    learnable = [*dataset.train, *dataset.validation]
    scorable = dataset.test if asked[3] == "test" else learnable
    if "test" not in dataset.config.files and dataset.config.test_fraction:  # that run may have split it otherwise
        learnable = scorable = sorted([*dataset.train, *dataset.test]) + list(dataset.validation)
    pools = {"train": learnable, "dev": learnable, "scored": scorable}
    found = {part: _find(stored.get(part, []), pool) for part, pool in pools.items()}
    missing = [f"{part} row {at}" for part in found for at, row in enumerate(found[part], start=1) if row is None]
    if missing:
        raise InputError(
            f"--rows-from: this copy of {name} lacks {len(missing):,} rows of {source.rows_file}: "
            f"{abridged(missing)}. Use a copy that has them, or leave --rows-from out."
        )
    train, dev, scored = ([row for row in rows if row] for rows in found.values())
    return sample_of(dataset, train, dev, scored, settings.eval_split, list(dataset.warnings))


def _cells_of(run: Path, dataset: str) -> list[StoredCell]:
    """A large run is slow to read whole, and most cells' folders name their data set."""
    return read_cells(
        run, [folder.name for folder in run.glob(f"{CELLS_FOLDER}/[!.]*-{glob.escape(dataset)}-*")] or None
    )


def _find(hashes: Sequence[str], pool: Sequence[Row]) -> list[Row | None]:
    """A text that occurs twice is taken from two rows."""
    by_hash: dict[str, list[Row]] = {}
    for row in reversed(pool):
        by_hash.setdefault(row_hash(row.text, row.label), []).append(row)
    return [by_hash[wanted].pop() if by_hash.get(wanted) else None for wanted in hashes]


def row_hash(text: str, label: str) -> str:
    return digest([" ".join(text.split()), label])[:12]
