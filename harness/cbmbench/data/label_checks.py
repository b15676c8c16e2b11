"""Find what labelling by people and their tools leaves behind: several labels in a cell, typos and conflicts."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches

from cbmbench.data.dataset import Row, text_key
from cbmbench.data.labels import class_key

# The first kind hardly occurs in a class's name, so one known class beside it is evidence enough.
LIST_MARKS, NAME_MARKS = r"[#|;\n]", r"[#|;\n,/+&]"
TYPO_LIKENESS = 0.8
MOST_TYPO_ROWS, MOST_TYPO_SHARE, LEAST_SIZE_RATIO = 3, 0.05, 3


def listed_labels(cell: str) -> list[str] | None:
    """The labels of a cell that holds a list, as JSON, Python or Label Studio write it; None for any other cell."""
    if cell.startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = ast.literal_eval(cell)
            value = value["choices"] if isinstance(value, dict) and "choices" in value else value
            if isinstance(value, list):
                return list(dict.fromkeys(map(str, value)))
    return None


def with_several_labels(labels: Collection[str]) -> set[str]:
    """Those of the distinct `labels` that are lists, or that join other labels."""
    known = set(map(class_key, labels))

    def are_known(label: str, marks: str) -> list[bool]:
        parts = [key in known for part in re.split(marks, label) if (key := class_key(part))]
        return parts if len(parts) > 1 else [False]

    return {
        label
        for label in labels
        if listed_labels(label) or any(are_known(label, LIST_MARKS)) or all(are_known(label, NAME_MARKS))
    }


def likely_typos(sizes: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each small class with the much larger one whose name it nearly has. Names that differ in a number are meant."""
    for label, size in sizes.items():
        larger = {
            class_key(name): name
            for name, other in sizes.items()
            if LEAST_SIZE_RATIO * size <= other and size <= max(MOST_TYPO_ROWS, MOST_TYPO_SHARE * other)
            if abs(len(name) - len(label)) <= 1 and re.findall(r"\d+", name) == re.findall(r"\d+", label)
        }
        for match in get_close_matches(class_key(label), larger, n=1, cutoff=TYPO_LIKENESS):
            yield label, larger[match]


def conflicts(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each text that has more than one label."""
    keys = [text_key(row.text) for row in rows]
    labels = dict(zip(keys, (row.label for row in rows), strict=True))
    found: dict[int, list[Row]] = {key: [] for key, row in zip(keys, rows, strict=True) if labels[key] != row.label}
    for key, row in zip(keys, rows, strict=True):
        if key in found:
            found[key].append(row)
    return list(found.values())
