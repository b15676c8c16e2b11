"""What every file reader yields, and the rules for headers that they share."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cbmbench.errors import InputError, abridged

MAX_TEXT_CHARACTERS = 1_000_000
ROWS_SEARCHED_FOR_HEADER = 20

Cells = tuple[int, Sequence[str]]


class Record(NamedTuple):
    number: int  # as a spreadsheet or an editor counts
    wanted: list[str]
    cells: dict[str, str]


@dataclass(frozen=True)
class Source:
    """`columns` are the text column and, if labels are wanted, the label column."""

    path: Path
    columns: Sequence[str]
    encoding: str | None = None

    @property
    def place(self) -> str:
        return f"{self.path}, {'line' if self.path.suffix.lower() in ('.jsonl', '.ndjson') else 'row'}"

    def is_header(self, names: Iterable[str]) -> bool:
        return set(map(folded, self.columns)) <= set(map(folded, names))

    def positions(self, names: Sequence[str], number: int) -> list[int]:
        found = [[at for at, name in enumerate(names) if folded(name) == folded(own)] for own in self.columns]
        for column, flag, matches in zip(self.columns, ("--text-column", "--label-column"), found, strict=False):
            if not matches:
                raise InputError(
                    f"{self.place} {number} has no column '{column}'; it has "
                    f"{abridged(name.strip()[:40] for name in names if name.strip()) or 'none'}. "
                    f"Name the right one with {flag}, or add a header."
                )
            if len(matches) > 1:
                raise InputError(f"{self.place} {number} has the column '{column}' twice. Rename one of them.")
        return [matches[0] for matches in found]


def folded(name: str) -> str:
    """Headers and labels that are equal in this form are the same."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def filled(rows: Iterable[Cells]) -> Iterator[Cells]:
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def under_header(rows: Iterable[Cells], source: Source, ragged_is_error: bool = False) -> Iterator[Record]:
    rows = filled(rows)
    number, header = next(rows, (0, []))
    if not header:
        raise InputError(f"{source.path} is empty. Check the path.")
    if not source.is_header(header):
        for later, cells in islice(rows, ROWS_SEARCHED_FOR_HEADER):
            if source.is_header(cells):
                raise InputError(f"{source.place} {later} is the header. Delete the title rows above it.")
    positions = source.positions(header, number)
    names = distinct_names(name.strip() or f"column {at}" for at, name in enumerate(header, start=1))
    for number, cells in rows:
        if ragged_is_error and any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{source.place} {number} has {len(cells)} fields, but the header has {len(names)}. "
                "Put double quotes around a text that holds the separator."
            )
        padded = [*cells, *[""] * (len(names) - len(cells))]
        wanted = [padded[at] for at in positions]
        if list(map(folded, wanted)) == list(map(folded, source.columns)):
            raise InputError(f"{source.place} {number} repeats the header. Delete that row.")
        yield Record(number, wanted, dict(zip(names, padded, strict=False)))


def distinct_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
