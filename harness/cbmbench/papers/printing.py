"""Print a table in its paper's layout, with the published figure beside each measured one."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cbmbench.papers.differences import differences
from cbmbench.papers.figures import kind_of
from cbmbench.papers.layout import Headings, Layout, Slot
from cbmbench.papers.measuring import Measured
from cbmbench.reporting.formats import NOT_APPLICABLE, Table, as_csv, as_json, markdown_text
from cbmbench.reporting.grouping import Group
from cbmbench.reporting.leaderboard import WORSE, WORSE_NOTE, leaderboard_tables
from cbmbench.reporting.plots import panels
from cbmbench.reporting.results_table import MARKS, concept_marks
from cbmbench.reporting.standings import Standing, standings

COUNTS = ("n_concepts", "calls", "judgements", "data")
RECORD_KEYS = (
    "table",
    "row",
    "column",
    "figure",
    "measured",
    "sd",
    "runs",
    "published",
    "difference",
    "text",
    "reason",
)


@dataclass(frozen=True)
class PaperTable:
    layout: Layout
    measured: Sequence[Measured]

    @property
    def title(self) -> str:
        return f"{self.layout.spec.id}: {self.layout.spec.title} ({self.layout.scale} scale)"

    def markdown(self) -> str:
        return "\n\n".join([f"## {markdown_text(self.title)}", *(table.markdown() for table in self._tables())])

    def latex(self) -> str:
        return "\n\n".join([f"% {self.title}", *(table.latex() for table in self._tables())])

    def records(self) -> list[dict[str, Any]]:
        """Figures are in the table's own unit, as are the published ones."""
        records = []
        for own in self.measured:
            slot, factor = own.slot, self._factor(own.slot)
            mean, spread = (None if value is None else value * factor for value in (own.mean, own.spread))
            place = self.layout.spec.id, heading_name(slot.row, slot), heading_name(slot.column, slot), slot.wish.figure
            compared = slot.published and slot.published.lstrip("~"), self._difference(own)
            values = *place, mean, spread, len(own.cells), *compared, own.text, own.reason
            records.append(dict(zip(RECORD_KEYS, values, strict=True)))
        return records

    def plot(self) -> str:
        """A line a row, as SVG."""
        target = io.StringIO()
        with panels(1, target) as (axes,):
            for line in self._lines():
                if points := [own for own in line if own.values]:
                    places = [heading_name(own.slot.column, own.slot) for own in points]
                    label = heading_name(line[0].slot.row, line[0].slot)
                    axes.errorbar(places, [p.mean for p in points], [p.spread or 0 for p in points], label=label)
            axes.set(title=self.title, ylabel="Accuracy")
        return target.getvalue()

    def _tables(self) -> list[Table]:
        lines = self._lines()
        depth = len(lines[0][0].slot.row)
        header = [""] * depth + [heading_name(own.slot.column, own.slot) for own in lines[0]]
        rows = [
            [heading_name((heading,), line[0].slot, line) for heading in line[0].slot.row] + list(map(self._text, line))
            for line in lines
        ]
        return [Table(header, rows, depth, self._notes(rows)), *leaderboard_tables(list(self._standings.values()))]

    def _lines(self) -> list[list[Measured]]:
        lines: dict[tuple[int, ...], list[Measured]] = {}
        for own in self.measured:
            lines.setdefault(tuple(map(id, own.slot.row)), []).append(own)
        return list(lines.values())

    @cached_property
    def _standings(self) -> dict[str, Standing]:
        """By the id of a slot's first cell."""
        rivals: dict[tuple[int, ...], list[Measured]] = {}
        for own in self.measured:
            if own.slot.wish.figure == "accuracy":
                rivals.setdefault(tuple(map(id, _rival(own.slot))), []).append(own)
        groups = {
            own.cells[0].result.cell: Group(own.cells, heading_name(_rival(own.slot), own.slot, line))
            for line in rivals.values()
            for own in line
            if own.cells
        }
        return {own.group.first.cell: own for own in standings(list(groups.values()))}

    def _text(self, own: Measured) -> str:
        slot, factor, digits = own.slot, self._factor(own.slot), self._digits(own)
        text = own.text or NOT_APPLICABLE
        if own.mean is not None:
            text = f"{own.mean * factor:.{digits}f}"
            text += "" if own.spread is None else f" ± {own.spread * factor:.{digits}f}"
            if slot.wish.figure == "accuracy" and self._standings[own.cells[0].result.cell].is_worse:
                text += WORSE
            if slot.wish.figure == "concept_f1":
                text += concept_marks(own.cells[0].result)
        if slot.published is None:
            return text
        difference = self._difference(own)
        return f"{text} ({slot.published.lstrip('~')}{'' if difference is None else f', {difference:+.{digits}f}'})"

    def _factor(self, slot: Slot) -> int:
        return 100 if self.layout.spec.percent and kind_of(slot.wish)[0] not in (*COUNTS, "evidence") else 1

    def _digits(self, own: Measured) -> int:
        kind = kind_of(own.slot.wish)[0]
        if kind in COUNTS:
            return 0 if own.mean is None or (own.mean == round(own.mean) and not own.spread) else 1
        return 2 if kind == "evidence" else 1 if self.layout.spec.percent else 3

    def _difference(self, own: Measured) -> float | None:
        published = own.slot.published
        if own.mean is None or published is None or published.startswith("~"):
            return None
        return own.mean * self._factor(own.slot) - float(published.partition("±")[0])

    def _notes(self, rows: Sequence[Sequence[str]]) -> list[str]:
        printed = "".join(text for row in rows for text in row)
        results = [cell.result for own in self.measured for cell in own.cells]
        notes = []
        if any(own.slot.published for own in self.measured):
            subtracted = any(self._difference(own) is not None for own in self.measured)
            notes.append(f"In brackets: as in {self.layout.setup.citation}{', and ours minus theirs' * subtracted}.")
        notes += ["± is the standard deviation over seeds or random draws."] * any(o.spread for o in self.measured)
        notes += [WORSE_NOTE] * (WORSE in printed) + [f"{mark} {MARKS[mark]}" for mark in MARKS if mark in printed]
        notes += self.layout.spec.notes + differences(self.layout, self.measured)
        judges = [result.models["judge"].model for result in results if result.concept_sample]
        notes += [f"Concept figures are model-labelled; the judge is {judge}." for judge in judges]
        notes += [f"{str(own.text).capitalize()}: {own.reason}" for own in self.measured if own.reason]
        notes += [f"{result.dataset}: {warning}" for result in results for warning in result.data_warnings]
        notes += ["Some cells have warnings, which 'cbmbench table RUN' shows."] * any(r.warnings for r in results)
        return list(dict.fromkeys(notes))


def print_tables(tables: Sequence[PaperTable], format: str) -> str:
    if format in ("markdown", "latex"):
        return "\n\n".join(table.markdown() if format == "markdown" else table.latex() for table in tables)
    records = [record for table in tables for record in table.records()]
    return as_json(records) if format == "json" else as_csv(RECORD_KEYS, [list(own.values()) for own in records])


def heading_name(headings: Headings, slot: Slot, line: Sequence[Measured] = ()) -> str:
    """Along a `line`, shots may differ by data set, and are then given as a range."""
    names = {name: str(slot.setting(name)).split(":")[-1].split("/")[-1] for name in ("llm", "embedder", "backbone")}
    shots = {own.slot.setting("shots") for own in line} or {slot.setting("shots")}
    names["shots"] = "all rows" if "all" in shots else "–".join(map(str, sorted({min(shots), max(shots)}))) + "-shot"
    return " ".join(heading.name.format_map(names) for heading in headings)


def _rival(slot: Slot) -> Headings:
    """The headings that are the same on every data set."""
    return tuple(heading for heading in (*slot.row, *slot.column) if not heading.dataset and not heading.figure)
