"""The columns and notes that say whether a method's concepts mean their names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from cbmbench.files import read_json
from cbmbench.formats import NOT_APPLICABLE, Columns, with_spread
from cbmbench.results.cells import lead_needing_meaning
from cbmbench.results.groups import Group
from cbmbench.results.schema import Result

# What `cbmbench judges` measured for results/truth; `make results-page` copies it here.
AGREEMENT_FILE = Path(__file__).with_name("judge_agreement.json")

MARKS = {
    "†": "The judge also labelled this method's concepts, which favours it.",
    "‡": "The annotator or the judge was trained on this data set.",
}


NOTES = {
    "true_reasons": "True reasons is the share of texts with a first reason that the judge, or people, confirm.",
    "accuracy_without_fallback": "Without fallback is the accuracy if the concepts must decide every text.",
    "concepts_recovered": "Recovered counts people's concepts that one of the method's own matches.",
}


class Shown(NamedTuple):
    """A table's text, and the number by which it sorts."""

    text: str = NOT_APPLICABLE
    value: float | None = None


Reader = Callable[[Group], Shown]


def has_people_labels(group: Group) -> bool:
    return bool(group.first.human_concept_scores)


def key_of(metric: str, group: Group) -> str:
    return f"human_concept_{metric}" if has_people_labels(group) else f"concept_{metric}"


def concept_metric(metric: str) -> Reader:
    """Against people's labels where there are any, and otherwise the judge's."""

    def read(group: Group) -> Shown:
        key = key_of(metric, group)
        mean, spread = group.mean_and_spread(key)
        if mean is None:
            return Shown()
        is_level = metric == "f1_always_present"
        parts = [with_spread(mean, None if is_level else spread)]
        covered = fmean(cell.result.concepts_covered.get(key, 0) for cell in group.cells)
        if not is_level and covered < group.finished["n_concepts"].mean():
            parts.append(f"({_out_of(covered, group)})")
        if metric == "f1":
            parts.append(concept_marks(group.first, by_judge=not has_people_labels(group)))
        elif metric == "auc_within_classes" and not has_people_labels(group):
            parts.append(_judge_marks(group.first))
        return Shown(" ".join(parts).strip(), mean)

    return read


def is_own_judge(result: Result) -> bool:
    judge, annotator = result.models.get("judge"), result.models.get("annotator")
    return bool(judge and annotator and result.learnt_from_annotator and annotator.hub_name == judge.hub_name)


def concept_marks(result: Result, by_judge: bool = True) -> str:
    counts = {"judge": by_judge, "annotator": result.learnt_from_annotator}
    has_seen_data = any(counts.get(role) for role in result.trained_on_data)
    return ("†" if by_judge and is_own_judge(result) else "") + ("‡" if has_seen_data else "")


def _judge_marks(result: Result) -> str:
    return ("†" if is_own_judge(result) else "") + ("‡" if "judge" in result.trained_on_data else "")


def labels_by(group: Group) -> Shown:
    return Shown("people") if has_people_labels(group) else Shown("judge") if group.first.concept_scores else Shown()


def passed(group: Group) -> Shown:
    count = group.mean_and_spread("concepts_passed")[0]
    if count is None:
        return Shown()
    mark = _judge_marks(group.first)
    return Shown(f"{_out_of(count, group)} {mark}".strip(), count / group.finished["n_concepts"].mean())


def true_reasons(group: Group) -> Shown:
    mean, spread = group.mean_and_spread("true_reasons")
    return Shown() if mean is None else Shown(f"{with_spread(mean, spread)} {_judge_marks(group.first)}".strip(), mean)


def recovered(group: Group) -> Shown:
    count, wanted = (group.mean_and_spread(key)[0] for key in ("concepts_recovered", "concepts_to_recover"))
    return (
        Shown()
        if count is None or not wanted
        else Shown(f"{round(count, 1):g} of {round(wanted, 1):g}", count / wanted)
    )


def without_fallback(group: Group) -> Shown:
    mean, spread = group.mean_and_spread("accuracy_without_fallback")
    return Shown() if mean is None else Shown(with_spread(mean, spread), mean)


def called_present(group: Group) -> Shown:
    share = group.mean_and_spread("called_present")[0]
    return Shown() if share is None else Shown(f"{share:.1%}", share)


def needs_meaning(control: Group) -> Shown:
    """From the mean accuracies over the seeds that have both cells, since one seed's lead may be near 0."""
    if not control.repeats or control.finished.empty:
        return Shown()
    real = fmean(cell.result.metrics.accuracy or 0 for cell in control.repeats)
    share = lead_needing_meaning(real, *control.finished[["accuracy", "majority_accuracy"]].mean())
    return Shown("no lead") if share is None else Shown(f"{round(100 * share)}%", share)


def _under_control(kind: str) -> Reader:
    return lambda group: next((needs_meaning(c) for c in group.controls if c.first.control == kind), Shown())


# What stands beside accuracy in a table, and in a ranking, which has no rows for controls.
BESIDE_ACCURACY: dict[str, Reader] = {
    "True reasons": true_reasons,
    "Without fallback": without_fallback,
    "Recovered": recovered,
    "AUC within classes": concept_metric("auc_within_classes"),
    "Labels by": labels_by,
    "Pass the check": passed,
}
FOR_CONTROLS: dict[str, Reader] = {"Needs meaning": needs_meaning, "Called present": called_present}
IN_RANKINGS: dict[str, Reader] = BESIDE_ACCURACY | {
    f"Needs meaning: {kind}": _under_control(kind) for kind in ("irrelevant", "shuffled")
}
DETECTION: dict[str, Reader] = {
    "F1 if always present": concept_metric("f1_always_present"),
    "Kappa": concept_metric("kappa"),
}


NAMES: Columns[Group] = {"Data set": lambda group: group.first.dataset, "Method": lambda group: group.name}


def seeds(group: Group) -> str:
    return str(len(group.finished))


def as_texts(readers: Mapping[str, Reader]) -> dict[str, Callable[[Group], str]]:
    return {title: partial(lambda read, group: read(group).text, read) for title, read in readers.items()}


def filled(columns: dict[str, Reader], groups: Sequence[Group]) -> dict[str, Reader]:
    return {name: column for name, column in columns.items() if any(column(group) != Shown() for group in groups)}


def truth_notes(groups: Sequence[Group]) -> list[str]:
    results = [cell.result for group in groups for cell in group.cells]
    notes = [note for key, note in NOTES.items() if any(getattr(result.metrics, key) is not None for result in results)]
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


def mark_notes(groups: Sequence[Group], columns: Iterable[Reader]) -> list[str]:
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
