"""Judge a table's claims, each by the mean paired difference over its data sets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, stdev
from typing import Any

from cbmbench.formats import NOT_APPLICABLE, Columns, Table
from cbmbench.metrics.statistics import UNSTABLE_SPREAD, Gap, mean_gap
from cbmbench.papers.catalogue import table_ids
from cbmbench.papers.gaps import MEASURES, WHOLE_TEST_SPLITS, Cells
from cbmbench.papers.layout import Choices, Slot, lay_out
from cbmbench.papers.measure import Measured
from cbmbench.papers.spec import Claim, read_table
from cbmbench.papers.verdicts import LEAST_SEEDS, UNDECIDED, seeds_needed, verdict

RULES = (
    "An effect is the mean paired difference over the data sets, with a 95% interval over seeds and scored rows.",
    "A claim holds if the interval is above 0, or above the floor that it states, against every rival. It shows no "
    "effect if the interval lies within its margin. It does not hold if an interval, corrected for the number of "
    "rivals, lies below that margin or floor.",
)


@dataclass(frozen=True)
class Effect:
    """Against one rival. The `published` one is the paper's, over the same data sets."""

    rival: str
    by_dataset: dict[str, Gap]
    published: float | None
    seeds: int
    unstable: list[str]

    @property
    def mean(self) -> Gap:
        return mean_gap(list(self.by_dataset.values()))


@dataclass(frozen=True)
class Finding:
    """It has an effect for each rival, or none."""

    claim: Claim
    effects: Sequence[Effect]

    @property
    def seeds(self) -> int:
        return min((effect.seeds for effect in self.effects), default=0)

    @property
    def verdict(self) -> str:
        gaps = [effect.mean for effect in self.effects]
        return verdict(gaps, self.claim.margin, self.claim.floor) if self.seeds >= LEAST_SEEDS else UNDECIDED

    @property
    def needs(self) -> str | None:
        """What a verdict would take."""
        if self.verdict != UNDECIDED:
            return None
        if self.seeds < LEAST_SEEDS:
            return f"at least {LEAST_SEEDS} seeds" if self.effects else "cells that have not run"
        count = seeds_needed([effect.mean for effect in self.effects], self.seeds, self.claim.margin, self.claim.floor)
        return f"about {count} seeds" if count else "more scored rows"

    def as_record(self) -> dict[str, Any]:
        effects = [
            {"rival": effect.rival, "effect": effect.mean.value, "published": effect.published, "seeds": effect.seeds}
            | {"interval": effect.mean.interval() if effect.seeds >= LEAST_SEEDS else None}
            | {"by_dataset": {name: gap.value for name, gap in effect.by_dataset.items()}}
            for effect in self.effects
        ]
        unit = MEASURES[self.claim.measure].unit
        return {
            "claim": self.claim.text,
            "verdict": self.verdict,
            "needs": self.needs,
            "unit": unit,
            "effects": effects,
        }


def findings(claims: Sequence[Claim], measured: Sequence[Measured]) -> list[Finding]:
    entries = {(entry.slot.row[-1].name, str(entry.slot.to_run.dataset)): entry for entry in measured if entry.cells}
    found = [[_effect(claim, rival, entries) for rival in claim.rivals or [claim.ours]] for claim in claims]
    return [
        Finding(claim, list(filter(None, effects)) if all(effects) else [])
        for claim, effects in zip(claims, found, strict=True)
    ]


