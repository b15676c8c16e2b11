"""Fill a table's slots from stored cells, data sets and methods' traits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from cbmbench.data.dataset import Dataset
from cbmbench.papers.audit import Audit, Ratings, agreement, mean_rating
from cbmbench.papers.layout import Slot, kind_of
from cbmbench.papers.plan import Planned
from cbmbench.papers.spec import Heading
from cbmbench.results.cells import StoredCell
from cbmbench.workspace.user_methods import method_class

AUDIT_METRICS = ("consistency", "agreement", "evidence")

NOT_RUN, FAILED = "not run", "failed"


def trait(to_run: Heading) -> str:
    kind, name = kind_of(to_run)
    declared = getattr(method_class(str(to_run.method)).traits, name)
    return "not declared" if declared is None else "Yes" if declared != (kind == "not") else "No"


def data_figure(dataset: Dataset, name: str) -> int:
    classes = len(dataset.classes)
    return classes * (classes - 1) if name == "pairs" else len(getattr(dataset, name))


def cell_figure(cell: StoredCell, to_run: Heading) -> float | None:
    kind, detail = kind_of(to_run)
    if kind == "interventions":
        curve = cell.result.metrics.accuracy_by_interventions
        return curve[int(detail)] if curve else None
    if kind == "calls" and to_run.steps:
        calls = sum(usage.calls for usage in cell.result.usage if usage.step in to_run.steps)
        classes = len(cell.result.classes)
        return calls / (classes * (classes - 1) if detail == "pairs" else classes)
    if detail:
        return sum(getattr(usage, kind) for usage in cell.result.usage if usage.phase == detail)
    value: float | None = cell.summary()[kind]
    return value


@dataclass(frozen=True)
class Outcomes:
    """Cells and audits are by cell id."""

    cells: Mapping[str, StoredCell]
    audits: Mapping[str, Audit]
    ratings: Ratings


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
    def unparsed(self) -> float | None:
        return round(fmean(cell.result.metrics.unparsed or 0 for cell in self.cells), 1) if self.cells else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None


def measure(planned: Planned, outcomes: Outcomes) -> Measured:
    to_run = planned.slot.to_run
    kind, detail = kind_of(to_run)
    if planned.reason:
        return Measured(planned, text=NOT_RUN, reason=planned.reason)
    if to_run.says or kind in ("trait", "not"):
        return Measured(planned, text=to_run.says or trait(to_run))
    if kind == "data":
        return Measured(planned, [data_figure(planned.dataset, detail)] if planned.dataset else [])
    cells = [outcomes.cells[name] for name in planned.ids]
    if failed := [cell.result for cell in cells if cell.result.status != "ok"]:
        return Measured(planned, text=FAILED, reason=failed[0].reason)
    if kind in AUDIT_METRICS:
        values = [_audited(outcomes.audits[cell.id], kind, outcomes.ratings) for cell in planned.cells]
        known = [value for value in values if value is not None]
        return Measured(planned, known, None if known else "needs human raters", cells=cells)
    values = [cell_figure(cell, to_run) for cell in cells]
    return Measured(planned, [value for value in values if value is not None], cells=cells)


def _audited(audit: Audit, figure: str, given: Ratings) -> float | None:
    if figure == "consistency":
        return audit.consistency
    return (agreement if figure == "agreement" else mean_rating)(audit.questions, given)
