"""A figure against shots, a parameter, cost, interventions or truth, in one panel for each data set."""

import io
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cbmbench.accounting.prices import Price
from cbmbench.errors import InputError, unknown_name
from cbmbench.formats import plain, shown_value
from cbmbench.metrics.interventions import MOST_CORRECTIONS
from cbmbench.metrics.registry import CURVES
from cbmbench.results.groups import Group, with_shots_in_names
from cbmbench.tables import truth
from cbmbench.tables.columns import COLUMNS, Column
from cbmbench.tables.drawing import LABEL_WIDTH, label_points, legend_entry, panels, series_style

AXES = ("methods", "shots", "cost", "interventions", "truth")
TITLE_WIDTH = 36
CHANCE_AUC = 0.5
GREY = "#59616e"
# Beyond this ratio of the largest value to the smallest, an axis is logarithmic.
LOG_FROM = 15


class Point(NamedTuple):
    """Without an `x`, it is a level across the panel."""

    dataset: str
    series: str
    x: Any
    y: float
    spread: float | None


@dataclass(frozen=True)
class Plot:
    points: Sequence[Point]
    x_title: str
    y_title: str
    draw: Callable[[Any, Sequence[Point], Sequence[str]], None]

    def render(self, format: str = "svg") -> bytes:
        datasets = list(dict.fromkeys(point.dataset for point in self.points))
        names = list(dict.fromkeys(point.series for point in self.points))
        has_bars = any(point.spread for point in self.points)
        target = io.BytesIO()
        with panels(len(datasets), target, format) as axes:
            for panel, dataset in zip(axes, datasets, strict=True):
                titles = [self.x_title, plain(self.y_title)]
                titles[bool(self.y_title)] += " (± SD over seeds)" if has_bars else ""
                panel.set(title=textwrap.fill(plain(dataset), TITLE_WIDTH), xlabel=titles[0], ylabel=titles[1])
            for panel, dataset in zip(axes, datasets, strict=True):
                self.draw(panel, [point for point in self.points if point.dataset == dataset], names)
        return target.getvalue()

    def by_dataset(self) -> list["Plot"]:
        """Of those that have more than levels."""
        datasets = dict.fromkeys(point.dataset for point in self.points if point.x is not None)
        return [replace(self, points=[point for point in self.points if point.dataset == name]) for name in datasets]


def plot_against(
    axis: str, groups: Sequence[Group], column: Column = COLUMNS["accuracy"], price_as: tuple[str, Price] | None = None
) -> Plot:
    """Controls are left out. An `axis` that is none of `AXES` is a parameter."""
    groups = [group for group in groups if not group.first.control and column(group).value is not None]
    if not groups:
        raise InputError(f"No finished cell of these runs has the figure {column.key}. 'cbmbench table' shows them.")
    # Shots that differ only between panels would give one method several markers.
    is_mixed = len({(g.first.dataset, g.first.shots) for g in groups}) > len({g.first.dataset for g in groups})
    groups = _named_apart(with_shots_in_names(groups) if is_mixed and axis != "shots" else groups)

    def points(x_of: Callable[[Group], Any], name_of: Callable[[Group], str] = lambda group: group.name) -> list[Point]:
        return [Point(g.first.dataset, name_of(g), x_of(g), column(g).value or 0, column.spread(g)) for g in groups]

    if axis == "methods":
        found = points(lambda group: truth.true_reasons(group).value if column.key == "accuracy" else None)
        return Plot(found, column.metric.title, "", _draw_methods)
    if axis == "shots":
        return Plot(points(lambda group: group.first.shots), "Shots per class", column.metric.title, _draw_curves)
    if axis == "cost":
        x_of, unit = _cost(groups, price_as)
        return Plot(points(x_of), unit, column.metric.title, _draw_costs)
    if axis == "interventions":
        return _interventions(groups, column)
    if axis == "truth":
        reader, title, draw = _truth(groups)
        with_people = {group.first.dataset for group in groups if truth.has_people_labels(group)}

        def name_of(group: Group) -> str:
            if reader(group).value is None:
                return f"{group.name} (no concept figure)"
            is_by_judge = group.first.dataset in with_people and not truth.has_people_labels(group)
            return f"{group.name} (judge)" if is_by_judge else group.name

        found = points(lambda group: reader(group).value, name_of)
        levels = {
            g.first.dataset: g.mean_and_spread("majority_accuracy")[0] for g in groups if column.key == "accuracy"
        }
        found += [
            Point(name, "always the commonest class", None, level, None) for name, level in levels.items() if level
        ]
        return Plot(found, title, column.metric.title, draw)
    if axis not in (parameters := {name for group in groups for name in group.first.params}):
        raise unknown_name("axis or parameter", axis, {*AXES, *parameters})

    def value(group: Group) -> Any:
        found = group.first.params.get(axis)
        return None if axis not in group.first.params else found if _is_number(found) else shown_value(found)

    return Plot(points(value, lambda group: _without(group, axis)), plain(axis), column.metric.title, _draw_curves)


