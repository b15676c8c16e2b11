"""Label a file of any length, a chunk at a time."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import numpy as np

from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, checked
from cbmbench.data.readers import read_records
from cbmbench.data.records import Record, Source, cell_text, distinct_names
from cbmbench.errors import InputError, abridged
from cbmbench.files import file_hashes, is_same_file
from cbmbench.inference.explain import contest
from cbmbench.inference.saved_model import SavedModel
from cbmbench.results import CELLS_FOLDER
from cbmbench.sources import noted_sources
from cbmbench.tables.formats import no_formula

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 1024
CHARACTERS_AT_ONCE = 2**22
TOP_CONCEPTS = 3
RUN_FILES = ("ledger.jsonl", "used.jsonl", "answers.jsonl", "predictions.jsonl")
# Contributions have a number for each text, concept and class.
CONTRIBUTIONS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Labelled:
    predicted: str | None = None
    scores: Sequence[float] = ()
    concepts: Sequence[str] = ()


@dataclass
class Survey:
    """A first pass, which meets any bad row before anything is spent."""

    rows: int = 0
    columns: dict[str, None] = field(default_factory=dict)
    without_text: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source) -> "Survey":
        survey = cls()
        for record in read_records(source, log.warning):
            survey.rows += 1
            survey.columns |= dict.fromkeys(record.cells)
            if not record.text:
                survey.without_text.append(record.number)
        if survey.rows == len(survey.without_text):
            raise InputError(f"{source.path} has no text in its column '{source.columns[0]}'. Check --text-column.")
        return survey


def source_for(model: SavedModel, file: Path, columns: Sequence[str], encoding: str | None, no_header: bool) -> Source:
    """The text columns are those given, or else those that the model was fitted on."""
    info = model.info
    default = info.text_columns if info.no_header == no_header else ["1" if no_header else "text"]
    return Source(file, list(dict.fromkeys(columns)) or default, None, encoding, not no_header)


def check_target(out: Path, source: Source, model: SavedModel) -> None:
    """Refuse to write over anything that the labels could not replace."""
    if out.is_dir() or is_same_file(out, source.path):
        raise InputError(f"--out {out} is a folder, or the file to label. Give another name.")
    if not out.exists():
        return
    if _is_training_file(out, model):
        raise InputError(f"--out {out} is, or may be, the file that the model was fitted on. Give another name.")
    if out.name in RUN_FILES and any((folder / CELLS_FOLDER).is_dir() for folder in out.resolve().parents[:3]):
        raise InputError(f"--out {out} is part of a stored run. Give another name.")


def _is_training_file(file: Path, model: SavedModel) -> bool:
    noted = noted_sources(model.folder.resolve().parent.parent.parent).values()
    if any(is_same_file(file, path) for source in noted for path in source.paths):
        return True
    if model.info.training_files is not None or noted:
        return bool(set(model.info.training_files or ()) & set(file_hashes(file)))
    # A version 1 model that was moved out of its run knows only the name of its text column.
    with file.open(encoding="utf-8", errors="replace") as stream:
        start = stream.readline(10_000).casefold()
    return model.info.text_columns[0].casefold() in start and "predicted" not in start


def write_labels(model: SavedModel, source: Source, survey: Survey, stream: TextIO, format: str) -> None:
    labelled = _label(model, source, survey)
    if format == "jsonl":
        for record, own in labelled:
            scores = dict(zip(model.classes, own.scores, strict=True)) if own.scores else None
            line = {"row": record.number, "predicted": own.predicted, "scores": scores, "concepts": own.concepts}
            stream.write(json.dumps(line | {"input": record.cells}, ensure_ascii=False, default=cell_text) + "\n")
        return
    added = ["predicted", *(f"score {name}" for name in model.classes)]
    added += [f"concept {number + 1}" for number in range(TOP_CONCEPTS if model.concepts else 0)]
    writer = csv.writer(stream, lineterminator="\n")
    # Ours keep their names if the file already has such columns.
    names = distinct_names([*added, *survey.columns])
    writer.writerow(map(no_formula, [*names[len(added) :], *added]))
    for record, own in labelled:
        results = [own.predicted, *(own.scores or (None for _ in model.classes)), *own.concepts]
        padding = [None] * (len(added) - len(results))
        given = [cell_text(record.cells.get(name)) for name in survey.columns]
        writer.writerow(map(no_formula, [*given, *results, *padding]))


def _label(model: SavedModel, source: Source, survey: Survey) -> Iterator[tuple[Record, Labelled]]:
    done = unparsed = 0
    warnings: list[str] = []
    with model.session(quiet=True) as context:
        usage = context.tracker.phases["predict"]
        for chunk in _chunks(read_records(source)):
            texts = [record.text for record in chunk]
            distinct = [text for text in dict.fromkeys(texts) if text]
            found = dict(zip(distinct, _label_texts(model, distinct, context), strict=True)) if distinct else {}
            yield from ((record, found.get(text, Labelled())) for record, text in zip(chunk, texts, strict=True))
            done += len(chunk)
            unparsed += sum(found[text].predicted is None for text in texts if text)
            warnings += usage.warnings
            usage.warnings.clear()
            usage.by_key.clear()  # nothing reads them here, and they would grow with the file
            if done < survey.rows:
                log.info("%s of %s rows", f"{done:,}", f"{survey.rows:,}")
    for warning in summed(warnings):
        log.warning("%s", warning)
    if survey.without_text:
        log.warning(
            "%d rows have no label, because their text is blank, an error, a list or over the limit: %s %s.",
            len(survey.without_text),
            source.place,
            abridged(survey.without_text),
        )
    if unparsed:
        log.warning("%d rows have no label, because the LLM's answer named no single class.", unparsed)


def _chunks(records: Iterator[Record]) -> Iterator[list[Record]]:
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        characters += sum(len(value) for value in record.cells.values() if isinstance(value, str))
        if len(chunk) == ROWS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _label_texts(model: SavedModel, texts: list[str], context: Context) -> Iterator[Labelled]:
    method, classes = model.method, model.classes
    if not isinstance(method, ConceptMethod):
        predictions = checked(method.predict(texts, context), len(texts), classes)
        for row, label in enumerate(predictions.labels):
            yield Labelled(label, () if predictions.scores is None else _rounded(predictions.scores[row]))
        return
    activations = method.activations(texts, context)
    at_once = max(CONTRIBUTIONS_AT_ONCE // (len(method.concepts) * len(classes)), 1)
    for part in np.split(activations, range(at_once, len(texts), at_once)):
        winners, rivals, scores = contest(method, classes, part)
        terms, rows = method.contributions(part), np.arange(len(part))
        margins = terms[rows, :, winners] - terms[rows, :, rivals]
        for row, best in enumerate(np.argsort(-margins, axis=1, kind="stable")[:, :TOP_CONCEPTS]):
            names = [method.concepts[column].name for column in best if margins[row, column] > 0]
            yield Labelled(classes[winners[row]], _rounded(scores[row]), names)


def _rounded(scores: np.ndarray) -> list[float]:
    return scores.astype(float).round(4).tolist()


def summed(warnings: Sequence[str]) -> list[str]:
    """The chunks' "3 of 1024 texts were cut" become one count for the file."""
    counts: Counter[str] = Counter()
    for warning in warnings:
        match = re.match(r"(\d+) of \d+ (texts .*)", warning)
        counts[match[2] if match else warning] += int(match[1]) if match else 0
    return [f"{count:,} {text}" if count else text for text, count in counts.items()]
