"""Read a slot's figure from its stored cells, its data set or its method's traits."""

from cbmbench.data.dataset import Dataset
from cbmbench.papers.spec import Heading
from cbmbench.runs.results import StoredCell
from cbmbench.runs.variants import method_class

AUDIT_FIGURES = ("consistency", "agreement", "evidence")
# StructCBM's steps, as the paper's Table 9 groups them.
PARTS = {
    "prototypes": ("propose prototypes", "annotate prototypes"),
    "discriminative": ("propose discriminative", "annotate discriminative"),
    "tuning": ("semantic tuning", "propose from errors", "annotate from errors"),
}


def kind_of(wish: Heading) -> tuple[str, str]:
    kind, _, detail = (wish.figure or "").partition(":")
    return kind, detail


def needs_cells(wish: Heading) -> bool:
    return wish.says is None and kind_of(wish)[0] not in ("trait", "not", "data")


def trait(wish: Heading) -> str:
    kind, name = kind_of(wish)
    declared = getattr(method_class(str(wish.method)).traits, name)
    return "not declared" if declared is None else "Yes" if declared != (kind == "not") else "No"


def data_figure(dataset: Dataset, name: str) -> int:
    classes = len(dataset.classes)
    return classes * (classes - 1) if name == "pairs" else len(getattr(dataset, name))


def cell_figure(cell: StoredCell, wish: Heading, dataset: Dataset) -> float | None:
    kind, detail = kind_of(wish)
    if kind == "interventions":
        curve = cell.result.metrics.accuracy_by_interventions
        return curve[int(detail)] if curve else None
    if kind == "calls" and detail in PARTS:
        calls = sum(usage.calls for usage in cell.result.usage if usage.step in PARTS[detail])
        return calls / data_figure(dataset, "pairs" if detail == "discriminative" else "classes")
    if detail:
        return sum(getattr(usage, kind) for usage in cell.result.usage if usage.phase == detail)
    value: float | None = cell.summary()[kind]
    return value
