"""A table's Markdown page: only the rows and columns in which something ran, and its set-up stated once."""

from collections.abc import Iterator, Sequence

from cbmbench.formats import markdown_text
from cbmbench.papers.measure import NOT_RUN, Measured
from cbmbench.papers.set_up import set_up_section
from cbmbench.papers.table import PaperTable, heading_name, place_of

SIDES = ("row", "column")


def table_page(table: PaperTable) -> str:
    title = f"# {markdown_text(table.title)}"
    ran = [entry for entry in table.measured if entry.text != NOT_RUN]
    if not ran:
        return f"{title}\n\nNone of its cells has run.\n"
    kept = [entry for entry in table.measured if not any(_empty_groups(entry, ran))]
    left_out = dict.fromkeys(name for entry in table.measured for name in _empty_groups(entry, ran))
    notes = [f"These did not run, and are left out: {'; '.join(left_out)}."] if left_out else []
    figures, *statistics = (part.markdown() for part in PaperTable(table.layout, kept).tables(notes))
    parts = [title, figures]
    if set_up := set_up_section(table.layout, kept):
        parts += ["## Set-up", set_up]
    if statistics:
        parts.insert(
            1 if table.findings else len(parts),
            "\n\n".join(
                ["## Verdicts", *statistics, "## Accuracy"] if table.findings else ["## Statistics", *statistics]
            ),
        )
    return "\n\n".join(parts) + "\n"


def _empty_groups(entry: Measured, ran: Sequence[Measured]) -> Iterator[str]:
    """The names of the widest groups of rows, and of columns, that hold this entry and nothing that ran."""
    for side in SIDES:
        headings = getattr(entry.slot, side)
        for depth in range(1, len(headings) + 1):
            if all(place_of(getattr(other.slot, side)[:depth]) != place_of(headings[:depth]) for other in ran):
                yield heading_name(headings[:depth], entry.slot)
                break
