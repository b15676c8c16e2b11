"""The shapes in which survey and labelling tools export their rows."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from cbmbench.data.records import Record, Source, cell_text
from cbmbench.errors import InputError, abridged


def without_survey_headers(records: Iterator[Record], source: Source, warn: Callable[[str], None]) -> Iterator[Record]:
    """Qualtrics and SurveyMonkey put the questions' wording and ids under the header. `predict` keeps those rows."""
    head = list(islice(records, 2))
    count = max((at for at, record in enumerate(head, start=1) if _is_survey_header(record)), default=0)
    if count:
        numbers = abridged(record.number for record in head[:count])
        warn(f"The survey export has {count} more header rows, which are set aside: {source.place} {numbers}.")
    if source.is_to_predict:
        yield from (record._replace(text="") for record in head[:count])
    yield from head[count:]
    yield from records


def _is_survey_header(record: Record) -> bool:
    has_ids = any(cell_text(value).startswith('{"ImportId":') for value in record.cells.values())
    return has_ids or record.cells.get("ResponseId") == "Response ID" or record.text == "Open-Ended Response"


def rows_within(document: Any, source: Source) -> list[Any]:
    """The rows of a JSON document: a list, a single row, or an object with one list of rows."""
    if not isinstance(document, dict) or source.is_header(flattened(document)):
        return document if isinstance(document, list) else [document]
    lists = {name: rows for name, rows in document.items() if isinstance(rows, list) and rows}
    lists = {name: rows for name, rows in lists.items() if isinstance(rows[0], dict)}
    matching = [name for name, rows in lists.items() if any(map(source.is_header, map(flattened, rows[:20])))]
    if len(matching) > 1:
        raise InputError(f"{source.path} has rows under {abridged(matching)}. Save the list you mean as its own file.")
    return lists[matching[0]] if matching else max(lists.values(), key=len, default=[document])


def flattened(row: Any) -> dict[str, Any]:
    """A row's values by column. Those of inner objects are named by their path, such as `fields.text`."""
    if not isinstance(row, dict):
        return {}
    if isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list):
        return {"id": row.get("id")} | row["data"] | _choices(row["annotations"])
    inner = {f"{name}.{key}": value for name, part in row.items() for key, value in flattened(part).items()}
    return inner | row if inner else row


def _choices(annotations: list[Any]) -> dict[str, list[str]]:
    """What Label Studio's annotators chose, by the name of the question."""
    chosen: dict[str, list[str]] = {}
    for annotation in annotations:
        if isinstance(annotation, Mapping) and not annotation.get("was_cancelled"):
            for answer in map(flattened, annotation.get("result") or ()):
                if isinstance(choices := answer.get("value.choices"), list):
                    chosen.setdefault(str(answer.get("from_name")), []).extend(choices)
    return chosen
