"""The table of a run's figures: one row a variant and data set, as mean ± spread over seeds."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from cbmbench.metrics.concept_check import verdicts_of
from cbmbench.metrics.scores import CONCEPT_FIGURES
from cbmbench.results import Result, StoredCell
from cbmbench.tables import truth
from cbmbench.tables.formats import NOT_APPLICABLE, Table, as_csv, as_json, check_format, dollars
from cbmbench.tables.groups import COLUMN_SETTINGS, Group, data_notes, group_cells, settings_of

_share = "{:.3f}".format


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.1f}"


FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("Accuracy", _share),
    "macro_f1": ("Macro-F1", _share),
    "concept_f1": ("Concept F1", _share),
    "n_concepts": ("#Concepts", _count),
    "unparsed": ("Unparsed", _count),
    "calls": ("Calls", _count),
    "judgements": ("Judgements", _count),
    "input_tokens": ("Tokens in", _count),
    "output_tokens": ("Tokens out", _count),
    "cost_usd": ("Cost", dollars),
}
SHOWN_IF_ANY = ("unparsed", "judgements")
# The CSV file has every figure of the other formats, and these as well.
MORE_IN_CSV = (
    *(f"concept_{figure}" for figure in CONCEPT_FIGURES if figure != "f1"),
    *(f"human_concept_{figure}" for figure in CONCEPT_FIGURES),
    "concepts_passed",
    "called_present",
    "majority_accuracy",
)


def results_table(cells: Sequence[StoredCell], format: str) -> str:
    check_format(format)
    if format == "json":
        return as_json([cell.summary() for cell in cells])
    groups = group_cells(cells)
    if format == "csv":
        return _csv(groups)

    settings = [settings_of(group.first) for group in groups]
    varying = varying_settings(groups)
    columns = figure_columns(groups, FIGURES)
    rows = [
        [group.first.dataset, group.name, *(shown[name] for name in varying), str(len(group.finished))]
        + [column(group).text for column in columns.values()]
        for group, shown in zip(groups, settings, strict=True)
    ]
    header = ["Data set", "Method", *map(str.title, varying), "Seeds", *columns]
    table = Table(header, rows, 2, table_notes(cells, groups))
    return table.markdown() if format == "markdown" else table.latex()


def figure_columns(groups: Sequence[Group], figures: Iterable[str]) -> dict[str, truth.Column]:
    """By heading. Whether the concepts are true stands beside accuracy, and chance beside concept F1."""
    columns: dict[str, truth.Column] = {}
    for name in figures:
        if name == "concept_f1":
            columns |= {FIGURES[name][0]: truth.concept_figure("f1")} | truth.filled(truth.DETECTION, groups)
        elif name not in SHOWN_IF_ANY or any(group.mean_and_spread(name)[0] for group in groups):
            columns[FIGURES[name][0]] = partial(_entry, name)
        if name == "accuracy":
            for_controls = truth.FOR_CONTROLS if any(group.repeats for group in groups) else {}
            columns |= truth.filled(truth.BESIDE_ACCURACY | for_controls, groups)
    return columns


def _entry(name: str, group: Group) -> truth.Entry:
    return truth.Entry(figure_text(group, name), group.mean_and_spread(name)[0])


def figure_text(group: Group, name: str) -> str:
    mean, spread = group.mean_and_spread(name)
    if mean is None:
        if group.finished.empty:
            return group.first.status if name == "accuracy" else NOT_APPLICABLE
        return "unknown" if name == "cost_usd" else NOT_APPLICABLE
    show = FIGURES[name][1]
    return show(mean) if spread is None or (spread == 0 and show is not _share) else f"{show(mean)} ± {show(spread)}"


def varying_settings(groups: Sequence[Group]) -> list[str]:
    settings = [settings_of(group.first) for group in groups]
    return [name for name in COLUMN_SETTINGS if len({shown[name] for shown in settings}) > 1]


def table_notes(cells: Sequence[StoredCell], groups: Sequence[Group]) -> list[str]:
    varying = varying_settings(groups)
    results = [cell.result for cell in cells]
    first = groups[0].first
    common = {
        "shots": "all training rows" if first.shots == "all" else f"{first.shots} shots per class",
        "split": f"the {first.eval_split} split",
        "rows": f"{first.n_test:,} scored texts",
    }
    notes = []
    if shared := [text for name, text in common.items() if name not in varying]:
        notes.append(f"All rows use {', '.join(shared)}.")
    if any(len(group.finished) > 1 for group in groups):
        notes.append("± is the standard deviation over seeds.")
    used = dict.fromkeys(
        f"{role} {identity.model}" + (f" ({identity.precision})" if identity.precision else "")
        for result in results
        for role, identity in result.models.items()
        if role in ("llm", "annotator", "embedder")
    )
    if used:
        notes.append(f"Models: {'; '.join(used)}.")
    notes += truth.truth_notes(groups)
    notes += truth.mark_notes(groups, [truth.concept_figure("f1"), truth.passed])
    notes.append(
        "Calls, tokens and cost are what a method needs with an empty cache, at list price, without the judge."
    )
    notes += data_notes(cells)
    for group in groups:
        if len({cell.result.source_fingerprint for cell in group.cells}) > 1:
            notes.append(f"The seeds of {group.name} on {group.first.dataset} ran on different versions of cbmbench.")
    for rerun in filter(None, (cell.failed_rerun for cell in cells)):
        notes.append(
            f"{rerun.variant} on {rerun.dataset}, seed {rerun.seed}, shows its last finished result. "
            f"A later attempt failed: {rerun.reason}"
        )
    for result in results:
        if result.status != "ok":
            notes.append(f"{result.variant} on {result.dataset}, seed {result.seed}, {result.status}: {result.reason}")
        notes += [f"{result.dataset}: {warning}" for warning in result.data_warnings]
    return list(dict.fromkeys(notes)) + _warnings(results)


def _warnings(results: Sequence[Result]) -> list[str]:
    """One line for each warning, naming every variant that had it."""
    variants: dict[tuple[str, str], dict[str, None]] = {}
    for result in results:
        for warning in result.warnings:
            variants.setdefault((result.dataset, warning), {})[result.variant] = None
    return [f"{', '.join(names)} on {dataset}: {warning}" for (dataset, warning), names in variants.items()]


def _csv(groups: Sequence[Group]) -> str:
    header = ["dataset", "variant", "shots", "eval_split", "n_test", "seeds"]
    figures = [*FIGURES, *MORE_IN_CSV]
    rows = [
        [group.first.dataset, group.name, group.first.shots, group.first.eval_split, group.first.n_test]
        + [len(group.finished), *(part for name in figures for part in group.mean_and_spread(name))]
        + [group.first.control, truth.needs_meaning(group).value]
        for group in groups
    ]
    return as_csv(
        header + [column for name in figures for column in (name, f"{name}_sd")] + ["control", "lead_needing_meaning"],
        rows,
    )


def concepts_table(cell: Path) -> str:
    result = Result.read(cell)
    rows = [
        [concept.label or "", concept.against or "", concept.name, concept.description, verdict]
        for concept, verdict in zip(
            result.concepts, verdicts_of(result.concept_checks, len(result.concepts)), strict=True
        )
    ]
    return Table(["For", "Against", "Concept", "Description", "Check"], rows, text_columns=5).markdown()
