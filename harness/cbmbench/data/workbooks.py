"""Write xlsx workbooks, row by row, in which every text stays text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from cbmbench.data.records import Numeral, cell_text

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 2**20, 2**14, 2**15 - 1
EXACT_DIGITS = 15
NARROWEST, WRAPPED_FROM = 10, 40
# What XML cannot hold, and the underscore of a text that looks like the escape for that.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Sheet:
    """`widths` are of the first columns, in characters. `choices` has the range to pick from, by a column's name."""

    title: str
    header: Sequence[str]
    rows: Iterable[Iterable[object]]
    widths: Sequence[int] = ()
    choices: Mapping[str, str] = field(default_factory=dict)
    is_hidden: bool = False


def write_workbook(stream: IO[bytes], sheets: Iterable[Sheet], may_pass_2_gb: bool = False) -> None:
    """The rows go straight into the archive. Left to itself, openpyxl keeps them in a named temporary file."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet._writer import WorksheetWriter
    from openpyxl.worksheet.datavalidation import DataValidation
    from openpyxl.writer.excel import ExcelWriter

    class OtherParts(ExcelWriter):
        def _write_worksheets(self) -> None:
            for page in book.worksheets:
                self.manifest.append(page)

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

    with ZipFile(stream, "w", ZIP_DEFLATED) as archive:
        for number, sheet in enumerate(sheets, start=1):
            page: Any = book.create_sheet(sheet.title)
            page.freeze_panes, page._id = "A2", number
            page.sheet_state = "hidden" if sheet.is_hidden else "visible"
            for name, listed in sheet.choices.items():
                letter = get_column_letter(sheet.header.index(name) + 1)
                cells = f"{letter}2:{letter}{MOST_ROWS}"
                # A warning, since a person may also name a new class.
                rule = DataValidation(
                    "list", listed, allow_blank=True, showErrorMessage=True, errorStyle="warning", sqref=cells
                )
                page.data_validations.append(rule)
            widths = [*sheet.widths, *(max(len(name) + 3, NARROWEST) for name in sheet.header[len(sheet.widths) :])]
            header = [cell_of(page, name) for name in sheet.header]
            for column, (cell, width) in enumerate(zip(header, widths, strict=True), start=1):
                cell.font, page.column_dimensions[get_column_letter(column)].width = Font(bold=True), min(width, 80)
            with archive.open(page.path[1:], "w", force_zip64=may_pass_2_gb) as part:
                page._writer = WorksheetWriter(page, part)
                page._writer.write_top()
                try:
                    page.append(header)
                    for row in sheet.rows:
                        page.append([cell_of(page, value, width) for value, width in zip(row, widths, strict=True)])
                    page.close()
                finally:  # else its generators would write again when they are collected
                    for generator in filter(None, (page._rows, page._writer.xf)):
                        with suppress(Exception):
                            generator.close()
        OtherParts(book, archive).write_data()


def is_too_long(text: str) -> bool:
    """For a cell. Excel counts in UTF-16, where an emoji takes two units."""
    return 7 * len(text) > MOST_CHARACTERS and len(escaped(text).encode("utf-16-le")) > 2 * MOST_CHARACTERS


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
