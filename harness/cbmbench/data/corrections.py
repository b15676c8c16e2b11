"""Join the files of a fit, with the corrections that people have typed into the workbooks of `predict`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from cbmbench.data.dataset import DatasetConfig, canonical_text
from cbmbench.data.labels import folded
from cbmbench.data.readers import read_records
from cbmbench.data.records import Record, Source, is_empty
from cbmbench.errors import InputError

PREDICTED, CORRECTED = "predicted", "corrected"
MOST_ROWS_A_FILE = 10**10


class RowNumber(int):
    """Of a row in a further file. It differs from those of other files, and reads as "5 of labelled.xlsx"."""

    text: str

    def __new__(cls, number: int, file: Path, file_number: int) -> Self:
        made = super().__new__(cls, file_number * MOST_ROWS_A_FILE + number)
        made.text = f"{number} of {file}"
        return made

    def __str__(self) -> str:
        return self.text


def training_records(config: DatasetConfig, corrected: set[str], warn: Callable[[str], None]) -> Iterator[Record]:
    """The rows of all files. A correction replaces the labels of its text, and joins `corrected` as a canonical text.

    A further file's row is left out if an earlier file has its text with that label, or with any if it has none.
    """
    first = config.source(config.files["train"])
    later = [
        row._replace(number=RowNumber(row.number, file, at))
        for at, file in enumerate(config.more_files, start=1)
        for row in _further_records(config.source(file), warn)
    ]
    corrections = {canonical_text(row.text): label for row in later if (label := _correction(first, row))}
    corrected.update(corrections)
    seen: set[tuple[str, str]] = set()
    for row in read_records(first, warn):
        if label := _correction(first, row):
            corrected.add(canonical_text(row.text))
            row = row._replace(label=label)
        if later:
            row = row._replace(label=corrections.get(text := canonical_text(row.text), row.label))
            seen |= {(text, ""), (text, folded(row.label))}
        yield row
    for row in later:
        row = row._replace(label=corrections.get(text := canonical_text(row.text), row.label))
        if (text, folded(row.label)) not in seen and (text in corrections or text not in corrected):
            seen |= {(text, ""), (text, folded(row.label))}
            yield row


def _further_records(source: Source, warn: Callable[[str], None]) -> list[Record]:
    """Such a file needs no label column."""
    rows = [row for row in read_records(replace(source, label_column=None), warn) if row.text]
    if not rows:
        raise InputError(f"{source.path} has no text in its column '{source.columns[0]}'. Leave that file out.")
    column = str(source.label_column) if source.has_header else f"column {source.label_column}"
    if not {folded(name) for row in rows for name in row.cells} & {folded(column), CORRECTED}:
        warn(f"{source.path} has no column '{source.label_column}', so all its texts count as unlabelled.")
    return [source.record(row.number, [row.text, _cell(row, column)], row.cells) for row in rows]


def _correction(source: Source, row: Record) -> str:
    """Only beside a prediction, since a file of another origin can mean anything by that column."""
    if not row.text or PREDICTED not in _names(tuple(row.cells)) or is_empty([value := _cell(row, CORRECTED)]):
        return ""
    return source.record(row.number, [row.text, value], row.cells).label


def _cell(row: Record, column: str) -> Any:
    return row.cells.get(_names(tuple(row.cells)).get(folded(column), ""))


@lru_cache(maxsize=8)
def _names(columns: tuple[str, ...]) -> dict[str, str]:
    return {folded(name): name for name in columns}
