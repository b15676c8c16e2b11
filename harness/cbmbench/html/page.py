"""Gather runs' stored results, data and models into one page."""

import base64
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cbmbench.accounting.prices import Price
from cbmbench.api.concepts import read_library
from cbmbench.data.dataset import Row
from cbmbench.errors import CbmbenchError
from cbmbench.formats import share
from cbmbench.html.concepts import ConceptView, Diagram, Mistake, describe
from cbmbench.html.model import doubted_rows, labelled_rows, mix_ups, reasons_by_class
from cbmbench.inference.run_texts import RunTexts
from cbmbench.inference.saved_model import load_model
from cbmbench.results.cells import Prediction, StoredCell
from cbmbench.results.groups import Group, group_cells, settings_of, shots_text, with_shots_in_names
from cbmbench.tables import truth
from cbmbench.tables.added import read_runs
from cbmbench.tables.columns import COLUMNS
from cbmbench.tables.explanations import explanation_sections, trust, verdict
from cbmbench.tables.leaderboard import interval_notes, standings
from cbmbench.tables.plots import Plot, has_truth, plot_against
from cbmbench.tables.scores import headed_columns, table_notes, varying_settings
from cbmbench.tables.summary import class_table, comparison_summary, summary

log = logging.getLogger(__name__)

METRICS = ("unparsed", "macro_f1", "concept_f1", "n_concepts", "calls", "cost_usd")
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


def report_page(
    runs: Sequence[Path], data_dir: Path | None, price_as: tuple[str, Price] | None, options: Mapping[str, Any]
) -> str:
    cells = read_runs(runs)
    groups = group_cells(cells)
    if len(cells) == 1 and cells[0].result.is_final_model and cells[0].result.status == "ok":
        return _model_page(runs, groups[0], RunTexts(data_dir), options)
    ranked = standings(groups)
    renamed = dict(zip(groups, with_shots_in_names(groups), strict=True))
    named = [replace(standing, group=renamed[standing.group]) for standing in ranked]
    comparisons = [list(entrants) for _, entrants in groupby(named, key=lambda standing: standing.comparison)]
    texts, left_out = RunTexts(data_dir), list[str]()
    details = [_detail(standing.group, texts, options, left_out) for standing in ranked]

    return _render(
        "page.html",
        runs,
        left_out,
        summaries=[(comparison[0].group.first.dataset, comparison_summary(comparison)) for comparison in comparisons],
        ranked=ranked,
        beside_accuracy=truth.filled(truth.IN_RANKINGS, groups),
        columns=truth.filled(headed_columns(groups, METRICS), groups),
        varying=varying_settings(groups),
        notes=interval_notes(ranked) + table_notes(cells, groups),
        truth_plots=_images(plot_against("truth", groups)) if len(ranked) > 1 and has_truth(groups) else [],
        cost_plots=_images(plot_against("cost", groups, price_as=price_as)) if len(ranked) > 1 else [],
        priced_as=price_as and price_as[0],
        details=details,
        classes_in_a_matrix=CLASSES_IN_A_MATRIX,
    )


def _model_page(runs: Sequence[Path], group: Group, texts: RunTexts, options: Mapping[str, Any]) -> str:
    (cell,), left_out = group.cells, list[str]()
    held_out, rows, by_class, doubts = cell.predictions(), list[Row](), None, None
    try:
        rows, model = list(texts.learnt(cell)), load_model(cell.folder, **options)
        if model.concepts and model.info.calls_models:
            left_out.append("the reasons, which would need new annotations.")
        elif model.concepts:
            by_class = reasons_by_class(model.classes, labelled_rows(model, rows))
        doubts = doubted_rows(model, rows)
    except CbmbenchError as error:
        left_out.append(f"the reasons and the doubtful labels. {error}")
    return _render(
        "model.html",
        runs,
        left_out,
        summary=summary(group),
        by_class=by_class,
        failed=[check.name for check in cell.result.concept_checks if check.verdict == "failed"],
        held_out=len(held_out),
        mix_ups=mix_ups(held_out, rows),
        doubts=doubts,
        classes=class_table(group),
    )


def _render(template: str, runs: Sequence[Path], left_out: Sequence[str], **parts: Any) -> str:
    for line in (left_out := list(dict.fromkeys(left_out))):
        log.warning("Left out: %s", line)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["share"] = share
    templates.globals.update(
        accuracy=COLUMNS["accuracy"],
        settings_of=settings_of,
        sections=explanation_sections,
        verdict=verdict,
        trust=trust,
        class_table=class_table,
        shots_text=shots_text,
    )
    name = ", ".join(dict.fromkeys(run.resolve().name for run in runs))
    return templates.get_template(template).render(name=name, left_out=left_out, **parts)


def _images(plot: Plot) -> list[str]:
    """One for each data set, so that they can stand side by side or one below another."""
    return [base64.b64encode(panel.render()).decode() for panel in plot.by_dataset()]


def _detail(group: Group, texts: RunTexts, options: Mapping[str, Any], left_out: list[str]) -> Detail:
    cell = group.cells[0]
    rows, result = cell.predictions(), cell.result
    classes = sorted({row.gold for row in rows} | {row.predicted for row in rows if row.predicted is not None})
    detail = Detail(group, classes, Counter((row.gold, row.predicted) for row in rows))
    log.info("%s on %s", group.name, result.dataset)
    try:
        detail.concepts = _stored_concepts(cell)
        by_index = texts.scored(cell)
    except CbmbenchError as error:
        left_out.append(f"the texts, explanations and diagrams of {result.dataset}. {error}")
        return detail
    detail.mistakes = [Mistake(row, by_index[row.index]) for row in _varied_mistakes(rows)]
    if result.metrics.n_concepts:
        try:
            model = load_model(cell.folder, **options)
            scored = [by_index[row.index] for row in rows]
            detail.concepts, detail.diagram = describe(model, result, scored, detail.mistakes)
            if model.info.calls_models:
                left_out.append(f"the diagram of {group.name}, which would need new annotations.")
        except CbmbenchError as error:
            left_out.append(f"the explanations and the diagram of {group.name} on {result.dataset}. {error}")
    return detail


def _stored_concepts(cell: StoredCell) -> list[ConceptView]:
    library = cell.folder / "model" / "library.json"
    concepts = cell.result.concepts or (read_library(library) if library.is_file() else [])
    return ConceptView.of(concepts, cell.result)


def _varied_mistakes(rows: Sequence[Prediction]) -> list[Prediction]:
    """Each kind of confusion takes its turn, so that the commonest does not fill the list."""
    seen: Counter[object] = Counter()
    turns = []
    for row in rows:
        if row.gold != row.predicted:
            seen[row.gold, row.predicted] += 1
            turns.append((seen[row.gold, row.predicted], row))
    return [row for _, row in sorted(turns, key=lambda turn: turn[0])[:MISTAKES_SHOWN]]
