"""The verdicts, tables and plots of the page on the two papers."""

import io
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cbmbench.accounting.prices import stand_in_price
from cbmbench.papers.claims import Finding
from cbmbench.papers.gaps import MEASURES
from cbmbench.papers.layout import Slot
from cbmbench.papers.table import heading_name
from cbmbench.papers.verdicts import LEAST_SEEDS
from cbmbench.results.groups import Group
from cbmbench.tables.drawing import COLOURS, STYLE
from cbmbench.tables.plots import GREY, plot_against
from tools.results_page.stored import StoredTable

PRICE_AS = "openai:gpt-6-sol"
ROW_INCHES, NAME_WIDTH = 0.3, 66


def cost_plot(table: StoredTable) -> bytes:
    entries = [entry for entry in table.measured if entry.slot.to_run.figure == "accuracy"]
    groups = [Group(entry.cells, _method_name(entry.slot)) for entry in entries]
    plot = plot_against("cost", groups, price_as=stand_in_price(PRICE_AS, None))
    points = [point._replace(series=re.sub(r", \d+ shots$", "", point.series)) for point in plot.points]
    return replace(plot, points=points).render()


def _method_name(slot: Slot) -> str:
    name = heading_name(tuple(heading for heading in (*slot.row, *slot.column) if heading.method), slot)
    # The shots that stand in for a whole split differ by data set, and would split the method's row.
    return re.sub(r"\d+-shot", "600 rows", name) if slot.in_paper.options.get("shots") == "all" else name


def effects_plot(by_paper: Mapping[str, Sequence[Finding]]) -> bytes:
    """A row for each claim and rival, and a panel for each paper and unit."""
    import matplotlib
    from matplotlib.figure import Figure

    panels: dict[tuple[str, str], list[Finding]] = {}
    for paper, finding in ((paper, finding) for paper, found in by_paper.items() for finding in found):
        if finding.effects:
            panels.setdefault((paper, MEASURES[finding.claim.measure].unit), []).append(finding)
    heights, target = [sum(len(finding.effects) for finding in found) for found in panels.values()], io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure((10, ROW_INCHES * sum(heights) + 0.7 * len(panels) + 0.4), layout="constrained")
        all_axes = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
        for axes, ((paper, unit), found) in zip(all_axes, panels.items(), strict=True):
            rows = [(finding, effect) for finding in found for effect in finding.effects]
            for row, (_, effect) in enumerate(rows):
                if effect.seeds >= LEAST_SEEDS:
                    axes.plot(effect.mean.interval(), [row, row], color=COLOURS[0])
            means, published = [effect.mean.value for _, effect in rows], [effect.published for _, effect in rows]
            axes.plot(means, range(len(rows)), "o", color=COLOURS[0], label="Here, with its 95% interval")
            axes.plot(published, range(len(rows)), "x", color=COLOURS[1], label="Published")
            axes.axvline(0, color=GREY, linewidth=0.8)
            names = [
                textwrap.fill(finding.claim.text + f" ({effect.rival})" * (len(finding.effects) > 1), NAME_WIDTH)
                for finding, effect in rows
            ]
            axes.set_yticks(range(len(rows)), names, size=8)
            axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{paper}: {unit}")
        figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
        figure.savefig(target, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return target.getvalue()
