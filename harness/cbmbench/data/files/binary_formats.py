"""Parquet and xlsx."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from cbmbench.data.files.records import ROWS_SEARCHED_FOR_HEADER, Cells, Record, Source, filled, folded, under_header
from cbmbench.errors import InputError, abridged


def read_parquet(source: Source) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(source.path) as file:
            names = file.schema_arrow.names
            positions = source.positions(names, 1)
            if any(pyarrow.types.is_nested(file.schema_arrow.types[at]) for at in positions):
                raise InputError(f"{source.path} has lists or objects as its texts or labels. Give one value a row.")
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, cells in filled((at, [_as_text(row[n]) for n in names]) for at, row in enumerate(rows, 1)):
                yield Record(number, [cells[at] for at in positions], dict(zip(names, cells, strict=True)))
    except pyarrow.ArrowException:
        raise InputError(f"{source.path} is not a whole Parquet file. Write it again.") from None


def read_workbook(source: Source) -> Iterator[Record]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            book = load_workbook(source.path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise _no_workbook(source) from None
    with closing(book):
        sheets = [sheet for sheet in book.worksheets if _has_header(sheet, source)]
        if len(sheets) > 1:
            raise InputError(
                f"{source.path} has such columns on the sheets {abridged(sheet.title for sheet in sheets)}. "
                "Save the one you mean as a file of its own."
            )
        yield from under_header(_rows((sheets or book.worksheets)[0], source), source)


def unpacked_bytes(source: Source) -> int:
    """What a file holds once it is no longer compressed."""
    if source.path.suffix.lower() != ".xlsx":
        return source.path.stat().st_size
    try:
        with zipfile.ZipFile(source.path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise _no_workbook(source) from None


def _no_workbook(source: Source) -> InputError:
    return InputError(f"{source.path} is no xlsx workbook, or has a password. Save it again as .xlsx or CSV.")


def _has_header(sheet: Any, source: Source) -> bool:
    return any(source.is_header(cells) for _, cells in islice(filled(_rows(sheet, source)), ROWS_SEARCHED_FOR_HEADER))


def _rows(sheet: Any, source: Source) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some writers state too few rows
    wanted: list[int] = []
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [_as_shown(cell) for cell in row]
        # NA is a label, but #N/A is a formula that failed, and a date is what Excel made of a label such as 1-2.
        for at in wanted:
            if at < len(row) and row[at].data_type in ("e", "d"):
                raise InputError(
                    f"{source.place} {number} holds {cells[at]}, an error or a date, where a text or a label "
                    "belongs. Format the column as text, and type it again."
                )
        if not wanted and source.is_header(cells):
            wanted = [at for at, name in enumerate(cells) if folded(name) in map(folded, source.columns)]
        yield number, cells


def _as_shown(cell: Any) -> str:
    """A number formatted as 00 or 0.00 reads 01 or 1.10, as it does on screen."""
    from openpyxl.utils.escape import unescape

    if type(cell.value) in (int, float) and re.fullmatch(r"0+(\.0+)?", cell.number_format):
        return f"{cell.value:0{len(cell.number_format)}.{len(cell.number_format.partition('.')[2])}f}"
    return unescape(_as_text(cell.value))


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
