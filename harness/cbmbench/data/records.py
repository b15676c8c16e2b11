"""Find the header among a file's rows, and each row's text and label under it."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from cbmbench.data.labels import BLANKS, folded
from cbmbench.errors import InputError, abridged

MAX_TEXT_CHARACTERS = 1_000_000
ROWS_SEARCHED_FOR_HEADER = 20

NumberedRow = tuple[int, Sequence[Any]]


class MissingColumnError(InputError):
    pass


class EncodingError(InputError):
    pass


class Numeral(float):
    """A number that remembers how it was written, so that the labels 1.1 and 1.10 stay apart."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class Unevaluated(str):
    """A spreadsheet's error, or a formula without a stored value. It is neither a text nor a label."""


class Record(NamedTuple):
    """`text` is clean, and empty if the row has none. `cells` are the row's values as they came."""

    number: int  # as a spreadsheet or an editor counts
    text: str
    label: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Source:
    """A file and the columns wanted from it. Without a header, columns are named by their number, from 1."""

    path: Path
    text_columns: Sequence[str]
    label_column: str | None = None
    encoding: str | None = None
    has_header: bool = True
    texts: tuple[str, ...] | None = None  # typed or piped in place of a file, whose `path` then only names them

    @property
    def is_to_predict(self) -> bool:
        """Such a file is streamed at any size, and a bad cell costs only its own row's prediction."""
        return self.label_column is None

    @property
    def columns(self) -> list[str]:
        return [*self.text_columns, *([] if self.label_column is None else [self.label_column])]

    @property
    def place(self) -> str:
        return f"{self.path}, {'line' if self.path.suffix.lower() in ('.jsonl', '.ndjson') else 'row'}"

    def is_header(self, values: Iterable[Any]) -> bool:
        return set(map(folded, self.columns)) <= {folded(cell_text(value)[:1000]) for value in values}

    def positions(self, names: Sequence[str], number: int) -> list[int | None]:
        """Where each of `columns` is among `names`."""
        found = [[at for at, name in enumerate(names) if folded(name) == folded(column)] for column in self.columns]
        for column, matches in zip(self.columns, found, strict=True):
            if len(matches) > 1:
                raise InputError(f"{self.place} {number} has the column '{column}' twice. Rename one of them.")
        return [matches[0] if matches else None for matches in found]

    def no_column(self, column: str, names: Iterable[str], number: int) -> InputError:
        flag = "--label-column" if column == self.label_column else "--text-column"
        mend = ", or give --no-header if it has no header" if self.has_header else ", by its number"
        return MissingColumnError(
            f"{self.place} {number} has no column '{column}'; it has "
            f"{abridged(name.strip()[:40] for name in names if name.strip()) or 'none'}. "
            f"Name the right one with {flag}{mend}."
        )

    def record(self, number: int, wanted: Sequence[Any], cells: dict[str, Any]) -> Record:
        """`wanted` are the row's values in `columns`."""
        *parts, label = (*wanted, None) if self.is_to_predict else wanted
        if not (type(label) is str and type(parts[0]) is str and len(parts) == 1):
            is_object = isinstance(label, dict) and "choices" not in label
            if is_object or any(isinstance(part, list | dict) for part in parts):
                return self._bad_cell(number, "has a list or an object as its text or label. Give one value.", cells)
            if isinstance(label, date | time | timedelta) and self.path.suffix.lower() == ".xlsx":
                cause = f"has the date {label} as its label, which Excel may have made of a label such as 1-2."
                return self._bad_cell(number, f"{cause} Format the column as text, and type it again.", cells)
            *parts, label = ["" if isinstance(value, Unevaluated) else cell_text(value) for value in (*parts, label)]
        text = "\n".join([part for part in (str(part).strip() for part in parts) if part not in BLANKS])
        if len(text) > MAX_TEXT_CHARACTERS:
            return self._bad_cell(number, f"has a text over {MAX_TEXT_CHARACTERS:,} characters. Shorten it.", cells)
        return Record(number, clean_text(text), str(label), cells)

    def _bad_cell(self, number: int, complaint: str, cells: dict[str, Any]) -> Record:
        if not self.is_to_predict:
            raise InputError(f"{self.place} {number} {complaint}")
        return Record(number, "", "", cells)


