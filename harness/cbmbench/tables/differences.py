"""Choose among stored cells, and set methods against one of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from cbmbench.errors import InputError, abridged, unknown_name
from cbmbench.formats import Columns, Table, as_records
from cbmbench.metrics.statistics import paired_gap, paired_test
from cbmbench.results.cells import StoredCell
from cbmbench.tables.leaderboard import Standing, interval_notes, outcomes_of

FIELDS = {"data set": ("dataset",), "method": ("method", "variant"), "number of shots": ("shots",)}


def filtered(cells: Sequence[StoredCell], wanted: Mapping[str, Sequence[str] | None]) -> list[StoredCell]:
    """`wanted` has the values to keep for some of `FIELDS`."""
    for kind, names in ((kind, names) for kind, names in wanted.items() if names):
        values = [{str(getattr(cell.result, field)) for field in FIELDS[kind]} for cell in cells]
        if strange := set(names) - (known := set().union(*values)):
            raise unknown_name(kind, min(strange), known)
        cells = [cell for cell, own in zip(cells, values, strict=True) if own & set(names)]
    return list(cells)


def differences_report(ranked: Sequence[Standing], against: str, format: str) -> str:
    """Each method's lead over the one that is named, on the rows and seeds that they share."""
    records = []
    for comparison in dict.fromkeys(standing.comparison for standing in ranked):
        groups = [standing.group for standing in ranked if standing.comparison == comparison]
        named = [group for group in groups if group.name == against]
        if (
            len(named := named or [group for group in groups if against in (group.first.method, group.first.variant)])
            > 1
        ):
            raise InputError(f"--against {against} fits {abridged(group.name for group in named)}. Give one of these.")
        for group, base in ((group, base) for base in named for group in groups if group is not base):
            sides = outcomes_of(group.cells), outcomes_of(base.cells)
            if gap := paired_gap(*sides):
                low, high = (end / 100 for end in gap.interval())
                records.append(
                    {"dataset": group.first.dataset, "variant": group.name, "against": base.name}
                    | {"difference": gap.value / 100, "low": low, "high": high, "p_value": paired_test(*sides)}
                )
    if not records:
        raise InputError(
            f"No other method shares rows and a seed with '{against}'. 'cbmbench table' lists the methods."
        )
    if format in ("csv", "json"):
        return as_records(records, format)
    right: Columns[Any] = {
        f"Points over {against}": lambda row: f"{100 * row['difference']:+.1f}",
        "95% interval": lambda row: f"{100 * row['low']:+.1f} to {100 * row['high']:+.1f}",
        "p": lambda row: "< 0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}",
    }
    names: Columns[Any] = {"Data set": lambda row: row["dataset"], "Method": lambda row: row["variant"]}
    notes = [
        "Each interval and p-value stands by itself, without a correction for their number.",
        *interval_notes(ranked),
    ]
    return Table.of(records, names, right, notes).render(format)
