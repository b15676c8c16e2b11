"""Methods by data sets, with the best in bold: the table of a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from cbmbench.errors import abridged, unknown_name
from cbmbench.formats import NOT_APPLICABLE, Bold, Table, as_records
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import Group, group_cells, settings_of, shots_order, with_shots_in_names
from cbmbench.tables import truth
from cbmbench.tables.columns import Column, find_column
from cbmbench.tables.leaderboard import WORSE, WORSE_NOTE, standings

SIGNIFICANT = "↓"


def pivot_table(
    cells: Sequence[StoredCell],
    format: str,
    chosen: Sequence[str],
    label: str | None = None,
    names: Mapping[str, str] | None = None,
) -> str:
    """`label` is for LaTeX to refer to, and `names` are shown in place of methods' and data sets' own."""
    groups = group_cells(cells)
    columns = [find_column(key, groups) for key in chosen or ["accuracy"]]
    placed = {
        (group.name, _heading(group, groups)): group for group in with_shots_in_names(sorted(groups, key=shots_order))
    }
    methods, datasets = (list(dict.fromkeys(names)) for names in zip(*placed, strict=True))
    places = [(dataset, column) for dataset in datasets for column in columns]
    if format in ("csv", "json"):
        values = [
            {"variant": method}
            | {
                f"{dataset} {column.key}{suffix}": value
                for dataset, column in places
                for suffix, value in zip(
                    ("", "_sd"), _mean_and_spread(placed.get((method, dataset)), column), strict=True
                )
            }
            for method in methods
        ]
        return as_records(values, format)

    if strange := (names := names or {}).keys() - {*methods, *datasets}:
        raise unknown_name("method or data set in --name", min(strange), [*methods, *datasets])
    worse = {standing.group for standing in standings(list(placed.values())) if standing.is_worse and format == "latex"}
    texts = [_texts([placed.get((method, dataset)) for method in methods], column, worse) for dataset, column in places]
    rows = [[names.get(method, method), *row] for method, *row in zip(methods, *texts, strict=True)]
    datasets, places = (
        [names.get(name, name) for name in datasets],
        [(names.get(name, name), column) for name, column in places],
    )
    is_alone = len(columns) == 1
    header = [dataset if is_alone else f"{dataset}: {column.metric.title}" for dataset, column in places]
    table = Table(
        ["Method", *header],
        rows,
        1,
        _notes(groups, columns)
        + (
            [WORSE_NOTE.replace(WORSE, SIGNIFICANT, 1)]
            if any(SIGNIFICANT in text for row in texts for text in row)
            else []
        ),
    )
    if format == "markdown":
        return table.markdown()
    if is_alone:
        return table.latex_float(label=label)
    under_spans = replace(table, header=["Method", *(column.metric.title for _, column in places)])
    return under_spans.latex_float([(dataset, len(columns)) for dataset in datasets], label)


def _heading(group: Group, groups: Sequence[Group]) -> str:
    """Figures from other rows of a data set get a column of their own."""
    alike = pd.DataFrame([settings_of(other.first) for other in groups if other.first.dataset == group.first.dataset])
    settings = settings_of(group.first)
    shown = {"split": settings["split"], "rows": f"{group.first.n_test:,} rows", "data": f"data {settings['data']}"}
    marks = [text for name, text in shown.items() if alike[name].nunique() > 1]
    return group.first.dataset + (f" ({', '.join(marks)})" if marks else "")


def _mean_and_spread(group: Group | None, column: Column) -> tuple[float | None, float | None]:
    return (column(group).value, column.spread(group)) if group else (None, None)


def _texts(groups: Sequence[Group | None], column: Column, worse: set[Group]) -> list[str]:
    """Bold is the best of those that were given as much, and whatever prints the same. A control is never the best."""
    entries = [column(group) if group else truth.Shown(NOT_APPLICABLE) for group in groups]
    texts = [
        entry.text
        + ("*" if _has_unparsed(group, column) else "")
        + (SIGNIFICANT if column.key == "accuracy" and group in worse else "")
        for group, entry in zip(groups, entries, strict=True)
    ]
    by_people = [column.key == "truth" and group is not None and truth.has_people_labels(group) for group in groups]
    comparisons: dict[object, dict[int, float]] = {}
    for row, (group, entry) in enumerate(zip(groups, entries, strict=True)):
        if group and entry.value is not None and column.metric.better and not group.first.control:
            given = group.first.shots, bool(group.first.n_unlabelled)
            comparisons.setdefault((*given, by_people[row]), {})[row] = entry.value
            texts[row] += " (judge)" if any(by_people) and not by_people[row] else ""
    for values in (values for values in comparisons.values() if len(values) > 1):
        best = column.metric.show(max(values.values(), key=lambda value: column.metric.better * value))
        for row in (row for row, value in values.items() if column.metric.show(value) == best):
            texts[row] = Bold(texts[row])
    return texts


def _has_unparsed(group: Group | None, column: Column) -> bool:
    return group is not None and column.key in ("accuracy", "macro_f1") and group.has_unparsed


def _notes(groups: Sequence[Group], columns: Sequence[Column]) -> list[str]:
    finished = [group for group in groups if not group.finished.empty] or groups
    seeds, shots = sorted({len(group.finished) for group in finished}), {group.first.shots for group in finished}
    sizes, splits = sorted({g.first.n_test for g in finished}), dict.fromkeys(g.first.eval_split for g in finished)
    what = f"{abridged(column.metric.title for column in columns)} on {_span(sizes)} {' or '.join(splits)} texts"
    if len(shots) == 1:
        what += ", with all training rows" if "all" in shots else f", at {min(shots)} shots per class"
    notes = [
        f"{what}.",
        f"Mean ± standard deviation over {_span(seeds)} seeds." if seeds[-1] > 1 else "One seed.",
        "The best is in bold." if len(shots) == 1 else "The best for each number of shots is in bold.",
    ]
    if len({bool(group.first.n_unlabelled) for group in finished}) > 1:
        notes.append("Methods with unlabelled texts compete only with each other.")
    if "truth" in (column.key for column in columns):
        sources = dict.fromkeys(filter(None, (group.first.metrics.reference_labels for group in finished)))
        named = " or ".join("people's" if source == "people" else "a model's" for source in sources) or "reference"
        notes.append(
            f"The AUC is against {named} concept labels; chance is 0.5, and brackets count the concepts covered."
        )
    for role in ("llm", "annotator", "embedder"):
        if len(models := dict.fromkeys(g.first.models[role].model for g in finished if role in g.first.models)) > 1:
            notes.append(f"The {role.replace('llm', 'LLM')} is not the same throughout: {abridged(models)}.")
    if unparsed := [group for group in finished if any(_has_unparsed(group, column) for column in columns)]:
        most = max(group.mean_and_spread("unparsed")[0] or 0 for group in unparsed)
        notes.append(f"* Up to {round(most, 1):g} unparsed answers count as wrong.")
    return notes + truth.mark_notes(groups, columns)


def _span(ordered: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
