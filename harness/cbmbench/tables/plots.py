"""Plots as SVG. Names are drawn as typed, never as TeX."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.tables.formats import plain
from cbmbench.tables.groups import Group
from cbmbench.tables.leaderboard import Standing

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "cbmbench",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
MARKERS = "osD^vP*X"
PANELS_IN_A_ROW = 3
LEGEND_WIDTH = 40


@contextmanager
def panels(count: int, target: io.StringIO) -> Iterator[list[Any]]:
    """Axes to draw on. Their labelled series get one legend, and the figure is written to `target`."""
    import matplotlib
    from matplotlib.figure import Figure

    columns, rows = min(count, PANELS_IN_A_ROW), -(-count // PANELS_IN_A_ROW)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text
        figure = Figure(figsize=(2.4 + 3.6 * columns, 3.2 * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        yield axes
        series = {label: line for panel in axes for line, label in zip(*panel.get_legend_handles_labels(), strict=True)}
        figure.legend(series.values(), series.keys(), loc="outside right upper", frameon=False)
        figure.savefig(target, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def accuracy_against_cost(ranked: Sequence[Standing], price_as: tuple[str, Price] | None) -> str:
    """One panel a data set. Where dollars are unknown or all 0, tokens stand in."""
    costs = [_dollars(standing.group, price_as) for standing in ranked]
    unit = f"Dollars, priced as {price_as[0]}" if price_as else "Dollars without the cache"
    if None in costs or not any(costs):
        costs, unit = [sum(_tokens(standing.group)) for standing in ranked], "LLM and annotator tokens"
    amounts = [cost or 0.0 for cost in costs]
    datasets = list(dict.fromkeys(standing.group.first.dataset for standing in ranked))
    names = list(dict.fromkeys(standing.group.name for standing in ranked))
    least = min(filter(None, amounts), default=1)
    target = io.StringIO()
    with panels(len(datasets), target) as axes:
        for standing, amount in zip(ranked, amounts, strict=True):
            number = names.index(standing.group.name)
            reach = [
                [max(standing.accuracy - standing.interval[0], 0)],
                [max(standing.interval[1] - standing.accuracy, 0)],
            ]
            style = {"fmt": MARKERS[number % len(MARKERS)], "color": f"C{number % 10}", "elinewidth": 0.8}
            panel = axes[datasets.index(standing.group.first.dataset)]
            panel.errorbar(amount, standing.accuracy, reach, label=_legend_entry(standing.group.name), **style)
        for panel, dataset in zip(axes, datasets, strict=True):
            panel.set_xscale("symlog", linthresh=10 ** int(f"{least:e}".partition("e")[2]), linscale=0.5)
            panel.set(
                title=plain(dataset), xlabel=unit, ylabel="Accuracy", xlim=(-least / 10, 3 * max(least, *amounts))
            )
            panel.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    return target.getvalue()


def _legend_entry(name: str) -> str:
    # Matplotlib hides a label that starts with an underscore, so each line starts with a space.
    return textwrap.fill(plain(name), LEGEND_WIDTH, initial_indent=" ", subsequent_indent=" ")


def _tokens(group: Group) -> tuple[float, float]:
    return group.mean_and_spread("input_tokens")[0] or 0.0, group.mean_and_spread("output_tokens")[0] or 0.0


def _dollars(group: Group, price_as: tuple[str, Price] | None) -> float | None:
    return price_as[1].of(*map(round, _tokens(group))) if price_as else group.mean_and_spread("cost_usd")[0]
