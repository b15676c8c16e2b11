"""Fill a table's slots with what was measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from cbmbench.papers import figures, ratings
from cbmbench.papers.audit import Audit
from cbmbench.papers.layout import Slot
from cbmbench.papers.planning import Planned
from cbmbench.runs.results import StoredCell

NOT_RUN = "not run"


@dataclass(frozen=True)
class Evidence:
    """Cells and audits are by cell id."""

    cells: Mapping[str, StoredCell]
    audits: Mapping[str, Audit]
    ratings: ratings.Ratings


@dataclass(frozen=True)
class Measured:
    """A slot has `values`, one a cell, or a `text`, or neither where its figure does not apply."""

    planned: Planned
    values: Sequence[float] = ()
    text: str | None = None
    reason: str | None = None
    cells: list[StoredCell] = field(default_factory=list)

    @property
    def slot(self) -> Slot:
        return self.planned.slot

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None


def measure(planned: Planned, evidence: Evidence) -> Measured:
    wish = planned.slot.wish
    kind, detail = figures.kind_of(wish)
    if planned.reason:
        return Measured(planned, text=NOT_RUN, reason=planned.reason)
    if wish.says or planned.dataset is None:
        return Measured(planned, text=wish.says or figures.trait(wish))
    if kind == "data":
        return Measured(planned, [figures.data_figure(planned.dataset, detail)])
    cells = [evidence.cells[cell.id] for cell in planned.cells]
    if failed := [cell.result for cell in cells if cell.result.status != "ok"]:
        return Measured(planned, text="failed", reason=failed[0].reason)
    if kind in figures.AUDIT_FIGURES:
        values = [_audited(evidence.audits[cell.id], kind, evidence.ratings) for cell in planned.cells]
        known = [value for value in values if value is not None]
        return Measured(planned, known, None if known else "needs human raters", cells=cells)
    values = [figures.cell_figure(cell, wish, planned.dataset) for cell in cells]
    return Measured(planned, [value for value in values if value is not None], cells=cells)


def _audited(audit: Audit, figure: str, given: ratings.Ratings) -> float | None:
    if figure == "consistency":
        return audit.consistency
    return (ratings.agreement if figure == "agreement" else ratings.evidence)(audit.questions, given)
