"""Print a table in its paper's layout, with the published figure beside each measured one."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cbmbench.formats import NOT_APPLICABLE, Table, as_csv, as_json, markdown_text, with_spread
from cbmbench.metrics.scores import mean_of_defined
from cbmbench.papers.claims import Finding, findings, findings_table
from cbmbench.papers.layout import Headings, Layout, Slot, kind_of, short_name
from cbmbench.papers.measure import Measured
from cbmbench.papers.set_up import set_up_notes
from cbmbench.results.groups import Group
from cbmbench.tables.drawing import panels
from cbmbench.tables.leaderboard import WORSE, WORSE_NOTE, Standing, leaderboard_tables, standings
from cbmbench.tables.plots import TITLE_WIDTH
from cbmbench.tables.truth import MARKS, concept_marks, judge_agreement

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
    "unparsed",
)


@dataclass(frozen=True)
class PaperTable:
    layout: Layout
    measured: Sequence[Measured]

    @property
    def title(self) -> str:
        return f"{self.layout.spec.id}: {self.layout.spec.title} ({self.layout.scale} scale)"

    def markdown(self) -> str:
        return "\n\n".join([f"## {markdown_text(self.title)}", *(table.markdown() for table in self._with_set_up())])

    def latex(self) -> str:
        return "\n\n".join([f"% {self.title}", *(table.latex() for table in self._with_set_up())])

    def records(self) -> list[dict[str, Any]]:
        """Figures are in the table's own unit, as are the published ones."""
        records = []
        for entry in self.measured:
            slot, factor = entry.slot, self._factor(entry.slot)
            mean, spread = (None if value is None else value * factor for value in (entry.mean, entry.spread))
            place = (
                self.layout.spec.id,
                heading_name(slot.row, slot),
                heading_name(slot.column, slot),
                slot.to_run.figure,
            )
            compared = slot.published and slot.published.lstrip("~"), self._difference(entry)
            values = *place, mean, spread, len(entry.cells), *compared, entry.text, entry.reason, entry.unparsed
            records.append(dict(zip(RECORD_KEYS, values, strict=True)))
        return records

    def plot(self) -> str:
        """A line a row, as SVG."""
        target = io.BytesIO()
        with panels(1, target) as (axes,):
            for line in self._lines():
                if points := [entry for entry in line if entry.values]:
                    places = [heading_name(entry.slot.column, entry.slot) for entry in points]
                    label = heading_name(line[0].slot.row, line[0].slot)
                    axes.errorbar(places, [p.mean for p in points], [p.spread or 0 for p in points], label=label)
            axes.set(title=textwrap.fill(self.title, TITLE_WIDTH), ylabel="Accuracy (± SD over seeds)")
        return target.getvalue().decode()

    def _with_set_up(self) -> list[Table]:
        return self.tables(set_up_notes(self.layout, self.measured))

    def tables(self, notes: list[str]) -> list[Table]:
        """The figures, with these notes among theirs, and then the statistics."""
        lines = self._lines()
        depth = len(lines[0][0].slot.row)
        header = [""] * depth + [heading_name(entry.slot.column, entry.slot) for entry in lines[0]]
        rows = [
            [heading_name((heading,), line[0].slot, line) for heading in line[0].slot.row] + list(map(self._text, line))
            for line in lines
        ]
        figures = Table(header, rows, depth, self._notes(rows, notes))
        if self.findings:
            return [figures, findings_table(self.findings)]
        return [
            figures,
            *leaderboard_tables(list(self._standings.values()), with_truth=False),
        ]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(self.layout.spec.claims, self.measured)

    def _lines(self) -> list[list[Measured]]:
        lines: dict[tuple[int, ...], list[Measured]] = {}
        for entry in self.measured:
            lines.setdefault(place_of(entry.slot.row), []).append(entry)
        return list(lines.values())

    @cached_property
    def _standings(self) -> dict[str, Standing]:
        """By the id of a slot's first cell."""
        rivals: dict[tuple[int, ...], list[Measured]] = {}
        for entry in self.measured:
            if entry.slot.to_run.figure == "accuracy" and not self.layout.spec.claims:
                rivals.setdefault(place_of(_rival(entry.slot)), []).append(entry)
        groups = {
            entry.cells[0].result.cell: Group(entry.cells, heading_name(_rival(entry.slot), entry.slot, line))
            for line in rivals.values()
            for entry in line
            if entry.cells
        }
        return {standing.group.first.cell: standing for standing in standings(list(groups.values()))}

    def _text(self, entry: Measured) -> str:
        slot, factor, digits = entry.slot, self._factor(entry.slot), self._digits(entry)
        text = entry.text or NOT_APPLICABLE
        if entry.mean is not None:
            text = with_spread(entry.mean, entry.spread, lambda value: f"{value * factor:.{digits}f}")
            if (
                slot.to_run.figure == "accuracy"
                and self._standings
                and self._standings[entry.cells[0].result.cell].is_worse
            ):
                text += WORSE
            if slot.to_run.figure in ("accuracy", "macro_f1") and entry.unparsed:
                text += f", {entry.unparsed:g} unparsed"
            if slot.to_run.figure == "concept_f1":
                always = mean_of_defined(cell.result.metrics.concept_f1_always_present for cell in entry.cells) or 0
                text += f"{concept_marks(entry.cells[0].result)}, {always * factor:.{digits}f} if always present"
        if slot.published is None:
            return text
        difference = self._difference(entry)
        return f"{text} ({slot.published.lstrip('~')}{'' if difference is None else f', {difference:+.{digits}f}'})"

    def _factor(self, slot: Slot) -> int:
        return 100 if self.layout.spec.percent and kind_of(slot.to_run)[0] not in (*COUNTS, "evidence") else 1

    def _digits(self, entry: Measured) -> int:
        kind = kind_of(entry.slot.to_run)[0]
        if kind in COUNTS:
            return 0 if entry.mean is None or (entry.mean == round(entry.mean) and not entry.spread) else 1
        return 2 if kind == "evidence" else 1 if self.layout.spec.percent else 3

    def _difference(self, entry: Measured) -> float | None:
        published = entry.slot.published
        if entry.mean is None or published is None or published.startswith("~"):
            return None
        return entry.mean * self._factor(entry.slot) - float(published.partition("±")[0])

    def _notes(self, rows: Sequence[Sequence[str]], more: list[str]) -> list[str]:
        printed = "".join(text for row in rows for text in row)
        results = [cell.result for entry in self.measured for cell in entry.cells]
        notes = []
        if any(entry.slot.published for entry in self.measured):
            subtracted = any(self._difference(entry) is not None for entry in self.measured)
            notes.append(
                f"In brackets: as in {self.layout.setup.citation}{', and ours minus theirs' if subtracted else ''}."
            )
        if any(entry.spread for entry in self.measured):
            notes.append("± is the standard deviation over seeds or random draws.")
        if any(standing.is_worse for standing in self._standings.values()):
            notes.append(WORSE_NOTE)
        notes += [f"{mark} {MARKS[mark]}" for mark in MARKS if mark in printed]
        notes += self.layout.spec.notes + more
        judges = [result.models["judge"] for result in results if result.concept_sample]
        notes += [f"Concept figures are model-labelled; the judge is {judge.model}." for judge in judges]
        notes += [judge_agreement(judge.hub_name) for judge in judges]
        notes += [f"{str(entry.text).capitalize()}: {entry.reason}" for entry in self.measured if entry.reason]
        if any(result.warnings for result in results):
            notes.append("Some cells have warnings, which 'cbmbench table RUN' shows.")
        return list(dict.fromkeys(notes))


