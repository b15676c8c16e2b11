"""Read back the sheets of `cbmbench concepts`: the edited concepts, and a person's labels of some pairs."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cbmbench.api.concepts import Concept
from cbmbench.data.annotations import UNKNOWN, YES_OR_NO
from cbmbench.data.dataset import canonical_text
from cbmbench.data.labels import BLANKS, class_key, folded
from cbmbench.data.readers import read_records, sheet_names
from cbmbench.data.records import EncodingError, MissingColumnError, Source, Unevaluated, cell_text, clean_text
from cbmbench.errors import InputError
from cbmbench.files import digest

log = logging.getLogger(__name__)

SHEET_SUFFIXES = (".xlsx", ".csv", ".tsv", ".txt")
TOPIC_SEPARATOR = ";"
CONCEPT_COLUMNS = ("name", "description", "class", "against", "topics")
OWN_VERDICT = "your verdict"
PAIR_SHEET = "Pairs"
PAIR_COLUMNS = ("text", "concept", "meaning", "present", "id")


class CheckedPair(NamedTuple):
    text_id: str
    concept: str
    meaning: str
    is_present: bool


def text_id(text: str) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"t{digest(canonical_text(text))[:12]}"


def read_concept_sheet(path: Path) -> list[Concept]:
    concepts = []
    for place, cells in _rows(path, "name", "description"):
        name, description = cells["name"], cells["description"]
        if bool(name) != bool(description):
            raise InputError(f"{place} has no {'description' if name else 'name'}. Fill it in, or delete the row.")
        if name:
            topics = tuple(filter(None, map(str.strip, cells.get("topics", "").split(TOPIC_SEPARATOR))))
            label, against = cells.get("class") or cells.get("label"), cells.get("against")
            concepts.append(
                Concept(name=name, description=description, label=label or None, against=against or None, topics=topics)
            )
    if not concepts:
        raise InputError(f"{path} lists no concept. Add rows with a name and a description.")
    return concepts


def read_verdicts(path: Path) -> dict[str, str]:
    """By concept, the verdicts with which a person overrules the check."""
    verdicts = {}
    for place, cells in _rows(path, "name", "description"):
        if typed := class_key(cells.get(folded(OWN_VERDICT), "")):
            if typed not in ("pass", "passed", "fail", "failed"):
                raise InputError(
                    f"{place} has '{typed[:40]}' under '{OWN_VERDICT}'. Write passed or failed, or nothing."
                )
            verdicts[cells["name"]] = f"{typed[:4]}ed"
    return verdicts


def read_checked_pairs(path: Path) -> list[CheckedPair]:
    """Only a workbook can have them, on a sheet of their own. A pair whose `present` is blank is unknown."""
    pairs: dict[tuple[str, str], CheckedPair] = {}
    is_workbook = path.suffix.lower() == ".xlsx"
    for place, cells in _rows(path, "concept", "present", PAIR_SHEET not in sheet_names(path)) if is_workbook else ():
        if (answer := class_key(cells["present"])) in ("", "?", *UNKNOWN):
            continue
        if answer not in YES_OR_NO:
            raise InputError(
                f"{place} has '{cells['present'][:40]}' under 'present'. Write yes or no, or leave it blank."
            )
        identifier = cells.get("id", "").lower() or text_id(cells.get("text", ""))
        pair = CheckedPair(identifier, cells["concept"], cells.get("meaning", ""), YES_OR_NO[answer])
        if pairs.setdefault((identifier, folded(pair.concept)), pair).is_present != pair.is_present:
            raise InputError(f"{place} contradicts an earlier row with that text and concept. Keep one of them.")
    return list(pairs.values())


def _rows(path: Path, first: str, second: str, is_optional: bool = False) -> Iterator[tuple[str, dict[str, str]]]:
    source = Source(path, [first], second)
    try:
        for record in read_records(source, log.warning):
            cells = {folded(column): _typed(value, path) for column, value in record.cells.items()}
            yield f"{source.place} {record.number}", {first: "", second: ""} | cells
    except MissingColumnError:
        if not is_optional:
            raise InputError(
                f"{path} needs the columns '{first}' and '{second}', as 'cbmbench concepts' writes them."
            ) from None
    except EncodingError as error:  # --encoding is for the data file
        raise InputError(error.cause, "Save it as UTF-8, or as a workbook.") from None


def _typed(value: object, path: Path) -> str:
    """Without the apostrophe that keeps a CSV file's text from being run."""
    text = "" if isinstance(value, Unevaluated) else clean_text(cell_text(value)).replace("\xa0", " ")
    text = text if path.suffix.lower() == ".xlsx" else re.sub(r"^'(?=\s*[-=+@])", "", text)
    return "" if text in BLANKS else text