def default_axis(groups: Sequence[Group]) -> str:
    return "shots" if len({group.first.shots for group in groups}) > 1 else "methods"


def has_truth(groups: Sequence[Group]) -> bool:
    columns = truth.true_reasons, truth.concept_metric("auc_within_classes"), truth.passed
    return any(reader(group).value is not None for group in groups if not group.first.control for reader in columns)


def _named_apart(groups: Sequence[Group]) -> list[Group]:
    """No line joins figures from different scored rows."""

    def rows(group: Group) -> str:
        return f"{group.first.n_test:,} {group.first.eval_split} rows"

    def differ(group: Group) -> bool:
        return any(rows(g) != rows(group) for g in groups if g.first.dataset == group.first.dataset)

    return [replace(group, name=f"{group.name}, {rows(group)}") if differ(group) else group for group in groups]


def _without(group: Group, parameter: str) -> str:
    """The variant's name without that setting."""
    setting = re.escape(f"{parameter}={shown_value(group.first.params.get(parameter))}")
    return re.sub(rf"\[{setting}\]|(?<=\[){setting},|,{setting}(?=[,\]])", "", group.name)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _cost(groups: Sequence[Group], price_as: tuple[str, Price] | None) -> tuple[Callable[[Group], float], str]:
    """Where dollars are unknown or all 0, tokens stand in."""

    def tokens(group: Group) -> list[int]:
        return [round(group.mean_and_spread(name)[0] or 0) for name in ("input_tokens", "output_tokens")]

    def dollars(group: Group) -> float | None:
        return price_as[1].of(*tokens(group)) if price_as else group.mean_and_spread("cost_usd")[0]

    if None in (costs := list(map(dollars, groups))) or not any(costs):
        return lambda group: sum(tokens(group)), "LLM and annotator tokens"
    unit = f"Dollars, priced as {plain(price_as[0])}" if price_as else "Dollars without the cache"
    return lambda group: dollars(group) or 0.0, unit


def _interventions(groups: Sequence[Group], column: Column) -> Plot:
    if column.key != "accuracy":
        raise InputError("Only accuracy is stored for each number of interventions. Leave out --figure.")
    points = [
        Point(group.first.dataset, group.name, count, mean, spread)
        for group in groups
        for count in range(MOST_CORRECTIONS + 1)
        for mean, spread in [group.mean_and_spread(CURVES[0], count)]
        if mean is not None
    ]
    if not points:
        raise InputError(
            "No cell of these runs has interventions. They need a concept method, and people's labels or the judge's."
        )
    return Plot(points, "Wrong concepts corrected in a text", column.metric.title, _draw_curves)


def _truth(groups: Sequence[Group]) -> tuple[truth.Reader, str, Callable[..., None]]:
    if not has_truth(groups):
        raise InputError(
            "No cell of these runs has scored or checked concepts. Run a concept method with the judge on."
        )
    if any(truth.true_reasons(group).value is not None for group in groups if not group.first.control):
        return truth.true_reasons, "True reasons →\n(share of texts with a confirmed reason)", _draw_labelled
    auc = truth.concept_metric("auc_within_classes")
    scored = [group for group in groups if auc(group).value is not None]
    if not scored or any(group.first.is_final_model and group.first.concept_checks for group in groups):
        return truth.passed, "Truer concepts →\n(share that passes the check)", _draw_labelled
    sources = dict.fromkeys("people" if truth.has_people_labels(group) else "the judge" for group in scored)
    return auc, f"Truer concepts →\n(AUC within classes, against {' or '.join(sources)})", _draw_against_chance


