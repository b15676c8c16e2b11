"""The columns and notes that say whether a method's concepts mean their names."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from cbmbench.files import read_json
from cbmbench.results import Result, lead_needing_meaning
from cbmbench.tables.formats import NOT_APPLICABLE
from cbmbench.tables.groups import Group

# What `cbmbench judges` measured for results/truth; `make results-page` copies it here.
AGREEMENT_FILE = Path(__file__).with_name("judge_agreement.json")

MARKS = {
    "†": "The judge also labelled this method's concepts, which favours it.",
    "‡": "The annotator or the judge was trained on this data set.",
}


class Entry(NamedTuple):
    """A table's text, and the number by which it sorts."""

    text: str = NOT_APPLICABLE
    value: float | None = None


Column = Callable[[Group], Entry]


def has_people_labels(group: Group) -> bool:
    return bool(group.first.human_concept_scores)


def concept_figure(figure: str) -> Column:
    """Against people's labels where there are any, and otherwise the judge's."""

    def entry(group: Group) -> Entry:
        key = f"{'human_' * has_people_labels(group)}concept_{figure}"
        mean, spread = group.mean_and_spread(key)
        if mean is None:
            return Entry()
        is_level = figure == "f1_always_present"
        parts = [f"{mean:.3f}" + ("" if spread is None or is_level else f" ± {spread:.3f}")]
        covered = fmean(cell.result.concepts_covered.get(key, 0) for cell in group.cells)
        if not is_level and covered < group.finished["n_concepts"].mean():
            parts.append(f"({_out_of(covered, group)})")
        if figure == "f1":
            parts.append(concept_marks(group.first, by_judge=not has_people_labels(group)))
        elif figure == "auc_within_classes" and not has_people_labels(group):
            parts.append(_judge_marks(group.first))
        return Entry(" ".join(parts).strip(), mean)

    return entry


def concept_marks(result: Result, by_judge: bool = True) -> str:
    judge = result.models.get("judge") if by_judge else None
    annotator = result.models.get("annotator") if result.learnt_from_annotator else None
    is_own_judge = judge is not None and annotator is not None and annotator.hub_name == judge.hub_name
    roles = {role for role, model in (("judge", judge), ("annotator", annotator)) if model}
    return "†" * is_own_judge + "‡" * bool(roles & set(result.trained_on_data))


def _judge_marks(result: Result) -> str:
    return "†" * ("†" in concept_marks(result)) + "‡" * ("judge" in result.trained_on_data)


def labels_by(group: Group) -> Entry:
    return Entry("people") if has_people_labels(group) else Entry("judge") if group.first.concept_scores else Entry()


def passed(group: Group) -> Entry:
    count = group.mean_and_spread("concepts_passed")[0]
    if count is None:
        return Entry()
    mark = _judge_marks(group.first)
    return Entry(f"{_out_of(count, group)} {mark}".strip(), count / group.finished["n_concepts"].mean())


def called_present(group: Group) -> Entry:
    share = group.mean_and_spread("called_present")[0]
    return Entry() if share is None else Entry(f"{share:.1%}", share)


def needs_meaning(control: Group) -> Entry:
    """From the mean accuracies over the seeds that have both cells, since one seed's lead may be near 0."""
    if not control.repeats or control.finished.empty:
        return Entry()
    real = fmean(cell.result.metrics.accuracy or 0 for cell in control.repeats)
    share = lead_needing_meaning(real, *control.finished[["accuracy", "majority_accuracy"]].mean())
    return Entry("no lead") if share is None else Entry(f"{round(100 * share)}%", share)


def _under_control(kind: str) -> Column:
    return lambda group: next((needs_meaning(c) for c in group.controls if c.first.control == kind), Entry())


# What stands beside accuracy in a table, and in a ranking, which has no rows for controls.
BESIDE_ACCURACY: dict[str, Column] = {
    "AUC within classes": concept_figure("auc_within_classes"),
    "Labels by": labels_by,
    "Pass the check": passed,
}
FOR_CONTROLS: dict[str, Column] = {"Needs meaning": needs_meaning, "Called present": called_present}
IN_RANKINGS: dict[str, Column] = BESIDE_ACCURACY | {
    f"Needs meaning: {kind}": _under_control(kind) for kind in ("irrelevant", "shuffled")
}
DETECTION: dict[str, Column] = {
    "F1 if always present": concept_figure("f1_always_present"),
    "Kappa": concept_figure("kappa"),
}


def filled(columns: dict[str, Column], groups: Sequence[Group]) -> dict[str, Column]:
    return {name: column for name, column in columns.items() if any(column(group) != Entry() for group in groups)}


def truth_notes(groups: Sequence[Group]) -> list[str]:
    results = [cell.result for group in groups for cell in group.cells]
    notes = []
    if any(result.concept_scores or result.human_concept_scores for result in results):
        notes.append(
            "AUC within classes is 0.5 for a concept that only restates its class. "
            "Brackets say how many concepts a mean covers, where that is not all."
        )
    for result in results:
        if scores := result.human_concept_scores:
            most = max(score.texts or 0 for score in scores)
            notes.append(f"On {result.dataset}, people labelled each concept in up to {most:,} of the scored texts.")
        elif result.concept_sample:
            judge = result.models["judge"].model
            notes.append(f"The judge's figures are model-labelled, by {judge} on {result.concept_sample} texts.")
    if any(result.concept_checks for result in results):
        notes.append("A concept passes the check if the judge confirms its activation on training texts.")
    notes += [judge_agreement(result.models["judge"].hub_name) for result in results if "judge" in result.models]
    for group in (group for group in groups if group.controls):
        notes.append(
            "Needs meaning is the share of a method's lead over the majority class that it loses with irrelevant "
            "concepts, or with its concepts shuffled among the classes, if it gives them classes."
        )
        level = group.mean_and_spread("majority_accuracy")[0]
        notes.append(f"The majority class of the scored rows of {group.first.dataset} gets {level:.3f}.")
    return list(dict.fromkeys(notes))


def mark_notes(groups: Sequence[Group], columns: Iterable[Column]) -> list[str]:
    shown = "".join(column(group).text for column in columns for group in groups)
    return [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in shown]


def judge_agreement(model: str) -> str:
    kappas = read_json(AGREEMENT_FILE).get(model)
    if not kappas:
        return f"How well the judge {model} agrees with people is not known here. 'cbmbench judges' measures it."
    listed = ", ".join(f"{kappa:.2f} on {dataset}" for dataset, kappa in kappas.items())
    return f"The judge {model} agrees with people at a kappa of {listed}."


def _out_of(count: float, group: Group) -> str:
    return f"{round(count, 1):g} of {round(group.finished['n_concepts'].mean(), 1):g}"
