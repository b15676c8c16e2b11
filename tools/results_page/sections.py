"""The generated parts of the pages, as Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from cbmbench.accounting.prices import stand_in_price
from cbmbench.formats import NOT_APPLICABLE, Table
from cbmbench.metrics.statistics import Gap
from cbmbench.papers.layout import Slot
from cbmbench.papers.spec import read_table
from cbmbench.papers.table import heading_name
from cbmbench.results.groups import Group
from cbmbench.tables.plots import plot_against
from tools.results_page.claims import Claim
from tools.results_page.stored import FOLDER, StoredTable
from tools.results_page.verdicts import Comparison, verdict, with_enough_seeds

PRICE_AS = "openai:gpt-6-sol"


def claims_table(claims: Sequence[Claim], tables: Mapping[str, StoredTable]) -> str:
    rows = []
    for claim in claims:
        comparisons = claim.comparisons(tables[claim.table])
        rows.append([claim.text, verdict(comparisons, claim.floor), claim.table, _evidence(claim, comparisons)])
    return compact(Table(["Claim", "Verdict", "Table", "Measured"], rows, 4).markdown())


def _evidence(claim: Claim, comparisons: Sequence[Comparison]) -> str:
    """Only what has enough seeds gets an interval."""
    judged = with_enough_seeds(comparisons)
    by_dataset: dict[str, list[str]] = {}
    for comparison in (comparison for comparison in comparisons if comparison.gaps):
        texts = [
            gap_text(gap, len(judged)) if comparison in judged else f"{gap.value:+,.1f}" for gap in comparison.gaps
        ]
        by_dataset.setdefault(comparison.dataset, []).append(f"{comparison.rival} {' and '.join(texts)}".strip())
    shown = "; ".join(f"{dataset} {', '.join(texts)}" for dataset, texts in by_dataset.items())
    return f"{claim.unit}: {shown}." if shown else "The stored runs do not measure it."


def table_links(tables: Iterable[StoredTable]) -> list[str]:
    return [f"[{table.id}]({FOLDER}/{table.id}.md): {read_table(table.id).title}" for table in tables]


def accuracy_groups(table: StoredTable) -> list[Group]:
    slots = [slot for slot in table.slots if slot.to_run.figure == "accuracy"]
    return [Group(cells, _method_name(slot)) for slot in slots if (cells := table.cells_of(slot))]


def headline(table: StoredTable) -> str:
    """Accuracy alone, for the methods and data sets that have run."""
    figures: dict[str, dict[str, str]] = {}
    datasets = {}
    for slot in table.slots:
        if slot.to_run.figure == "accuracy" and (cells := table.cells_of(slot)):
            dataset = next(heading.name for heading in (*slot.row, *slot.column) if heading.dataset)
            datasets[dataset] = f"{dataset}, {cells[0].result.n_test:,} rows"
            mean = Group(cells, "").mean_and_spread("accuracy")[0]
            figures.setdefault(_method_name(slot), {})[dataset] = f"{mean:.3f}"
    rows = [
        [name, *(by_dataset.get(dataset, NOT_APPLICABLE) for dataset in datasets)]
        for name, by_dataset in figures.items()
    ]
    return compact(Table([table.id, *datasets.values()], rows, 1).markdown()) if rows else ""


def write_plot(table: StoredTable, target: Path) -> None:
    price = stand_in_price(PRICE_AS, None)
    target.write_bytes(plot_against("cost", accuracy_groups(table), price_as=price).render())


def _method_name(slot: Slot) -> str:
    name = heading_name(tuple(heading for heading in (*slot.row, *slot.column) if heading.method), slot)
    # The shots that stand in for a whole split differ by data set, and would split the method's row.
    return re.sub(r"\d+-shot", "600 rows", name) if slot.in_paper.options.get("shots") == "all" else name


def gap_text(gap: Gap, comparisons: int) -> str:
    reach = gap.half_width(comparisons)
    return f"{gap.value:+.1f} ± {reach:.1f}" if reach else f"{gap.value:+,.0f}"


def compact(markdown: str) -> str:
    """Without the padding that only a terminal needs."""
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", markdown))


def mean_text(groups: Sequence[Group], figure: str) -> str:
    """Over the seeds, and then over the groups."""
    means = [mean for group in groups if (mean := group.mean_and_spread(figure)[0]) is not None]
    return f"{fmean(means):.3f}" if len(means) == len(groups) else NOT_APPLICABLE


def control_text(group: Group, kind: str, figure: str) -> str:
    controls = (control for control in group.controls if control.first.control == kind)
    return next((mean_text([control], figure) for control in controls), NOT_APPLICABLE)
