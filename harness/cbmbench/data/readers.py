"""Read CSV, TSV, JSON, Parquet and xlsx files row by row.

pandas reads the delimited files. Its other readers load a whole file and change its values (a blank makes every
integer a float, and cell formats and formulas are lost), so those formats use the libraries under pandas.
"""

import csv
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, time
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from cbmbench.data.exports import flattened, rows_within, without_survey_headers
from cbmbench.data.records import (
    ROWS_SEARCHED_FOR_HEADER,
    EncodingError,
    NumberedRow,
    Numeral,
    Record,
    Source,
    Unevaluated,
    is_empty,
    records_of,
)
from cbmbench.errors import InputError, abridged

MAX_FILE_BYTES = 2 * 10**9
# Bounds what an unclosed quote can gather.
MAX_FIELD_CHARACTERS = 2**26
SEPARATORS = ",;\t|"
# A streamed file is read in small chunks, since each row may hold a megabyte.
ROWS_A_CHUNK, ROWS_A_STREAMED_CHUNK = 8192, 32
SPARE_COLUMNS = 8

Warn = Callable[[str], None]


class _Layout(NamedTuple):
    """Of a delimited file. `needed` counts the columns up to the last wanted one; `widest` is of the first rows."""

    separator: str
    columns: int
    widest: int
    needed: int
    title_rows: int = 0
    title_lines: int = 0
    quoting: Any = csv.QUOTE_MINIMAL


def read_records(source: Source, warn: Warn = lambda message: None) -> Iterator[Record]:
    """Every row under the header, blank ones too."""
    if source.texts is not None:
        column = source.text_columns[0]
        return (source.record(number, [text], {column: text}) for number, text in enumerate(source.texts, start=1))
    if not source.path.is_file():
        raise InputError(f"{source.path} is no file. Check the path.")
    suffix = source.path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"):
        raise InputError(
            f"{source.path} is of a kind that cannot be read. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx."
        )
    if not source.is_to_predict:
        _check_size(source)
    if suffix == ".xlsx":
        return without_survey_headers(_read_workbook(source, warn), source, warn)
    if suffix in (".csv", ".tsv", ".txt"):
        return without_survey_headers(_read_delimited(source), source, warn)
    if not source.has_header:
        raise InputError(f"{source.path} names its columns. Leave out --no-header.")
    return _read_parquet(source) if suffix == ".parquet" else _read_json(source)


