"""The column of each metric: how a group of seeds shows it in a table or a plot."""

from collections.abc import Sequence
from dataclasses import dataclass

from cbmbench.errors import unknown_name
from cbmbench.formats import NOT_APPLICABLE, share, with_spread
from cbmbench.metrics.registry import HIGHER, LOWER, METRICS, Metric
from cbmbench.results.groups import Group
from cbmbench.tables import truth
from cbmbench.tables.truth import Shown


@dataclass(frozen=True)
class Column:
    """A metric by its JSON key. `reader` is for one that is more than a mean over the seeds."""

    key: str
    metric: Metric
    reader: truth.Reader | None = None

    def spread(self, group: Group) -> float | None:
        """The standard deviation over the seeds."""
        return group.mean_and_spread(truth.key_of("auc_within_classes", group) if self.key == "truth" else self.key)[1]

    def __call__(self, group: Group) -> Shown:
        if self.reader:
            return self.reader(group)
        mean, spread = group.mean_and_spread(self.key)
        if mean is None and group.finished.empty:
            return Shown(group.first.status if self.key == "accuracy" else NOT_APPLICABLE)
        if mean is None:
            return Shown("unknown" if self.key == "cost_usd" else NOT_APPLICABLE)
        show = self.metric.show
        return Shown(with_spread(mean, spread if spread or show is share else None, show), mean)


COLUMNS: dict[str, Column] = {}
for _key, _metric in METRICS.items():
    COLUMNS[_key] = Column(_key, _metric)
    if _key == "lead_needing_meaning":
        COLUMNS[_key] = Column(_key, _metric, truth.needs_meaning)
        COLUMNS["truth"] = Column("truth", Metric("AUC within classes"), truth.concept_metric("auc_within_classes"))


def added_columns(groups: Sequence[Group]) -> dict[str, Column]:
    """Those of the metrics that plugins and users' files add."""
    added = {name: metric for group in groups for cell in group.cells for name, metric in cell.added_metrics.items()}
    return {
        name: Column(name, Metric(name, HIGHER if found.higher_is_better else LOWER)) for name, found in added.items()
    }


def find_column(key: str, groups: Sequence[Group]) -> Column:
    if key not in (known := COLUMNS | added_columns(groups)):
        raise unknown_name("metric", key, known)
    return known[key]
