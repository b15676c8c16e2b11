"""An explanation as headed tables, for the terminal and for the report."""

from collections import Counter
from collections.abc import Sequence

from cbmbench.formats import Table, markdown_text
from cbmbench.inference.explain import DECIDED_BY, UNCHECKED, ExplainedConcept, Explanation

CLASSES_SHOWN = 6
CONCEPTS_SHOWN = 10

UNMATCHED = "signal that does not match its name"

Section = tuple[str, Table]


def verdict(explanation: Explanation) -> str:
    return f"{explanation.label}, ahead of {explanation.runner_up} by {explanation.margin:z.3f}"


def trust(explanation: Explanation) -> str:
    """One sentence on how far the concepts' names can be believed."""
    if explanation.unmatched_share is None:
        return UNCHECKED
    verdicts = Counter(
        concept.check for concept in explanation.concepts if concept.margin(explanation.label, explanation.runner_up)
    )
    if verdicts["failed"]:
        return (
            f"{explanation.unmatched_share:.0%} of this decision rests on signals that do not match their names: "
            f"{verdicts['failed']} of its {verdicts.total()} concepts failed their check against the judge."
        )
    if verdicts["undecided"]:
        return (
            f"The judge's check left {verdicts['undecided']} of this decision's {verdicts.total()} concepts undecided."
        )
    return "Every concept in this decision passed its check against the judge." if verdicts else ""


def reason(explanation: Explanation) -> str:
    if explanation.decided_by == DECIDED_BY[False]:
        return "none. No concept is strong enough, so the text got the class whose training texts it resembles."
    first = next((concept for concept in explanation.concepts if [concept.name] == explanation.reasons[:1]), None)
    if first is None:
        return "none. No concept that the text shows speaks for the label."
    return f"{first.name}: “{first.evidence}”" if first.evidence else first.name


def explanation_text(first: Explanation, other: Explanation | None, unforced: Explanation | None) -> str:
    """With `other`, a comparison of two texts. `unforced` is `first` without the concepts that the user set."""
    lines = [f"Text: {first.text}", f"Label: {verdict(first)}", f"Reason: {reason(first)}"]
    if unforced:
        lines.append(f"Without --set-concept: {verdict(unforced)}")
    if other:
        lines += [f"Other text: {other.text}", f"Other label: {verdict(other)}", f"Other reason: {reason(other)}"]
    parts = ["\n".join(f"- {markdown_text(line)}" for line in [*lines, trust(first)] if line)]
    for heading, table in [change_section(first, other)] if other else explanation_sections(first):
        parts += [f"## {markdown_text(heading)}", table.markdown()]
    return "\n\n".join(parts)


def explanation_sections(explanation: Explanation, most: int = CONCEPTS_SHOWN) -> list[Section]:
    label, rival = explanation.label, explanation.runner_up
    if explanation.decided_by == DECIDED_BY[False]:
        weak = [concept for concept in explanation.concepts if concept.present or concept.set_by_user]
        rows = [[concept.name, _state(concept), f"{concept.activation:z.3f}"] for concept in weak]
        return (
            [("Concepts that did not settle it", Table(["Concept", "In the text", "Activation"], rows, 2))]
            if rows
            else []
        )
    why = f"Why {label}, and why not {rival}", _terms(explanation, most)
    if explanation.first_stage is None:
        return [why]
    ranked = sorted(explanation.first_stage.items(), key=lambda pair: -pair[1])[:CLASSES_SHOWN]
    candidates = explanation.candidates or []
    first = [
        [name, "yes" if name in candidates else "no", _nearest_prototype(explanation, name), f"{support:z.3f}"]
        for name, support in ranked
    ]
    second = [
        [str(concept.label), str(concept.against), _described(concept), f"{concept.activation:z.3f}"]
        for concept in sorted(explanation.concepts, key=lambda concept: concept.label != label)
        if concept.against is not None and any(concept.contributions.values())
    ]
    return [
        ("Stage 1: prototypes choose the candidates", Table(["Class", "Candidate", "Nearest", "Support"], first, 3)),
        (
            "Stage 2: discriminative concepts compare the candidates",
            Table(["For", "Against", "Nearest", "Activation"], second or [["", "", "none has a say here", ""]], 3),
        ),
        why,
    ]