def clean_text(text: str) -> str:
    text = text.strip().replace("\r\n", "\n")
    # A lone surrogate, left by a cut emoji, is valid JSON but stops tokenizers.
    return text if text.isascii() else unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Numeral):
        return value.text
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json_text(value)
    return "" if value is None else str(value)


def json_text(value: Any) -> str:
    """With numbers as they were written, which a float would round."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json_text(str(key))}: {json_text(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(json_text, value))}]"
    return value.text if isinstance(value, Numeral) else json.dumps(value, ensure_ascii=False, default=cell_text)


def is_empty(values: Iterable[Any]) -> bool:
    return not any(cell_text(value).strip() for value in values)


def find_header(rows: Iterator[NumberedRow], source: Source) -> NumberedRow:
    """Consumes the rows up to the header, passing over any title above it."""
    searched: list[NumberedRow] = []
    for number, values in rows:
        if not is_empty(values):
            if source.is_header(values):
                return number, values
            searched.append((number, values))
        if len(searched) == ROWS_SEARCHED_FOR_HEADER:
            break
    if not searched:
        raise InputError(f"{source.path} is empty. Check the path.")
    number, values = max(searched, key=lambda row: sum(not is_empty([value]) for value in row[1]))
    names = list(map(cell_text, values))
    raise source.no_column(source.columns[source.positions(names, number).index(None)], names, number)


def records_of(rows: Iterator[NumberedRow], source: Source, is_delimited: bool = False) -> Iterator[Record]:
    """In a delimited file, a row of another length has a separator in a text, which would cut that text."""
    if source.has_header:
        number, values = find_header(rows, source)
        header = list(map(cell_text, values))
    else:
        head = _up_to_first_filled(rows, source)
        (number, values), rows = head[-1], chain(head, rows)
        # A sheet's first row may end in empty cells, which are not stored.
        width = max([len(values), *(int(n) for n in source.columns if n.isdecimal() and not is_delimited)])
        header = [str(at + 1) for at in range(min(width, 2**14))]
    found = source.positions(header, number)
    if None in found:
        raise source.no_column(source.columns[found.index(None)], header, number)
    positions, width = [at for at in found if at is not None], len(header)
    names = _column_names(header, width, source)
    first_name = folded(header[positions[0]])

    for number, values in rows:
        if is_delimited and len(values) == 1 and values[0] == "```":  # the end of a table copied from a chat
            continue
        if len(values) != width:
            is_short = not source.has_header and len(values) < width and not is_empty(values)
            if is_delimited and (is_short or not is_empty(values[width:])):
                raise InputError(
                    f"{source.place} {number} has {len(values)} fields, but the first row has {width}. "
                    "Put double quotes around a text that holds the separator."
                )
            if len(values) > len(names) and not is_delimited:
                names = _column_names(header, len(values), source)
            values = [*values, *[None] * (width - len(values))]
        wanted, cells = [values[at] for at in positions], dict(zip(names, values, strict=False))
        # Files that were joined repeat their header.
        might_repeat = source.has_header and type(wanted[0]) is str and len(wanted[0]) <= len(first_name) + 4
        if might_repeat and width > 1 and [folded(cell_text(v)) for v in values[:width]] == list(map(folded, header)):
            yield Record(number, "", "", cells if source.is_to_predict else {})
        else:
            yield source.record(number, wanted, cells)


def distinct_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _column_names(header: Sequence[str], width: int, source: Source) -> list[str]:
    given = [*(header if source.has_header else ()), *[""] * width][:width]
    return distinct_names(name.strip() or f"column {at}" for at, name in enumerate(given, start=1))


def _up_to_first_filled(rows: Iterator[NumberedRow], source: Source) -> list[NumberedRow]:
    head = []
    for row in rows:
        head.append(row)
        if not is_empty(row[1]):
            return head
    raise InputError(f"{source.path} is empty. Check the path.")