def _draw_methods(panel: Any, points: Sequence[Point], names: Sequence[str]) -> None:
    """A row for each method, the best on top. A point's x is its share of true reasons, if it has one."""
    ranked = sorted(points, key=lambda point: point.y)
    rows, bars = range(len(ranked)), [point.spread or 0 for point in ranked]
    panel.errorbar(
        [point.y for point in ranked], rows, xerr=bars if any(bars) else None, linestyle="", **series_style(0)
    )
    if reasons := [(point.x, row) for row, point in enumerate(ranked) if point.x is not None]:
        panel.plot(*zip(*reasons, strict=True), linestyle="", fillstyle="none", label="True reasons", **series_style(1))
    panel.set_yticks(
        rows, [textwrap.shorten(plain(point.series), 2 * LABEL_WIDTH - 14, placeholder="…") for point in ranked], size=8
    )
    panel.set_ylim(-0.6, len(ranked) - 0.4)
    panel.grid(axis="y", color="#eef1f6")


def _draw_curves(panel: Any, points: Sequence[Point], names: Sequence[str]) -> None:
    values = list(dict.fromkeys(point.x for point in points if point.x is not None))
    numbers = sorted(filter(_is_number, values))
    values = [*numbers, *(value for value in values if not _is_number(value))]
    places = {value: value if values == numbers else at for at, value in enumerate(values)}
    for number, name in enumerate(names):
        style = series_style(number) | {"label": legend_entry(name)}
        line = [point for point in points if point.series == name]
        for level in (point for point in line if point.x is None):
            panel.axhline(level.y, linestyle="--", linewidth=1, **(style | {"marker": ""}))
        if line := sorted((point for point in line if point.x is not None), key=lambda point: places[point.x]):
            xs, ys, bars = zip(*((places[point.x], point.y, point.spread or 0) for point in line), strict=True)
            panel.errorbar(xs, ys, bars if any(bars) else None, elinewidth=0.8, markersize=5, **style)
    if numbers and values == numbers and 0 < numbers[0] * LOG_FROM < numbers[-1]:
        panel.set_xscale("log")
        panel.minorticks_off()
    if len(values) <= 12 or values != numbers:
        panel.set_xticks(list(places.values()), [f"{x:g}" if _is_number(x) else plain(x) for x in values])


def _draw_points(panel: Any, points: Sequence[Point], names: Sequence[str], in_legend: bool) -> None:
    for point in points:
        style = series_style(names.index(point.series)) | ({"label": legend_entry(point.series)} if in_legend else {})
        _, _, bars = panel.errorbar(point.x, point.y, point.spread, linestyle="", elinewidth=1, **style)
        for bar in bars:
            bar.set_alpha(0.3)


def _draw_costs(panel: Any, points: Sequence[Point], names: Sequence[str]) -> None:
    _draw_points(panel, points, names, in_legend=True)
    least = min(filter(None, (point.x for point in points)), default=1)
    panel.set_xscale("symlog", linthresh=10 ** int(f"{least:e}".partition("e")[2]), linscale=0.5)
    panel.set_xlim(-least / 10, 3 * max(least, *(point.x for point in points)))
    panel.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}" if value < 1e4 else f"{value / 1000:,.10g}k")


def _draw_against_chance(panel: Any, points: Sequence[Point], names: Sequence[str]) -> None:
    lowest = min([CHANCE_AUC, *(point.x for point in points if point.x is not None)])
    panel.axvspan(0, CHANCE_AUC, color="#eef1f6", zorder=0)
    place = panel.get_xaxis_transform()
    panel.text(
        CHANCE_AUC - 0.004,
        0.5,
        "no better than chance",
        transform=place,
        rotation=90,
        ha="right",
        va="center",
        color=GREY,
        size=8,
    )
    _draw_labelled(panel, points, names, lowest - 0.04)


def _draw_labelled(panel: Any, points: Sequence[Point], names: Sequence[str], left: float = -0.05) -> None:
    """Names stand beside their points. Of the methods without an x, the best is a level to compare with."""
    placed = [point for point in points if point.x is not None]
    _draw_points(panel, placed, names, in_legend=False)
    labels = [(p.series, p.x, p.y, series_style(names.index(p.series))["color"]) for p in placed]
    if level := max((point for point in points if point.x is None), key=lambda point: point.y, default=None):
        panel.axhline(level.y, linestyle="--", linewidth=1, color=GREY)
        name = textwrap.fill(plain(level.series), LABEL_WIDTH + 6)
        panel.annotate(name, (1.03, level.y), (0, 3), textcoords="offset points", ha="right", color=GREY, size=9)
    shown = [point.y for point in [*placed, *filter(None, [level])]]
    margin = max(0.15 * (max(shown) - min(shown)), 0.02)
    panel.set(xlim=(left, 1.03), ylim=(min(shown) - margin, max(shown) + margin))
    label_points(panel, labels)
