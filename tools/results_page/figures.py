"""Tables of stored cells, as Markdown."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from cbmbench.formats import Table, share, with_spread
from cbmbench.results.groups import Group
from cbmbench.tables import truth

Shows = Callable[[Group], str]


def compact(table: Table) -> str:
    """Without its notes, and without the padding that only a terminal needs."""
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", replace(table, notes=[]).markdown()))


def mean(key: str) -> Shows:
    return lambda group: share(group.mean_and_spread(key)[0])


def spread(key: str) -> Shows:
    def show(group: Group) -> str:
        value, deviation = group.mean_and_spread(key)
        return share(value) if value is None else with_spread(value, deviation)

    return show


def plain(reader: truth.Reader) -> Shows:
    """Without the marks that a page explains once in its text."""
    return lambda group: reader(group).text.rstrip(" †‡")


def by_dataset(groups: Sequence[Group], columns: Mapping[str, Shows]) -> dict[str, str]:
    """A table for each data set, with the most accurate method first."""
    ranked = sorted(groups, key=lambda group: (group.first.dataset, -group.finished["accuracy"].mean()))
    return {
        name: compact(Table.of([g for g in ranked if g.first.dataset == name], {"Method": lambda g: g.name}, columns))
        for name in dict.fromkeys(group.first.dataset for group in ranked)
    }


REASONS: dict[str, Shows] = {
    "Seeds": truth.seeds,
    "Accuracy": spread("accuracy"),
    "True reasons": spread("true_reasons"),
    "With a reason": mean("reason_share"),
    "Confirmed": mean("reason_precision"),
    "Swapped": mean("reason_precision_swapped"),
    "Recovered": plain(truth.recovered),
    "Pass the check": plain(truth.passed),
}
