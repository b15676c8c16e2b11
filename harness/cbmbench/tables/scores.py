"""The table of a run's figures: one row a variant and data set, as mean ± spread over seeds."""

from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from cbmbench.metrics.concept_check import verdicts_of
from cbmbench.metrics.interventions import MOST_CORRECTIONS
from cbmbench.metrics.scores import CONCEPT_FIGURES
from cbmbench.results import Result, StoredCell
from cbmbench.tables import truth
from cbmbench.tables.figures import CURVES, FIGURES, Figure, added_figures, find_figure
from cbmbench.tables.formats import Table, as_json, as_records, check_format
from cbmbench.tables.groups import COLUMN_SETTINGS, Group, data_notes, group_cells, settings_of

DEFAULT_FIGURES = list(FIGURES)[: list(FIGURES).index("cost_usd") + 1]
SHOWN_IF_ANY = ("unparsed", "judgements")


def results_table(cells: Sequence[StoredCell], format: str, chosen: Sequence[str] = ()) -> str:
    """`chosen` are the keys of the figures to show, in place of the usual ones."""
    check_format(format)
    if format == "json" and not chosen:
        return as_json([cell.summary() for cell in cells])
    groups = group_cells(cells)
    figures = [find_figure(key, groups) for key in chosen]
    if format in ("csv", "json"):
        return as_records([_record(group, groups, figures) for group in groups], format)

    settings = [settings_of(group.first) for group in groups]
    varying = varying_settings(groups)
    columns = {figure.title: figure.entry for figure in figures} or figure_columns(groups, DEFAULT_FIGURES)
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
            columns |= {FIGURES[name].title: truth.concept_figure("f1")} | truth.filled(truth.DETECTION, groups)
        elif name not in SHOWN_IF_ANY or any(group.mean_and_spread(name)[0] for group in groups):
            columns[FIGURES[name].title] = FIGURES[name].entry
        if name == "accuracy":
            for_controls = truth.FOR_CONTROLS if any(group.repeats for group in groups) else {}
            columns |= truth.filled(truth.BESIDE_ACCURACY | for_controls, groups)
    return columns | {figure.title: figure.entry for figure in added_figures(groups).values()}


def varying_settings(groups: Sequence[Group]) -> list[str]:
    settings = [settings_of(group.first) for group in groups]
    return [name for name in COLUMN_SETTINGS if len({shown[name] for shown in settings}) > 1]


def table_notes(cells: Sequence[StoredCell], groups: Sequence[Group]) -> list[str]:
    varying = varying_settings(groups)
    results = [cell.result for cell in cells]
    first = groups[0].first
    common = {
        "shots": "all training rows" if first.shots == "all" else f"{first.shots} shots per class",
        "split": f"{first.eval_split} predictions" if first.is_final_model else f"the {first.eval_split} split",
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


def _record(group: Group, groups: Sequence[Group], chosen: Sequence[Figure]) -> dict[str, object]:
    """The `chosen` figures, or else every one, each with its spread."""
    first = group.first
    record: dict[str, object] = {"dataset": first.dataset, "variant": group.name, "shots": first.shots}
    record |= {"eval_split": first.eval_split, "n_test": first.n_test, "seeds": len(group.finished)}
    for figure in chosen or (FIGURES | added_figures(groups)).values():
        record[figure.key] = figure.entry(group).value
        if figure.key != "lead_needing_meaning":  # which comes from the means
            record[f"{figure.key}_sd"] = figure.spread(group)
    if chosen:
        return record
    for name, place in product(CURVES, range(MOST_CORRECTIONS + 1)):
        record[f"{name}_{place}"], record[f"{name}_{place}_sd"] = group.mean_and_spread(name, place)
    for name in (f"{prefix}_{figure}" for prefix in ("concept", "human_concept") for figure in CONCEPT_FIGURES):
        record[f"{name}_covers"] = group.mean_and_spread("concepts_covered", name)[0]
    record |= {"reference_labels": first.metrics.reference_labels, "control": first.control}
    return record | {"method": first.method, "n_train": first.n_train, "concept_list": first.concept_list}


def concepts_table(cell: Path) -> str:
    result = Result.read(cell)
    rows = [
        [concept.label or "", concept.against or "", concept.name, concept.description, verdict]
        for concept, verdict in zip(
            result.concepts, verdicts_of(result.concept_checks, len(result.concepts)), strict=True
        )
    ]
    return Table(["For", "Against", "Concept", "Description", "Check"], rows, text_columns=5).markdown()
