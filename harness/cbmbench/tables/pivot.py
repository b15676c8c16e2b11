"""Methods by data sets, with the best in bold: the table of a paper."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cbmbench.errors import abridged
from cbmbench.results import StoredCell
from cbmbench.tables import truth
from cbmbench.tables.figures import Figure, find_figure
from cbmbench.tables.formats import NOT_APPLICABLE, Bold, Table, as_records
from cbmbench.tables.groups import Group, group_cells, settings_of, shots_order, with_shots_in_names


def pivot_table(cells: Sequence[StoredCell], format: str, chosen: Sequence[str]) -> str:
    groups = group_cells(cells)
    figures = [find_figure(key, groups) for key in chosen or ["accuracy"]]
    placed = {
        (group.name, _heading(group, groups)): group for group in with_shots_in_names(sorted(groups, key=shots_order))
    }
    methods, datasets = (list(dict.fromkeys(names)) for names in zip(*placed, strict=True))
    columns = [(dataset, figure) for dataset in datasets for figure in figures]
    if format in ("csv", "json"):
        values = [
            {"variant": method}
            | {
                f"{dataset} {figure.key}{suffix}": value
                for dataset, figure in columns
                for suffix, value in zip(
                    ("", "_sd"), _mean_and_spread(placed.get((method, dataset)), figure), strict=True
                )
            }
            for method in methods
        ]
        return as_records(values, format)

    texts = [_column([placed.get((method, dataset)) for method in methods], figure) for dataset, figure in columns]
    rows = [list(row) for row in zip(methods, *texts, strict=True)]
    is_alone = len(figures) == 1
    header = [dataset if is_alone else f"{dataset}: {figure.title}" for dataset, figure in columns]
    table = Table(["Method", *header], rows, 1, _notes(groups, figures))
    if format == "markdown":
        return table.markdown()
    if is_alone:
        return table.latex_float()
    under_spans = replace(table, header=["Method", *(figure.title for _, figure in columns)])
    return under_spans.latex_float([(dataset, len(figures)) for dataset in datasets])


def _heading(group: Group, groups: Sequence[Group]) -> str:
    """Figures from other rows of a data set get a column of their own."""
    alike = pd.DataFrame([settings_of(other.first) for other in groups if other.first.dataset == group.first.dataset])
    settings = settings_of(group.first)
    shown = {"split": settings["split"], "rows": f"{group.first.n_test:,} rows", "data": f"data {settings['data']}"}
    marks = [text for name, text in shown.items() if alike[name].nunique() > 1]
    return group.first.dataset + (f" ({', '.join(marks)})" if marks else "")


def _mean_and_spread(group: Group | None, figure: Figure) -> tuple[float | None, float | None]:
    return (figure.entry(group).value, figure.spread(group)) if group else (None, None)


def _column(groups: Sequence[Group | None], figure: Figure) -> list[str]:
    """Bold is the best of those that were given as much, and whatever prints the same. A control is never the best."""
    entries = [figure.entry(group) if group else truth.Entry(NOT_APPLICABLE) for group in groups]
    texts = [entry.text + "*" * _has_unparsed(group, figure) for group, entry in zip(groups, entries, strict=True)]
    by_people = [figure.key == "truth" and group is not None and truth.has_people_labels(group) for group in groups]
    contests: dict[object, dict[int, float]] = {}
    for row, (group, entry) in enumerate(zip(groups, entries, strict=True)):
        if group and entry.value is not None and figure.better and not group.first.control:
            given = group.first.shots, bool(group.first.n_unlabelled)
            contests.setdefault((*given, by_people[row]), {})[row] = entry.value
            texts[row] += " (judge)" * (any(by_people) and not by_people[row])
    for values in (values for values in contests.values() if len(values) > 1):
        best = figure.show(max(values.values(), key=lambda value: figure.better * value))
        for row in (row for row, value in values.items() if figure.show(value) == best):
            texts[row] = Bold(texts[row])
    return texts


def _has_unparsed(group: Group | None, figure: Figure) -> bool:
    return group is not None and figure.key in ("accuracy", "macro_f1") and group.has_unparsed


def _notes(groups: Sequence[Group], figures: Sequence[Figure]) -> list[str]:
    finished = [group for group in groups if not group.finished.empty] or groups
    seeds, shots = sorted({len(group.finished) for group in finished}), {group.first.shots for group in finished}
    sizes, splits = sorted({g.first.n_test for g in finished}), dict.fromkeys(g.first.eval_split for g in finished)
    what = f"{abridged(figure.title for figure in figures)} on {_span(sizes)} {' or '.join(splits)} texts"
    if len(shots) == 1:
        what += ", with all training rows" if "all" in shots else f", at {min(shots)} shots per class"
    notes = [
        f"{what}.",
        f"Mean ± standard deviation over {_span(seeds)} seeds." if seeds[-1] > 1 else "One seed.",
        "The best is in bold." if len(shots) == 1 else "The best for each number of shots is in bold.",
    ]
    if len({bool(group.first.n_unlabelled) for group in finished}) > 1:
        notes.append("Methods with unlabelled texts compete only with each other.")
    if "truth" in (figure.key for figure in figures):
        sources = dict.fromkeys(filter(None, (group.first.metrics.reference_labels for group in finished)))
        named = " or ".join("people's" if source == "people" else "a model's" for source in sources) or "reference"
        notes.append(
            f"The AUC is against {named} concept labels; chance is 0.5, and brackets count the concepts covered."
        )
    for role in ("llm", "annotator", "embedder"):
        if len(models := dict.fromkeys(g.first.models[role].model for g in finished if role in g.first.models)) > 1:
            notes.append(f"The {role.replace('llm', 'LLM')} is not the same throughout: {abridged(models)}.")
    if unparsed := [group for group in finished if any(_has_unparsed(group, figure) for figure in figures)]:
        most = max(group.mean_and_spread("unparsed")[0] or 0 for group in unparsed)
        notes.append(f"* Up to {round(most, 1):g} unparsed answers count as wrong.")
    return notes + truth.mark_notes(groups, [figure.entry for figure in figures])


def _span(ordered: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
