"""Read people's concept labels, and the family of a text and its edits, from a row's other columns."""

import re
from collections.abc import Mapping
from typing import Any

from cbmbench.data.dataset import Annotation, DatasetConfig, LabelledConcept
from cbmbench.data.labels import BLANKS, class_key, folded
from cbmbench.data.records import Unevaluated, cell_text
from cbmbench.errors import InputError, abridged

YES_OR_NO = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
# R and SQL write these for a missing value, and neither can mean yes or no.
UNKNOWN = ("na", "n/a", "null")


class AnnotationReader:
    """For the rows of one file or split, which messages call `place`."""

    def __init__(self, config: DatasetConfig, place: str) -> None:
        self._config = config
        self._place = place
        self._blanks = BLANKS | set(config.blank_values)
        self._names: dict[tuple[str, ...], dict[str, str]] = {}

    def columns_of(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The row's values in the config's `annotation_columns`."""
        if (keys := tuple(cells)) not in self._names:
            self._names[keys] = {folded(key): key for key in keys}
        names = self._names[keys]
        return {column: cells.get(names.get(folded(column), "")) for column in self._config.annotation_columns}

    def require_columns(self) -> None:
        """After the last row, since a row of a JSON file may lack a column."""
        found = {key: name for names in self._names.values() for key, name in names.items()}
        if found and (missing := [name for name in self._config.annotation_columns if folded(name) not in found]):
            raise InputError(
                f"{self._place.rpartition(',')[0]} has no column '{missing[0]}'; it has {abridged(found.values())}. "
                "Add that column, with blank cells if nobody labelled it, or correct its name in the config."
            )

    def read(self, number: int, values: Mapping[str, Any], label: str) -> Annotation:
        """`values` come from `columns_of`."""
        config = self._config
        edited = folded(self._text(values.get(config.edit_column or "")))
        edited = "" if edited in ("none", *UNKNOWN) else edited
        # An edit's other labels are copied from its original, and are sometimes wrong.
        labels = [
            None if edited and edited != folded(concept.column_name) else self._label(concept, values, number)
            for concept in config.concepts
        ]
        labels += [class_key(label) == class_key(name) for name in config.class_descriptions]
        family, hidden = (values.get(column or "") for column in (config.family_column, config.hidden_concepts))
        parts = hidden if isinstance(hidden, list) else [hidden]
        hidden_values = tuple(filter(None, map(self._text, parts)))
        return Annotation(tuple(labels), class_key(self._text(family)), bool(edited), hidden_values)

    def _label(self, concept: LabelledConcept, values: Mapping[str, Any], number: int) -> bool | None:
        value = values[concept.column_name]
        if not (text := class_key(self._text(value))):
            return None
        if concept.value is not None:
            # A list becomes text in a CSV file or a workbook.
            parts = value if isinstance(value, list) else [text, *re.split(r"[,;|]", text.strip("[]"))]
            return class_key(concept.value) in {class_key(cell_text(part).strip(" '\"")) for part in parts}
        text = re.sub(r"^([01])(\.0*)?e[+-]?0+$", r"\1", text)  # a column in scientific format
        if text not in YES_OR_NO and text not in UNKNOWN:
            raise InputError(
                f"{self._place} {number} has '{self._text(value)[:40]}' in the concept column '{concept.column_name}'. "
                "Write 1 or 0, true or false, or yes or no, and leave it blank if it is unknown."
            )
        return YES_OR_NO.get(text)

    def _text(self, value: Any) -> str:
        text = "" if isinstance(value, Unevaluated) else cell_text(value).strip()
        return "" if text in self._blanks else text
