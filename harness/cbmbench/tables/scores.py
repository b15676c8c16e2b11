"""The table of a run's figures: one row a variant and data set, as mean ± spread over seeds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cbmbench.api.concepts import read_library
from cbmbench.results import Result, StoredCell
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
MARKS = {
    "†": "The judge also labelled this method's concepts, which favours it.",
    "‡": "The annotator or the judge was trained on this data set.",
}


def results_table(cells: Sequence[StoredCell], format: str) -> str:
    check_format(format)
    if format == "json":
        return as_json([cell.summary() for cell in cells])
    groups = group_cells(cells)
    if format == "csv":
        return _csv(groups)

    settings = [settings_of(group.first) for group in groups]
    varying = varying_settings(groups)
    figures = [
        name for name in FIGURES if name not in SHOWN_IF_ANY or any(group.mean_and_spread(name)[0] for group in groups)
    ]
    rows = [
        [group.first.dataset, group.name, *(shown[name] for name in varying), str(len(group.finished))]
        + [figure_text(group, name) for name in figures]
        for group, shown in zip(groups, settings, strict=True)
    ]
    header = [
        "Data set",
        "Method",
        *map(str.title, varying),
        "Seeds",
        *(FIGURES[name][0] for name in figures),
    ]
    table = Table(header, rows, 2, table_notes(cells, groups))
    return table.markdown() if format == "markdown" else table.latex()


def figure_text(group: Group, name: str) -> str:
    mean, spread = group.mean_and_spread(name)
    if mean is None:
        if group.finished.empty:
            return group.first.status if name == "accuracy" else NOT_APPLICABLE
        return "unknown" if name == "cost_usd" else NOT_APPLICABLE
    show = FIGURES[name][1]
    text = show(mean) if spread is None or (spread == 0 and show is not _share) else f"{show(mean)} ± {show(spread)}"
    return f"{text} {concept_marks(group.first)}".strip() if name == "concept_f1" else text


def concept_marks(result: Result) -> str:
    if result.metrics.concept_f1 is None:
        return ""
    annotator, judge = result.models.get("annotator"), result.models["judge"]
    own_judge = annotator is not None and annotator.hub_name == judge.hub_name
    return "†" * own_judge + "‡" * bool({"annotator", "judge"} & set(result.trained_on_data))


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
    judges = {f"{r.models['judge'].model} on {r.concept_sample} texts": None for r in results if r.concept_sample}
    if judges:
        notes.append(f"Concept F1 is model-labelled, by {' and by '.join(judges)}.")
    marks = "".join(concept_marks(group.first) for group in groups)
    notes += [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in marks]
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
    rows = [
        [group.first.dataset, group.name, group.first.shots, group.first.eval_split, group.first.n_test]
        + [len(group.finished), *(part for name in FIGURES for part in group.mean_and_spread(name))]
        for group in groups
    ]
    return as_csv(header + [column for name in FIGURES for column in (name, f"{name}_sd")], rows)


def concepts_table(cell: Path) -> str:
    rows = [
        [concept.label or "", concept.against or "", concept.name, concept.description]
        for concept in read_library(cell / "model" / "library.json")
    ]
    return Table(["For", "Against", "Concept", "Description"], rows, text_columns=4).markdown()
