"""The table of `cbmbench judges`."""

from collections.abc import Callable, Sequence
from typing import Any

from cbmbench.formats import NOT_APPLICABLE, Table

Record = dict[str, Any]
AGREEMENT = {
    "kappa": "Kappa",
    "auc": "AUC",
    "f1": "F1",
    "f1_always_present": "F1 if always present",
    "recall": "Recall",
}


def judges_table(records: Sequence[Record]) -> Table:
    def number(key: str, style: str, otherwise: str = NOT_APPLICABLE) -> Callable[[Record], str]:
        return lambda record: otherwise if record[key] is None else format(record[key], style)

    notes = [
        "Each figure is a mean over the concepts that people found in some of these training texts and not in others. "
        "Chance has a kappa of 0 and an AUC of 0.5. A judge's first time includes loading it."
    ]
    if any(record["trained_on_data"] for record in records):
        notes.append("‡ The judge was trained on this data set, or may have been.")
    return Table.of(
        records,
        {
            "Judge": lambda r: r["judge"],
            "Data set": lambda r: f"{r['dataset']} ‡" if r["trained_on_data"] else r["dataset"],
        },
        {title: number(key, ".2f") for key, title in AGREEMENT.items()}
        | {"Concepts": lambda r: f"{r['concepts_covered']} of {r['n_concepts']}"}
        | {"Texts": number("texts", ","), "Pairs": number("pairs", ",")}
        | {"Seconds a pair": number("seconds_per_pair", ".3f", "cached")},
        notes,
    )
