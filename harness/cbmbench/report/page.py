"""Gather a run's stored results, data and models into one page."""

import base64
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cbmbench.contract.concepts import read_library
from cbmbench.errors import CbmbenchError, InputError
from cbmbench.llm.prices import Price
from cbmbench.report.concepts import ConceptView, Mistake, describe
from cbmbench.report.diagram import Diagram
from cbmbench.report.texts import ScoredTexts
from cbmbench.reporting.explanation_tables import explanation_sections, verdict
from cbmbench.reporting.grouping import Group, group_cells, settings_of
from cbmbench.reporting.plots import accuracy_against_cost
from cbmbench.reporting.results_table import FIGURES, figure_text, table_notes, varying_settings
from cbmbench.reporting.standings import standings
from cbmbench.runs.results import Prediction, StoredCell, read_cells
from cbmbench.storage import write_text
from cbmbench.using.saved_model import load_model

log = logging.getLogger(__name__)

COLUMNS = ("macro_f1", "concept_f1", "n_concepts", "calls", "cost_usd")
CLASSES_IN_A_MATRIX = 20
MISTAKES_SHOWN = 20


@dataclass
class Detail:
    """One row of the leaderboard, from its first seed."""

    group: Group
    classes: list[str]
    confusions: Counter[tuple[str, str | None]]
    concepts: list[ConceptView] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)
    diagram: Diagram | None = None

    @property
    def wrong(self) -> list[tuple[tuple[str, str | None], int]]:
        return [(pair, count) for pair, count in self.confusions.most_common() if pair[0] != pair[1]]


def write_report(
    run: Path, target: Path, data_dir: Path | None, price_as: tuple[str, Price] | None, options: Mapping[str, Any]
) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {target} must end in .html.")
    cells = read_cells(run)
    groups = group_cells(cells)
    ranked = standings(groups)
    texts, left_out = ScoredTexts(run, data_dir), list[str]()
    details = [_detail(own.group, texts, options, left_out) for own in ranked]
    left_out = list(dict.fromkeys(left_out))
    for line in left_out:
        log.warning("Left out: %s", line)

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["share"] = lambda value: "–" if value is None else f"{value:.3f}"
    templates.globals.update(
        figure_text=figure_text, settings_of=settings_of, sections=explanation_sections, verdict=verdict
    )
    page = templates.get_template("page.html").render(
        name=run.resolve().name,
        ranked=ranked,
        columns={name: FIGURES[name][0] for name in COLUMNS},
        varying=varying_settings(groups),
        notes=table_notes(cells, groups),
        plot=base64.b64encode(accuracy_against_cost(ranked, price_as).encode()).decode() if ranked else None,
        priced_as=price_as and price_as[0],
        details=details,
        left_out=left_out,
        classes_in_a_matrix=CLASSES_IN_A_MATRIX,
    )
    write_text(target, page)


def _detail(group: Group, texts: ScoredTexts, options: Mapping[str, Any], left_out: list[str]) -> Detail:
    cell = group.cells[0]
    rows, result = cell.predictions(), cell.result
    classes = sorted({row.gold for row in rows} | {row.predicted for row in rows if row.predicted is not None})
    detail = Detail(group, classes, Counter((row.gold, row.predicted) for row in rows))
    log.info("%s on %s", group.name, result.dataset)
    try:
        detail.concepts = _stored_concepts(cell)
        by_index = texts.of(cell)
    except CbmbenchError as error:
        left_out.append(f"the texts, explanations and diagrams of {result.dataset}. {error}")
        return detail
    detail.mistakes = [Mistake(row, by_index[row.index]) for row in _varied_mistakes(rows)]
    if result.metrics.n_concepts:
        try:
            model = load_model(cell.folder, **options)
            scored = [by_index[row.index] for row in rows]
            detail.concepts, detail.diagram = describe(model, result, scored, detail.mistakes)
            if detail.diagram is None:
                left_out.append(f"the diagram of {group.name}, which would need new annotations.")
        except CbmbenchError as error:
            left_out.append(f"the explanations and the diagram of {group.name} on {result.dataset}. {error}")
    return detail


def _stored_concepts(cell: StoredCell) -> list[ConceptView]:
    library = cell.folder / "model" / "library.json"
    return ConceptView.of(read_library(library), cell.result) if library.is_file() else []


def _varied_mistakes(rows: Sequence[Prediction]) -> list[Prediction]:
    """Each kind of confusion takes its turn, so that the commonest does not fill the list."""
    seen: Counter[object] = Counter()
    turns = []
    for row in rows:
        if row.gold != row.predicted:
            seen[row.gold, row.predicted] += 1
            turns.append((seen[row.gold, row.predicted], row))
    return [row for _, row in sorted(turns, key=lambda turn: turn[0])[:MISTAKES_SHOWN]]
