"""Every metric of a cell, declared once. Stored results, tables, plots and `check` learn of them from here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel

from cbmbench.formats import count, dollars, share

HIGHER, LOWER, NEITHER = 1, -1, 0
SLIGHTLY = 0.005


@dataclass(frozen=True)
class Metric:
    """How a metric is shown, which direction is `better`, and how far `check` lets it move, if it is checked."""

    title: str
    better: int = HIGHER
    show: Callable[[float], str] = share
    tolerance: float | None = SLIGHTLY


Number = float | None
Count = int | None


class Metrics(BaseModel):
    """What a cell stores. docs/running.md and docs/truth.md define each; None is unknown, or does not apply."""

    accuracy: Annotated[Number, Metric("Accuracy")] = None
    macro_f1: Annotated[Number, Metric("Macro-F1")] = None
    concept_f1: Annotated[Number, Metric("Concept F1")] = None
    n_concepts: Annotated[Count, Metric("#Concepts", NEITHER, count, 0)] = None
    unparsed: Annotated[Count, Metric("Unparsed", LOWER, count, 0)] = None
    true_reasons: Annotated[Number, Metric("True reasons")] = None
    reason_share: Annotated[Number, Metric("Texts with a reason")] = None
    reason_precision: Annotated[Number, Metric("Reasons confirmed")] = None
    reason_precision_swapped: Annotated[Number, Metric("Swapped reasons confirmed", LOWER)] = None
    decided_by_concepts: Annotated[Number, Metric("Decided by concepts")] = None
    accuracy_without_fallback: Annotated[Number, Metric("Accuracy without fallback")] = None
    concepts_recovered: Annotated[Count, Metric("Concepts recovered", HIGHER, count)] = None
    concepts_to_recover: Annotated[Count, Metric("Concepts to recover", NEITHER, count)] = None
    concept_f1_always_present: Annotated[Number, Metric("Concept F1 if always present", NEITHER)] = None
    concept_kappa: Annotated[Number, Metric("Concept kappa")] = None
    concept_auc: Annotated[Number, Metric("Concept AUC")] = None
    concept_auc_within_classes: Annotated[Number, Metric("Concept AUC within classes")] = None
    human_concept_f1: Annotated[Number, Metric("Human concept F1")] = None
    human_concept_f1_always_present: Annotated[Number, Metric("Human concept F1 if always present", NEITHER)] = None
    human_concept_kappa: Annotated[Number, Metric("Human concept kappa")] = None
    human_concept_auc: Annotated[Number, Metric("Human concept AUC")] = None
    human_concept_auc_within_classes: Annotated[Number, Metric("Human concept AUC within classes")] = None
    concepts_passed: Annotated[Count, Metric("Concepts passed", NEITHER, count)] = None
    concepts_failed: Annotated[Count, Metric("Concepts failed", LOWER, count)] = None
    called_present: Annotated[Number, Metric("Called present", NEITHER)] = None
    majority_accuracy: Annotated[Number, Metric("Majority", NEITHER)] = None
    lead_needing_meaning: Annotated[Number, Metric("Needs meaning", NEITHER)] = None
    unmatched_share: Annotated[Number, Metric("Unmatched share", LOWER)] = None
    bank_f1: Annotated[Number, Metric("%c")] = None
    diversity: Annotated[Number, Metric("Diversity")] = None
    leakage: Annotated[Number, Metric("Leakage", LOWER)] = None
    accuracy_after_own_intervention: Annotated[Number, Metric("Accuracy after its own intervention")] = None
    accuracy_with_reference_labels: Annotated[Number, Metric("Accuracy with reference labels")] = None
    counterfactual_pairs: Annotated[Count, Metric("Edited pairs", NEITHER, count)] = None
    counterfactual_right_way: Annotated[Number, Metric("Moves the right way")] = None
    counterfactual_others_moved: Annotated[Number, Metric("Others move", LOWER)] = None
    counterfactual_icace_error: Annotated[Number, Metric("ICaCE error", NEITHER)] = None
    counterfactual_icace_error_of_no_change: Annotated[Number, Metric("Error of no change", NEITHER)] = None
    unsure_share: Annotated[Number, Metric("Unsure", NEITHER)] = None
    accuracy_when_sure: Annotated[Number, Metric("Accuracy when sure")] = None
    black_box_accuracy: Annotated[Number, Metric("A probe's accuracy", NEITHER)] = None
    reference_labels: Literal["people", "judge"] | None = None
    accuracy_by_interventions: list[float] | None = None
    accuracy_by_interventions_on_errors: list[float] | None = None


CURVES = [key for key, field in Metrics.model_fields.items() if field.annotation == list[float] | None]
# Those that follow from a cell's usage and its run's ledger.
NEEDS = {
    "calls": Metric("Calls", LOWER, count, 0),
    "judgements": Metric("Judgements", LOWER, count, 0),
    "input_tokens": Metric("Tokens in", LOWER, count, None),
    "output_tokens": Metric("Tokens out", LOWER, count, None),
}
ACCOUNTS = {
    "cached_calls": Metric("Cached calls", NEITHER, count, None),
    "judge_cost_usd": Metric("Judge's cost", NEITHER, dollars, None),
    "paid_usd": Metric("Paid", NEITHER, dollars, None),
    "fit_seconds": Metric("Seconds to fit", LOWER, count, None),
    "predict_seconds": Metric("Seconds to predict", LOWER, count, None),
}
_STORED = [(key, field.metadata[0]) for key, field in Metrics.model_fields.items() if field.metadata]
# Tables show these unless they are told otherwise.
HEADLINE = dict(_STORED[:5]) | NEEDS | {"cost_usd": Metric("Cost", LOWER, dollars, None)}
METRICS: dict[str, Metric] = HEADLINE | dict(_STORED) | ACCOUNTS