def print_tables(tables: Sequence[PaperTable], format: str) -> str:
    if format in ("markdown", "latex"):
        return "\n\n".join(table.markdown() if format == "markdown" else table.latex() for table in tables)
    records = [record for table in tables for record in table.records()]
    verdicts = [{"table": table.layout.spec.id} | found.as_record() for table in tables for found in table.findings]
    return (
        as_json(records + verdicts)
        if format == "json"
        else as_csv(RECORD_KEYS, [list(record.values()) for record in records])
    )


def heading_name(headings: Headings, slot: Slot, line: Sequence[Measured] = ()) -> str:
    """Along a `line`, shots may differ by data set, and are then given as a range."""
    names = {name: short_name(str(slot.setting(name))) for name in ("llm", "embedder", "backbone")}
    shots = {entry.slot.setting("shots") for entry in line} or {slot.setting("shots")}
    names["shots"] = "all rows" if "all" in shots else "–".join(map(str, sorted({min(shots), max(shots)}))) + "-shot"
    return " ".join(heading.name.format_map(names) for heading in headings)


def _rival(slot: Slot) -> Headings:
    """The headings that are the same on every data set."""
    return tuple(heading for heading in (*slot.row, *slot.column) if not heading.dataset and not heading.figure)


def place_of(headings: Headings) -> tuple[int, ...]:
    """Two headings can be equal, and yet be different rows."""
    return tuple(map(id, headings))
