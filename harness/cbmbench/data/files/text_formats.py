"""CSV, TSV and JSON Lines."""

import csv
import json
from collections.abc import Iterator
from itertools import islice

from cbmbench.data.files.records import (
    MAX_TEXT_CHARACTERS,
    ROWS_SEARCHED_FOR_HEADER,
    Cells,
    Record,
    Source,
    under_header,
)
from cbmbench.errors import InputError

SEPARATORS = ",;\t|"


def read_delimited(source: Source) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    return under_header(_rows(source, _separator(source)), source, ragged_is_error=True)


def read_objects(source: Source) -> Iterator[Record]:
    for number, line in enumerate(_lines(source), start=1):
        if not line.strip():
            continue
        try:
            # Numbers stay as typed, so that the labels 1.1 and 1.10 stay apart.
            content = json.loads(line, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise InputError(f'{source.place} {number} is not valid JSON of the form {{"text": ...}}. Mend it.')
        positions, values = source.positions(list(content), number), list(content.values())
        if any(isinstance(values[at], list | dict) for at in positions):
            raise InputError(f"{source.place} {number} has a list or an object as its text or label. Give one value.")
        cells = [value if isinstance(value, str) else "" if value is None else json.dumps(value) for value in values]
        yield Record(number, [cells[at] for at in positions], dict(zip(content, cells, strict=True)))


def _lines(source: Source) -> Iterator[str]:
    try:
        with source.path.open(encoding=source.encoding or "utf-8") as stream:
            for line in stream:
                if "\0" in line:  # UTF-16 without a byte-order mark is valid UTF-8
                    raise UnicodeError
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{source.path} is not {source.encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"Unknown encoding '{source.encoding}'. Try utf-8, cp1252 or utf-16.") from None


def _separator(source: Source) -> str:
    """The one that makes a header with the wanted columns; failing that, the one that makes the most columns."""
    lines = [line[:10_000] for line in islice(filter(str.strip, _lines(source)), ROWS_SEARCHED_FOR_HEADER)]
    usual = "\t" if source.path.suffix.lower() == ".tsv" else ","
    splits = [(mark, next(csv.reader([line], delimiter=mark))) for line in lines for mark in usual + SEPARATORS]
    widest = max(splits[: len(SEPARATORS) + 1], key=lambda split: len(split[1]), default=(usual, []))
    return next((mark for mark, names in splits if source.is_header(names)), widest[0])


def _rows(source: Source, separator: str) -> Iterator[Cells]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(_lines(source), delimiter=separator, strict=True), start=1):
            yield number, cells
    except csv.Error as error:
        cause = f"a text over {MAX_TEXT_CHARACTERS:,} characters or " if "limit" in str(error) else ""
        raise InputError(
            f"{source.place} {number + 1} has {cause}a double quote that is not closed at the end of its field. "
            'Inside a quoted text, write a double quote twice: "say ""hi""".'
        ) from None
