"""Every figure that a table or a plot can show, by its JSON key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cbmbench.errors import unknown_name
from cbmbench.metrics.scores import CONCEPT_FIGURES
from cbmbench.tables import truth
from cbmbench.tables.formats import NOT_APPLICABLE, dollars
from cbmbench.tables.groups import Group

HIGHER, LOWER, NEITHER = 1, -1, 0


def _share(value: float) -> str:
    return f"{value:.3f}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.1f}"


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    better: int = HIGHER
    show: Callable[[float], str] = _share
    column: truth.Column | None = None  # for one that is more than a mean over the seeds

    def spread(self, group: Group) -> float | None:
        """Over the seeds."""
        by_truth = f"{'human_' * truth.has_people_labels(group)}concept_auc_within_classes"
        return group.mean_and_spread(by_truth if self.key == "truth" else self.key)[1]

    def entry(self, group: Group) -> truth.Entry:
        if self.column:
            return self.column(group)
        mean, spread = group.mean_and_spread(self.key)
        if mean is None:
            if group.finished.empty:
                return truth.Entry(group.first.status if self.key == "accuracy" else NOT_APPLICABLE)
            return truth.Entry("unknown" if self.key == "cost_usd" else NOT_APPLICABLE)
        is_alone = spread is None or (spread == 0 and self.show is not _share)
        return truth.Entry(self.show(mean) + ("" if is_alone else f" ± {self.show(spread or 0)}"), mean)


_CONCEPT_TITLES = ("F1", "F1 if always present", "kappa", "AUC", "AUC within classes")
_BUILT_IN = [
    Figure("accuracy", "Accuracy"),
    Figure("macro_f1", "Macro-F1"),
    Figure("concept_f1", "Concept F1"),
    Figure("n_concepts", "#Concepts", NEITHER, _count),
    Figure("unparsed", "Unparsed", LOWER, _count),
    Figure("calls", "Calls", LOWER, _count),
    Figure("judgements", "Judgements", LOWER, _count),
    Figure("input_tokens", "Tokens in", LOWER, _count),
    Figure("output_tokens", "Tokens out", LOWER, _count),
    Figure("cost_usd", "Cost", LOWER, dollars),
    *(
        Figure(f"{prefix}_{name}", f"{start} {title}", NEITHER if name == "f1_always_present" else HIGHER)
        for prefix, start in (("concept", "Concept"), ("human_concept", "Human concept"))
        for name, title in zip(CONCEPT_FIGURES, _CONCEPT_TITLES, strict=True)
    ),
    Figure("concepts_passed", "Concepts passed", NEITHER, _count),
    Figure("called_present", "Called present", NEITHER),
    Figure("majority_accuracy", "Majority", NEITHER),
    Figure("lead_needing_meaning", "Needs meaning", NEITHER, column=truth.needs_meaning),
    Figure("truth", "AUC within classes", column=truth.concept_figure("auc_within_classes")),
    Figure("unmatched_share", "Unmatched share", LOWER),
    Figure("bank_f1", "%c"),
    Figure("diversity", "Diversity"),
    Figure("leakage", "Leakage", LOWER),
    Figure("accuracy_after_own_intervention", "Accuracy after its own intervention"),
    Figure("accuracy_with_reference_labels", "Accuracy with reference labels"),
    Figure("counterfactual_pairs", "Edited pairs", NEITHER, _count),
    Figure("counterfactual_right_way", "Moves the right way"),
    Figure("counterfactual_others_moved", "Others move", LOWER),
    Figure("counterfactual_icace_error", "ICaCE error", NEITHER),
    Figure("counterfactual_icace_error_of_no_change", "Error of no change", NEITHER),
    Figure("unsure_share", "Unsure", NEITHER),
    Figure("accuracy_when_sure", "Accuracy when sure"),
    Figure("cached_calls", "Cached calls", NEITHER, _count),
    Figure("judge_cost_usd", "Judge's cost", NEITHER, dollars),
    Figure("paid_usd", "Paid", NEITHER, dollars),
    Figure("fit_seconds", "Seconds to fit", LOWER, _count),
    Figure("predict_seconds", "Seconds to predict", LOWER, _count),
]
FIGURES = {figure.key: figure for figure in _BUILT_IN}
CURVES = ("accuracy_by_interventions", "accuracy_by_interventions_on_errors")


def added_figures(groups: Sequence[Group]) -> dict[str, Figure]:
    added = {name: metric for group in groups for cell in group.cells for name, metric in cell.added_metrics.items()}
    return {name: Figure(name, name, HIGHER if metric.higher_is_better else LOWER) for name, metric in added.items()}


def find_figure(key: str, groups: Sequence[Group]) -> Figure:
    known = FIGURES | added_figures(groups)
    if key not in known:
        raise unknown_name("figure", key, known)
    return known[key]


def figure_text(group: Group, key: str) -> str:
    return FIGURES[key].entry(group).text