def change_section(before: Explanation, after: Explanation) -> Section:
    """The margin is that of the second text's label over the first's, or over its runner-up if they agree."""
    label, rival = after.label, before.label if before.label != after.label else after.runner_up
    shifts = [
        (old, new, new.margin(label, rival) - old.margin(label, rival))
        for old, new in zip(before.concepts, after.concepts, strict=True)
    ]
    shifts.sort(key=lambda shift: -abs(shift[2]))
    shown = [
        (old, new, shift)
        for rank, (old, new, shift) in enumerate(shifts)
        if shift and (rank < CONCEPTS_SHOWN or old.present != new.present)
    ]
    rows = [
        [old.name, _change(old, new), f"{old.activation:z.3f}", f"{new.activation:z.3f}", f"{shift:+z.3f}"]
        for old, new, shift in shown
    ]
    total = sum(shift for _, _, shift in shifts)
    if len(shown) < sum(shift != 0 for _, _, shift in shifts):
        rows.append(["Other concepts", "", "", "", f"{total - sum(shift for _, _, shift in shown):+z.3f}"])
    rows.append(["Total", "", "", "", f"{total:+z.3f}"])
    return "What changed", Table(["Concept", "Change", "Before", "After", f"{label} − {rival}"], rows, 2)


def _terms(explanation: Explanation, most: int) -> Table:
    label, rival = explanation.label, explanation.runner_up
    # An absent concept is no reason, so those count together.
    deciding = [(concept, margin) for concept, margin in explanation.deciding() if concept.present is not False]
    largest = {concept.name for concept, _ in sorted(deciding, key=lambda pair: -abs(pair[1]))[:most]}
    shown = [concept for concept, _ in deciding if concept.name in largest and not concept.set_by_user]
    shown = [concept for concept in explanation.concepts if concept.set_by_user] + shown
    rest = [concept for concept in explanation.concepts if concept not in shown]

    def row(start: Sequence[str], first: float, second: float) -> list[str]:
        return [*start, *[""] * (3 - len(start)), f"{first:z.3f}", f"{second:z.3f}", f"{first - second:+z.3f}"]

    rows = [
        row(
            [concept.name, _state(concept), f"{concept.activation:z.3f}"],
            concept.contributions[label],
            concept.contributions[rival],
        )
        for concept in shown
    ]
    for title, is_absent in (("Other concepts", False), ("Absent concepts", True)):
        alike = [concept for concept in rest if (concept.present is False) == is_absent]
        if any(sums := [sum(concept.contributions[name] for concept in alike) for name in (label, rival)]):
            rows.append(row([title], *sums))
    if explanation.bias[label] or explanation.bias[rival]:
        rows.append(row(["Bias"], explanation.bias[label], explanation.bias[rival]))
    rows.append(row(["Score"], explanation.scores[label], explanation.scores[rival]))
    return Table(["Concept", "In the text", "Activation", label, rival, "Difference"], rows, 2)


def _nearest_prototype(explanation: Explanation, name: str) -> str:
    prototypes = [concept for concept in explanation.concepts if concept.label == name and concept.against is None]
    return _described(max(prototypes, key=lambda concept: concept.activation)) if prototypes else ""


def _described(concept: ExplainedConcept) -> str:
    return f"{concept.name} ({UNMATCHED})" if concept.present is None else f"{concept.name}: {concept.description}"


def _state(concept: ExplainedConcept) -> str:
    state = UNMATCHED if concept.present is None else "present" if concept.present else "absent"
    return state + (", as you set it" if concept.set_by_user else "")


def _change(old: ExplainedConcept, new: ExplainedConcept) -> str:
    if new.present is None:
        return UNMATCHED
    return "" if old.present == new.present else "appears" if new.present else "disappears"
