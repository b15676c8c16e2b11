"""Note which answers a run uses, and carry them to another machine as JSON Lines without prompts."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.cache.answers import Answers, StoredAnswer
from cbmbench.errors import InputError
from cbmbench.files import LogFile, check_stamp, compact_json, plain_or_gzipped, read_json_lines, stamp, write_text

USED_KEYS_FILE = "used.jsonl"

EXPORT_FILE = "answers.jsonl"
MEND = "Delete it, and export again."


class UsedKeys:
    def __init__(self, run: Path | None) -> None:
        self._file = LogFile(run and run / USED_KEYS_FILE, "journal")
        self.keys: set[str] = set()
        self.models: list[ModelIdentity] = []  # oldest first
        for record in self._file.read():
            self._take(record["keys"], [ModelIdentity(**fields) for fields in record["models"]])

    def add(self, keys: Iterable[str], models: Iterable[ModelIdentity] = ()) -> None:
        new_keys = [key for key in keys if key not in self.keys]
        latest = {model.name: model for model in self.models}
        new_models = [model for model in models if latest.get(model.name) != model]
        if new_keys or new_models:
            self._file.append({"keys": new_keys, "models": [model.as_record() for model in new_models]})
            self._take(new_keys, new_models)

    def _take(self, keys: list[str], models: list[ModelIdentity]) -> None:
        self.keys.update(keys)
        self.models += models


@dataclass(frozen=True)
class Imported:
    new: int
    known: int
    conflicting: int


def export_of(run: Path) -> Path:
    return plain_or_gzipped(run / EXPORT_FILE)


def export_answers(run: Path, answers: Answers, target: Path) -> int:
    """Write every answer that the run has used so far, and return their number.

    The run's own export counts as used: a run that was carried on elsewhere has no other record of its start.
    """
    own = export_of(run)
    if not (run / USED_KEYS_FILE).is_file() and not own.is_file():
        raise InputError(f"{run} has no {USED_KEYS_FILE}. Give the folder that 'cbmbench run --out' wrote.")
    if target.suffix == ".gz":
        raise InputError(f"An export is plain text. Write it to {target.with_suffix('')}, and gzip that.")
    if target.is_file() and target.stat().st_size and target.name != EXPORT_FILE:
        with target.open("rb") as stream:
            if b'"answers"' not in stream.read(40):
                raise InputError(f"{target} exists, and is no export of answers. Give another name.")
    used_keys = UsedKeys(run)
    entries = answers.get_many(sorted(used_keys.keys))
    if used_keys.keys and not entries:
        raise InputError(f"The cache holds none of the answers of {run}. Give the --cache-dir that it used.")
    earlier_models, earlier = _read_export(own) if own.is_file() else ([], {})
    models, entries = _one_for_each_precision([*earlier_models, *used_keys.models]), earlier | entries
    header = stamp("answers") | {"models": [model.as_record() for model in models], "count": len(entries)}
    lines: list[object] = [header, *({"key": key} | dict(sorted(entries[key].items())) for key in sorted(entries))]
    write_text(target, "".join(compact_json(line) + "\n" for line in lines))
    return len(entries)


def _one_for_each_precision(models: list[ModelIdentity]) -> list[ModelIdentity]:
    """By name, and a model's latest precision last, since an import takes that one as its default."""
    places = {(model.name, model.precision): place for place, model in enumerate(models)}
    return sorted((models[place] for place in sorted(places.values())), key=lambda model: model.name)


def import_answers(source: Path, answers: Answers) -> Imported:
    """Add an export to the cache, whole or not at all. An answer that is already there is never replaced."""
    models, entries = _read_export(source)
    known = answers.get_many(entries)
    answers.add_many(entries)
    for model in models:
        answers.remember(model)
    conflicting = sum(_content(entry) != _content(entries[key]) for key, entry in known.items())
    return Imported(len(entries) - len(known), len(known) - conflicting, conflicting)


def _read_export(source: Path) -> tuple[list[ModelIdentity], dict[str, StoredAnswer]]:
    lines = read_json_lines(source)
    empty: tuple[int, Any] = 1, {}
    number, header = next(lines, empty)
    check_stamp(header, "answers", source)
    entry_type = TypeAdapter(StoredAnswer)
    entries: dict[str, StoredAnswer] = {}
    try:
        models = TypeAdapter(list[ModelIdentity]).validate_python(header["models"])
        for number, line in lines:  # noqa: B007
            entry = entries[str(line["key"])] = entry_type.validate_python(line)
            if len(entry["tokens"]) != 2 or not (entry.get("score") or {"text", "status"} <= entry.keys()):
                raise KeyError
    except (ValidationError, KeyError, TypeError):
        raise InputError(f"{source}, line {number}, is not as 'cache export' writes it. {MEND}") from None
    if len(entries) < header.get("count", 0):
        raise InputError(f"{source} is cut short: it has {len(entries):,} of {header['count']:,} answers. {MEND}")
    return models, entries


def _content(entry: StoredAnswer) -> object:
    return entry.get("text"), entry.get("score")
