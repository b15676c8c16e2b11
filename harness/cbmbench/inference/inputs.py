"""Texts and labels as Python programs hold them: lists, arrays, columns, frames and generators."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from cbmbench.data.labels import BLANKS, folded
from cbmbench.data.records import clean_text
from cbmbench.errors import InputError, abridged


def column_of(values: Any, what: str, columns: Sequence[str] = ()) -> list[Any]:
    """One value a row. Of a frame with several columns, the `columns` are joined as those of a file are."""
    if isinstance(values, str | bytes):
        raise InputError(f"Give a list of {what}. Put a single one in brackets.")
    if hasattr(values, "columns") and hasattr(values, "shape") and values.shape[1] != 1:
        return _joined(values, what, columns)
    if hasattr(values, "__array__"):
        array = np.asarray(values, dtype=object)
        values = array.tolist() if array.ndim else None
    if not isinstance(values, Iterable) or isinstance(values, Mapping | Set):
        raise InputError(f"Give the {what} in order, as a list or a column; not as a {type(values).__name__}.")
    rows = [row[0] if isinstance(row, list | tuple | np.ndarray) and len(row) == 1 else row for row in values]
    if any(isinstance(row, Iterable) and not isinstance(row, str | bytes) for row in rows):
        raise InputError(f"Give the {what} as a list, or as a single column; these rows hold several values each.")
    return rows


def texts_of(values: Any, columns: Sequence[str] = (), allow_blank: bool = False) -> list[str]:
    texts = column_of(values, "texts", columns)
    if allow_blank:  # a placeholder, since not every tokenizer takes an empty text
        texts = ["." if is_missing(text) else text for text in texts]
    for position, text in enumerate(texts):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"The text at position {position} is empty, or no text. Fill it in, or leave it out.")
    return [clean_text(text) for text in texts]


def is_missing(value: Any) -> bool:
    import pandas as pd

    return value.strip() in BLANKS if isinstance(value, str) else bool(pd.isna(value))


def _joined(frame: Any, what: str, columns: Sequence[str]) -> list[str]:
    names = [folded(str(name)) for name in frame.columns]
    if not columns or any(names.count(folded(column)) != 1 for column in columns):
        raise InputError(f"The frame has the columns {abridged(frame.columns)}. Give the one with the {what} alone.")
    rows = np.asarray(frame, dtype=object)[:, [names.index(folded(column)) for column in columns]]
    return ["\n".join(str(value).strip() for value in row if not is_missing(value)) for row in rows]