def findings_table(found: Sequence[Finding]) -> Table:
    """A row for each claim and rival."""
    rows = [(finding, effect, at == 0) for finding in found for at, effect in enumerate(finding.effects or [None])]

    def of_effect(show: Any) -> Any:
        return lambda row: show(row[1]) if row[1] else NOT_APPLICABLE

    columns: Columns[Any] = {
        "Claim": lambda row: row[0].claim.text if row[2] else "",
        "Verdict": lambda row: row[0].verdict + (f"; needs {row[0].needs}" if row[0].needs else "") if row[2] else "",
        "Against": of_effect(lambda effect: effect.rival),
        "Unit": lambda row: MEASURES[row[0].claim.measure].unit,
        "Effect": of_effect(lambda effect: gap_text(effect.mean, effect.seeds)),
        "Published": of_effect(lambda e: NOT_APPLICABLE if e.published is None else f"{e.published:+,.1f}"),
        "Seeds": of_effect(lambda effect: str(effect.seeds)),
        "By data set": of_effect(
            lambda e: ", ".join(f"{name} {gap.value:+,.1f}" for name, gap in e.by_dataset.items())
        ),
    }
    unstable = dict.fromkeys(name for finding in found for effect in finding.effects for name in effect.unstable)
    spread = f"Unstable, with a standard deviation of over {100 * UNSTABLE_SPREAD:g} points between seeds"
    return Table.of(rows, columns, notes=[*RULES, *([f"{spread}: {'; '.join(unstable)}."] if unstable else [])])


def gap_text(gap: Gap, seeds: int) -> str:
    low, high = gap.interval()
    return f"{gap.value:+,.1f}" + (f" ({low:+,.1f} to {high:+,.1f})" if seeds >= LEAST_SEEDS else "")


def _effect(claim: Claim, rival: str, entries: dict[tuple[str, str], Measured]) -> Effect | None:
    """Data sets with too few seeds count only where none has enough."""
    measure, found = MEASURES[claim.measure], {}
    for name in claim.datasets:
        if (claim.ours, name) in entries and (rival, name) in entries:
            sides = entries[claim.ours, name], entries[rival, name]
            seeds = set.intersection(*({cell.result.seed for cell in side.cells} for side in sides))
            cells = [[cell for cell in side.cells if cell.result.seed in seeds] for side in sides]
            if seeds and (gap := measure.gap(*cells)):
                found[name] = gap, len(seeds), sides, cells
    if not (found := {name: part for name, part in found.items() if part[1] >= LEAST_SEEDS} or found):
        return None
    gaps, counts, pairs, paired_cells = zip(*found.values(), strict=True)
    published = [measure.published(*(_published(side.slot) for side in sides)) for sides in pairs]
    unstable = [
        f"{side.slot.row[-1].name} on {side.slot.to_run.dataset}"
        for sides, of_sides in zip(pairs, paired_cells, strict=True)
        for side, cells in zip(sides, of_sides, strict=True)
        if _is_unstable(cells)
    ]
    mean = None if None in published else fmean(filter(lambda gap: gap is not None, published))  # type: ignore[arg-type]
    return Effect(rival if claim.rivals else "", dict(zip(found, gaps, strict=True)), mean, min(counts), unstable)


def _is_unstable(cells: Cells) -> bool:
    return len(cells) > 1 and stdev(cell.result.metrics.accuracy or 0 for cell in cells) > UNSTABLE_SPREAD


def _published(slot: Slot) -> dict[str, float]:
    return _published_figures().get(_set_up(slot), {}) | {
        "test texts": WHOLE_TEST_SPLITS.get(str(slot.to_run.dataset), 0)
    }


def _set_up(slot: Slot) -> str:
    asked = slot.in_paper
    return repr([asked.method, asked.dataset, sorted(asked.params.items()), sorted(asked.options.items())])


@cache
def _published_figures() -> dict[str, dict[str, float]]:
    """By a cell's set-up in its paper, and then by metric. Shares are in points."""
    figures: dict[str, dict[str, float]] = {}
    for spec in (spec for spec in map(read_table, table_ids()) if spec.published):
        for slot in (slot for slot in lay_out(spec, Choices("paper")).slots if slot.to_run.method):
            if slot.published and re.fullmatch(r"[\d.±]+", slot.published):
                factor = 100 if slot.to_run.figure == "accuracy" and not spec.percent else 1
                value = factor * float(slot.published.partition("±")[0])
                figures.setdefault(_set_up(slot), {}).setdefault(str(slot.to_run.figure), value)
    return figures
