"""Turn labels as people type them into classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

# What pandas and spreadsheets write where they have no value. NA, None and null may be labels, so they are not here.
BLANKS = frozenset(
    ["", "NaN", "nan", "<NA>", "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"]
)
_INVISIBLE = str.maketrans("", "", "\u200b\u200e\u200f\u2060\ufeff\u00ad")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = _INVISIBLE | _FULL_WIDTH


def folded(name: str) -> str:
    """Names that are equal in this form are the same: case, letter width and spacing do not count."""
    return _plain(name).casefold()


def class_key(label: str) -> str:
    """The form in which spellings of a class are equal: `folded`, without a final full stop, and with 1.0 as 1."""
    return re.sub(r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1", re.sub(r"(?<=\w)\.$", "", folded(label)))


def class_names(labels: Iterable[str], listed: Sequence[str] = ()) -> dict[str, str]:
    """Each label's class. Of a class's spellings, a listed one counts, or else the commonest of the plain ones."""
    counts = Counter(labels)

    def preference(label: str) -> tuple[bool, int, str]:
        return label.casefold() != class_key(label), -counts[label], label

    spellings: dict[str, str] = {}
    for name in [*listed, *sorted(counts, key=preference)]:
        spellings.setdefault(class_key(name), name)
    return {label: label if label in listed else spellings[class_key(label)] for label in counts}


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).translate(_PLAIN).split())
