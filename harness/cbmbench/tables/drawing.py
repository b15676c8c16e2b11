"""Panels, legends and labels for plots. Names are drawn as typed, never as TeX."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

from cbmbench.formats import plain

log = logging.getLogger(__name__)

PLOT_FORMATS = ("pdf", "svg", "png")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "cbmbench",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "savefig.dpi": 200,
}
# For the scripts that matplotlib's own font lacks, where they are installed.
MORE_FONTS = (
    "Noto Sans CJK",
    "Noto Sans Thai",
    "Noto Sans Devanagari",
    "Arial Unicode",
    "Microsoft YaHei",
    "Malgun Gothic",
)
NO_DATES = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate",), "png": ()}
MARKERS = "osD^vP*X"
# Dark enough to be read as text.
COLOURS = ("#1f63b5", "#c8540a", "#1d7f3c", "#b3212e", "#7048a8", "#7a4b3a", "#b02f86", "#0b7c8a", "#6b6b00")
PANELS_IN_A_ROW = 3
PANEL_INCHES = 4.4, 3.5
LEGEND_WIDTH, LABEL_WIDTH = 44, 24
LEGEND_LINE_INCHES = 0.2


@contextmanager
def panels(count: int, target: io.BytesIO, format: str = "svg") -> Iterator[list[Any]]:
    """Axes to draw on. Their labelled series get one legend below, and the figure is written to `target`."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    columns, rows = min(count, PANELS_IN_A_ROW), -(-count // PANELS_IN_A_ROW)
    fonts = [
        "sans-serif",
        *sorted(name for name in get_font_names() if name.startswith(MORE_FONTS) and format != "svg"),
    ]
    with matplotlib.rc_context(STYLE | {"font.family": fonts}), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(figsize=(PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
        FigureCanvasAgg(figure)
        axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        yield axes
        series = {label: line for panel in axes for line, label in zip(*panel.get_legend_handles_labels(), strict=True)}
        if series:
            across = columns * (2 if max(map(len, series)) < LEGEND_WIDTH // 2 else 1)
            lines = sum(label.count("\n") + 1 for label in series)
            figure.set_figheight(figure.get_figheight() + LEGEND_LINE_INCHES * -(-lines // across))
            figure.legend(series.values(), series.keys(), loc="outside lower center", ncols=across, frameon=False)
        figure.savefig(target, format=format, metadata=dict.fromkeys(NO_DATES[format]))
    if format != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("No installed font has some of the names' letters. An SVG file leaves them to its viewer's fonts.")


def series_style(number: int) -> dict[str, str]:
    return {"marker": MARKERS[number % len(MARKERS)], "color": COLOURS[number % len(COLOURS)]}


def legend_entry(name: str) -> str:
    # Matplotlib hides a label that starts with an underscore, so each line starts with a space.
    return textwrap.fill(plain(name), LEGEND_WIDTH, initial_indent=" ", subsequent_indent=" ")


def label_points(panel: Any, labels: Sequence[tuple[str, float, float, str]]) -> None:
    """Write each (name, x, y, colour) at the nearest free place beside its point. Call it once the limits are set."""
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox

    panel.figure.draw_without_rendering()
    frame, centres = panel.get_window_extent(), panel.transData.transform([(x, y) for _, x, y, _ in labels])
    taken = [Bbox([centre - 6, centre + 6]) for centre in centres]
    taken += [text.get_window_extent() for text in panel.texts]
    sides = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))
    for name, x, y, colour in labels:
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 4}
        text = textwrap.fill(plain(name), LABEL_WIDTH)
        label = panel.annotate(text, (x, y), (0, 0), textcoords="offset points", color=colour, size=9, arrowprops=line)
        label.set_in_layout(False)

        def moved(place: tuple[int, tuple[int, int]], label: Any = label) -> Any:
            reach, (right, up) = place
            label.set(position=(reach * right, reach * up))
            label.set(ha=("center", "left", "right")[right], va=("center", "bottom", "top")[up])
            label.arrow_patch.set_visible(reach > 10)
            label.update_positions(panel.figure.canvas.get_renderer())
            return Text.get_window_extent(label)

        def clashes(place: tuple[int, tuple[int, int]]) -> int:
            box = moved(place)
            is_inside = frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1)
            return box.count_overlaps(taken) + 2 * (not is_inside)

        taken.append(moved(min(product((6, 16, 28, 42), sides), key=clashes)))