def _check_size(source: Source) -> None:
    size = source.path.stat().st_size
    if source.path.suffix.lower() == ".xlsx":
        with _as_workbook(source), zipfile.ZipFile(source.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_FILE_BYTES:
        raise InputError(f"{source.path} holds over {MAX_FILE_BYTES / 1e9:g} GB. Give a sample of its rows.")


@contextmanager
def _opened(source: Source) -> Iterator[TextIO]:
    try:
        "".encode(source.encoding or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding '{source.encoding}'. Try utf-8, cp1252 or utf-16.") from None
    try:
        with source.path.open(encoding=source.encoding or "utf-8") as stream:
            start = stream.read(2)
            if "\0" in start:  # UTF-16 without a byte-order mark is valid UTF-8
                raise UnicodeError
            stream.seek(0)
            stream.read(start.startswith("\ufeff"))
            yield stream
    except UnicodeError:
        raise EncodingError(
            f"{source.path} is not {source.encoding or 'UTF-8'} text.",
            "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16.",
        ) from None


def _read_delimited(source: Source) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    layout = _layout(source)
    if layout.separator == "\t" and _quotes_are_literal(source, layout):
        layout = layout._replace(quoting=csv.QUOTE_NONE)
    return records_of(_delimited_rows(source, layout), source, is_delimited=True)


def _layout(source: Source) -> _Layout:
    """That of a header with the wanted columns, or else the likeliest."""
    with _opened(source) as stream:
        lines = list(islice(stream, 2 * ROWS_SEARCHED_FOR_HEADER))
    usual = "\t" if source.path.suffix.lower() == ".tsv" else ","
    widths: dict[str, list[int]] = {}
    headers = []
    for mark in dict.fromkeys(usual + SEPARATORS):
        reader = csv.reader(lines, delimiter=mark)
        rows = [(fields, reader.line_num) for fields in reader]
        widths[mark] = sorted(len(fields) for fields, _ in rows if fields) or [0]
        for at, (names, _) in enumerate(rows if source.has_header else ()):
            if source.is_header(names):
                needed = 1 + max(filter(None, source.positions(names, at + 1)), default=0)
                headers.append(_Layout(mark, len(names), widths[mark][-1], needed, at, rows[at - 1][1] if at else 0))
                break
    if headers:
        return min(headers, key=lambda layout: layout.title_lines)
    # A separator is in every row, a title aside; a text's own commas are not.
    regular = [mark for mark, found in widths.items() if found[len(found) // 4 * source.has_header] == found[-1] > 1]
    mark = (regular or [usual])[0]
    return _Layout(mark, columns=widths[mark][-1], widest=widths[mark][-1], needed=widths[mark][-1])


@contextmanager
def _opened_at_header(source: Source, layout: _Layout) -> Iterator[TextIO]:
    with _opened(source) as stream:
        for _ in range(layout.title_lines):
            stream.readline()
        yield stream


def _quotes_are_literal(source: Source, layout: _Layout) -> bool:
    """Spreadsheets quote a TSV's fields and most programs do not, so a text may simply start with a quote."""
    quotes_a_line_break = False
    with _opened_at_header(source, layout) as stream:
        try:
            for fields in csv.reader(stream, delimiter="\t", strict=True):
                for at, field in enumerate(fields):
                    line, line_break, _ = field.partition("\n")
                    reach = at + 1 + line.count("\t")
                    opens_on_a_whole_row = reach == layout.columns or ("\t" in line and reach >= layout.needed)
                    if "\t" in field and (opens_on_a_whole_row if line_break else len(fields) < layout.columns):
                        return True
                    quotes_a_line_break |= bool(line_break)
        except csv.Error:
            return not quotes_a_line_break
    return False


def _delimited_rows(source: Source, layout: _Layout) -> Iterator[NumberedRow]:
    import pandas as pd

    empty_lines: list[NumberedRow] = []  # those that end the file are no rows
    try:
        with _opened_at_header(source, layout) as stream:
            chunks = pd.read_csv(
                stream,
                sep=layout.separator,
                quoting=layout.quoting,
                header=None,
                names=range(layout.widest + SPARE_COLUMNS),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                engine="python",  # the C engine reads past a stray quote, and so merges rows
                chunksize=ROWS_A_STREAMED_CHUNK if source.is_to_predict else ROWS_A_CHUNK,
            )
            for number, padded in enumerate(
                chain.from_iterable(chunk.to_numpy().tolist() for chunk in chunks), 1 + layout.title_rows
            ):
                if padded[0] is None:
                    empty_lines.append((number, []))
                    continue
                yield from empty_lines
                empty_lines.clear()
                yield number, padded if padded[-1] is not None else padded[: padded.index(None)]
    except (csv.Error, pd.errors.ParserError):
        raise _malformed_row(source, layout) from None


def _malformed_row(source: Source, layout: _Layout) -> InputError:
    """pandas does not say which row it failed in."""
    number = layout.title_rows
    with _opened_at_header(source, layout) as stream, suppress(csv.Error):
        rows = csv.reader(stream, delimiter=layout.separator, quoting=layout.quoting, strict=True)
        for number, fields in enumerate(rows, start=1 + layout.title_rows):
            if len(fields) > layout.widest + SPARE_COLUMNS:
                return InputError(
                    f"{source.place} {number} has {len(fields)} fields, more than the header. "
                    "Put double quotes around a text that holds the separator."
                )
    return InputError(
        f"{source.place} {number + 1} has a double quote that is not closed at the end of its field. "
        'Inside a quoted text, write a double quote twice: "say ""hi""".'
    )


def _read_json(source: Source) -> Iterator[Record]:
    """A row may lack a column, as long as some row has it."""
    positions: dict[tuple[str, ...], list[int | None]] = {}
    first = None
    for number, row in _json_values(source):
        if not isinstance(row, dict):
            raise InputError(f'{source.place} {number} is not valid JSON of the form {{"text": ...}}. Mend it.')
        values = flattened(row)
        first = first or number
        if (keys := tuple(values)) not in positions:
            positions[keys] = source.positions(keys, number)
        wanted = [None if at is None else values[keys[at]] for at in positions[keys]]
        yield source.record(number, [json.dumps(value) if type(value) is bool else value for value in wanted], row)
    if first is None:
        raise InputError(f"{source.path} is empty. Check the path.")
    for column, found in zip(source.columns, zip(*positions.values(), strict=True), strict=True):
        if set(found) == {None}:
            raise source.no_column(column, dict.fromkeys(chain.from_iterable(positions)), first)


def _json_values(source: Source) -> Iterator[tuple[int, Any]]:
    """The rows of JSON Lines, or of one document. A line that cannot be parsed comes as None."""
    decode = json.JSONDecoder(parse_float=Numeral).decode

    def parsed(line: str) -> Any:
        with suppress(ValueError, RecursionError):
            return decode(line.removeprefix("\ufeff"))
        return None

    with _opened(source) as stream:
        lines = ((number, line) for number, line in enumerate(stream, start=1) if line.strip())
        head = list(islice(lines, 2))
        if not head or (len(head) == 2 and isinstance(parsed(head[0][1]), dict)):
            yield from ((number, parsed(line)) for number, line in chain(head, lines))
            return
    _check_size(source)
    with _opened(source) as stream:
        document = stream.read()
    try:
        content = decode(document)
    except (ValueError, RecursionError) as error:
        where = getattr(error, "lineno", 1) if source.path.suffix.lower() == ".json" else head[0][0]
        raise InputError(f"{source.path}, line {where}, is not valid JSON. Mend it.") from None
    yield from enumerate(rows_within(content, source), start=1)


def _read_parquet(source: Source) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    def rows(file: Any) -> Iterator[Any]:
        for batch in file.iter_batches(ROWS_A_STREAMED_CHUNK if source.is_to_predict else ROWS_A_CHUNK):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [None if value != value else value for value in row]  # pandas stores a blank number as NaN

    try:
        with ParquetFile(source.path) as file:
            names = file.schema_arrow.names
            if None in (found := source.positions(names, 1)):
                raise source.no_column(source.columns[found.index(None)], names, 1)
            yield from records_of(enumerate(chain([names], rows(file))), source)
    except MemoryError:  # Arrow's own is also an ArrowException
        raise
    except pyarrow.ArrowException:
        raise InputError(f"{source.path} is not a whole Parquet file. Write it again.") from None


@contextmanager
def _as_workbook(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, EOFError):
        raise InputError(
            f"{source.path} is no xlsx workbook, or has a password. Save it again as .xlsx or CSV."
        ) from None


def sheet_names(path: Path) -> list[str]:
    from openpyxl import load_workbook

    with (
        _as_workbook(Source(path, ())),
        warnings.catch_warnings(action="ignore"),
        closing(load_workbook(path, read_only=True)) as book,
    ):
        return book.sheetnames


def _read_workbook(source: Source, warn: Warn) -> Iterator[Record]:
    from openpyxl import load_workbook

    with _as_workbook(source), ExitStack() as stack:

        @cache
        def book(values: bool) -> Any:
            """openpyxl shows either the stored values or the formulas."""
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
                return stack.enter_context(closing(load_workbook(source.path, read_only=True, data_only=values)))

        def has_columns(title: str) -> bool:
            filled = (values for _, values in _sheet_rows(book, title, []) if not is_empty(values))
            return any(not source.has_header or source.is_header(v) for v in islice(filled, ROWS_SEARCHED_FOR_HEADER))

        titles = [sheet.title for sheet in book(True).worksheets]
        if len(matching := list(filter(has_columns, titles))) > 1:
            raise InputError(
                f"{source.path} has such columns on the sheets {abridged(matching)}. "
                "Save the one you mean as a file of its own."
            )
        uncomputed: list[str] = []
        yield from records_of(_sheet_rows(book, (matching or titles)[0], uncomputed), source)
    if uncomputed:
        warn(
            f"{source.path}: {len(uncomputed):,} formulas have no stored value, and count as blank "
            f"({abridged(uncomputed)}). Open the workbook in a spreadsheet program and save it, which computes them."
        )


def _sheet_rows(book: Callable[[bool], Any], title: str, uncomputed: list[str]) -> Iterator[NumberedRow]:
    """Notes in `uncomputed` the places of formulas without a stored value."""

    def rows(values: bool) -> Iterator[tuple[int, Any]]:
        book(values)[title].reset_dimensions()  # some writers state too few rows
        yield from enumerate(book(values)[title].iter_rows(), start=1)

    formulas, empty_rows = rows(False), list[NumberedRow]()  # those that end the sheet are no rows
    for number, cells in rows(True):
        values = list(map(_cell_value, cells))
        if any(cell.value is None and cell.data_type == "n" and hasattr(cell, "row") for cell in cells):
            for at, cell in enumerate(next(row for later, row in formulas if later == number)):
                if cell.data_type == "f" and cells[at].value is None and cells[at].data_type == "n":
                    values[at] = Unevaluated(getattr(cell.value, "text", cell.value))
                    uncomputed.append(cell.coordinate)
        while values and values[-1] is None:
            values.pop()
        if values:
            yield from empty_rows
            empty_rows.clear()
            yield number, values
        else:
            empty_rows.append((number, values))


def _cell_value(cell: Any) -> Any:
    """A number formatted as 00 or 0.00 reads 01 or 1.10, as on screen, unless that would round it."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, str):
        return Unevaluated(value) if cell.data_type == "e" else unescape(value)
    if type(value) in (int, float) and re.fullmatch(r"0+(\.0+)?", style := cell.number_format):
        shown = f"{value:0{len(style)}.{len(style.partition('.')[2])}f}"
        if float(shown) == value and style != "0":
            return shown if style.startswith("00") else Numeral(shown)
    is_day = isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower()
    return value.date() if is_day else value
