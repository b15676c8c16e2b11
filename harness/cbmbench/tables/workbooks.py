"""Write xlsx workbooks, row by row, in which every text stays text."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from cbmbench.data.records import Numeral, cell_text
from cbmbench.files import draft_folder

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 2**20, 2**14, 2**15 - 1
EXACT_DIGITS = 15
NARROWEST, WRAPPED_FROM = 10, 40
# What XML cannot hold, and the underscore of a text that looks like the escape for that.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Sheet:
    """`widths` are of the first columns, in characters."""

    title: str
    header: Sequence[str]
    rows: Iterable[Iterable[object]]
    widths: Sequence[int] = ()


def write_workbook(path: Path, sheets: Iterable[Sheet]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book, wrapped = Workbook(write_only=True), Alignment(wrap_text=True, vertical="top")

    def cell_of(page: Any, value: object, width: int = 0) -> Any:
        value = _storable(value)
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(page, escaped(value))
        cell.data_type = "s"  # or a leading = would make it a formula, and #N/A an error
        if width >= WRAPPED_FROM:
            cell.alignment = wrapped
        return cell

    with draft_folder(path.parent) as draft:
        try:
            for sheet in sheets:
                page = book.create_sheet(sheet.title)
                page.freeze_panes = "A2"
                widths = [*sheet.widths, *(max(len(name) + 3, NARROWEST) for name in sheet.header[len(sheet.widths) :])]
                header = [cell_of(page, name) for name in sheet.header]
                for number, (cell, width) in enumerate(zip(header, widths, strict=True), start=1):
                    cell.font, page.column_dimensions[get_column_letter(number)].width = Font(bold=True), min(width, 80)
                page.append(header)
                for row in sheet.rows:
                    page.append([cell_of(page, value, width) for value, width in zip(row, widths, strict=True)])
        finally:
            book.save(draft / path.name)  # which alone removes openpyxl's temporary files
        (draft / path.name).replace(path)


def escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _storable(value: object) -> object:
    """A value that a spreadsheet would round or lose is stored as text."""
    if value is None or isinstance(value, bool | timedelta):
        return value
    if isinstance(value, Numeral):
        return float(value) if value.text == cell_text(float(value)) else value.text
    if isinstance(value, int) and abs(value) < 10**EXACT_DIGITS:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, date | time) and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900:
        return value
    return cell_text(value) or None
