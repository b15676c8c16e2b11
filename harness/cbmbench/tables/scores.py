"""The table of a run's figures: one row a variant and data set, as mean ± spread over seeds."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product

from cbmbench.formats import Table, as_json, as_records, check_format, share
from cbmbench.metrics.interventions import MOST_CORRECTIONS
from cbmbench.metrics.registry import CURVES, HEADLINE
from cbmbench.metrics.scores import CONCEPT_METRICS
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import COLUMN_SETTINGS, Group, data_notes, group_cells, settings_of
from cbmbench.results.schema import Result
from cbmbench.tables import truth
from cbmbench.tables.columns import COLUMNS, Column, added_columns, find_column

SHORT_TITLES = {"true_reasons": "Reasons", "n_concepts": "Concepts"}
SHOWN_IF_ANY = ("unparsed", "judgements")


def results_table(cells: Sequence[StoredCell], format: str, chosen: Sequence[str] = ()) -> str:
    """`chosen` are the keys of the figures to show, in place of the usual ones."""
    check_format(format)
    if format == "json" and not chosen:
        return as_json([cell.summary() for cell in cells])
    groups = group_cells(cells)
    columns = [find_column(key, groups) for key in chosen]
    if format in ("csv", "json"):
        return as_records([_record(group, groups, columns) for group in groups], format)

    readers = {column.metric.title: column for column in columns} or headed_columns(groups, HEADLINE)
    varying = {name.title(): partial(_setting, name) for name in varying_settings(groups)}
    right = varying | {"Seeds": truth.seeds} | truth.as_texts(readers)
    return Table.of(groups, truth.NAMES, right, table_notes(cells, groups)).render(format)


def _setting(name: str, group: Group) -> str:
    return settings_of(group.first)[name]


def headed_columns(groups: Sequence[Group], columns: Iterable[str]) -> dict[str, truth.Reader]:
    """By heading. Whether the concepts are true stands beside accuracy, and chance beside concept F1."""
    readers: dict[str, truth.Reader] = {}
    for name in columns:
        if name == "concept_f1":
            readers |= {COLUMNS[name].metric.title: truth.concept_metric("f1")} | truth.filled(truth.DETECTION, groups)
        elif name not in SHOWN_IF_ANY or any(group.mean_and_spread(name)[0] for group in groups):
            readers[COLUMNS[name].metric.title] = COLUMNS[name]
        if name == "accuracy":
            for_controls = truth.FOR_CONTROLS if any(group.repeats for group in groups) else {}
            readers |= truth.filled(truth.BESIDE_ACCURACY | for_controls, groups)
    return readers | {column.metric.title: column for column in added_columns(groups).values()}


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
    notes += truth.mark_notes(groups, [truth.concept_metric("f1"), truth.passed, truth.true_reasons])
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


def _record(group: Group, groups: Sequence[Group], chosen: Sequence[Column]) -> dict[str, object]:
    """The `chosen` figures, or else every one, each with its spread."""
    first = group.first
    record: dict[str, object] = {"dataset": first.dataset, "variant": group.name, "shots": first.shots}
    record |= {"eval_split": first.eval_split, "n_test": first.n_test, "seeds": len(group.finished)}
    for column in chosen or (COLUMNS | added_columns(groups)).values():
        record[column.key] = column(group).value
        if column.key != "lead_needing_meaning":  # which comes from the means
            record[f"{column.key}_sd"] = column.spread(group)
    if chosen:
        return record
    for name, place in product(CURVES, range(MOST_CORRECTIONS + 1)):
        record[f"{name}_{place}"], record[f"{name}_{place}_sd"] = group.mean_and_spread(name, place)
    for name in (f"{prefix}_{key}" for prefix in ("concept", "human_concept") for key in CONCEPT_METRICS):
        record[f"{name}_covers"] = group.mean_and_spread("concepts_covered", name)[0]
    record |= {"reference_labels": first.metrics.reference_labels, "control": first.control}
    return record | {"method": first.method, "n_train": first.n_train, "concept_list": first.concept_list}


def short_table(cells: Sequence[StoredCell]) -> str:
    """Of one data set and seed, within 100 columns."""
    groups, first = group_cells(cells), cells[0].result
    keys = ("accuracy", "macro_f1", "concept_f1", "true_reasons", "n_concepts", "calls", "cost_usd")
    columns = truth.as_texts({SHORT_TITLES.get(key, COLUMNS[key].metric.title): COLUMNS[key] for key in keys})
    notes = [
        f"{first.shots} shots a class and {first.n_test:,} test texts; always guessing one class scores "
        f"{share(first.metrics.majority_accuracy)}.",
        "Reasons is the share of texts with a true reason. It and concept F1 rest on a model's judgement.",
    ]
    return Table.of(groups, {"Method": truth.NAMES["Method"]}, columns, notes).markdown()
