"""Label a file of any length, a chunk at a time."""

import codecs
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TextIO, cast

from cbmbench.accounting.ledger import PREDICT_FOLDER
from cbmbench.api.method import Reads
from cbmbench.data.corrections import CORRECTED, PREDICTED
from cbmbench.data.labels import folded
from cbmbench.data.readers import read_records
from cbmbench.data.records import Record, Source, cell_text, distinct_names, json_text
from cbmbench.data.workbooks import (
    MOST_CHARACTERS,
    MOST_COLUMNS,
    MOST_ROWS,
    Sheet,
    is_too_long,
    write_workbook,
)
from cbmbench.errors import CbmbenchError, InputError, UnusableAnswersError, abridged
from cbmbench.files import (
    content_digest,
    default_cache_dir,
    digest,
    file_hashes,
    is_same_file,
    write_text,
)
from cbmbench.formats import csv_line
from cbmbench.inference.explain import UNCHECKED
from cbmbench.inference.labels import TOP_CONCEPTS, Labelled, label_texts, marked_for_review
from cbmbench.inference.saved_model import UNCALIBRATED, SavedModel
from cbmbench.outputs import OutputFile
from cbmbench.results.schema import CELLS_FOLDER
from cbmbench.results.sources import noted_sources
from cbmbench.workspace.context import CellContext

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 1024
CHARACTERS_AT_ONCE = 2**22
MOST_BYTES_A_CHARACTER, BYTES_A_CELL = 7, 200  # in a sheet's XML
FORMATS = ("csv", "jsonl", "xlsx")
SHEET, CLASS_SHEET = "Labelled", "Classes"
CERTAINTY = ("confidence", "unsure", "unsure because")
RUN_FILES = ("ledger.jsonl", "used.jsonl", "answers.jsonl", "predictions.jsonl")


@dataclass
class Survey:
    """A first pass, which meets any bad row before anything is spent."""

    rows: int = 0
    characters: int = 0
    columns: dict[str, None] = field(default_factory=dict)
    without_text: list[int] = field(default_factory=list)
    too_long_for_xlsx: int | None = None  # the number of the first such row

    @classmethod
    def of(cls, source: Source) -> "Survey":
        survey = cls()
        for record in read_records(source, log.warning):
            survey.rows += 1
            survey.columns |= dict.fromkeys(record.cells)
            cells = list(map(cell_text, record.cells.values()))
            survey.characters += sum(map(len, cells))
            if survey.too_long_for_xlsx is None and any(map(is_too_long, cells)):
                survey.too_long_for_xlsx = record.number
            if not record.text:
                survey.without_text.append(record.number)
        if survey.rows == len(survey.without_text):
            if source.texts is not None:
                raise InputError("There is no text to label. Give a FILE, --text, or lines on standard input.")
            raise InputError(f"{source.path} has no text in its column '{source.columns[0]}'. Check --text-column.")
        return survey


def source_for(model: SavedModel, file: Path) -> Source:
    """The file to label. Its text columns are those of the settings, or else those that the model was fitted on."""
    info, given, no_header = model.info, model.settings.text_column, model.settings.no_header
    columns = given or (info.text_columns if info.no_header == no_header else "1" if no_header else "text")
    return Source(
        file, [columns] if isinstance(columns, str) else columns, None, model.settings.encoding, not no_header
    )


def output_for(out: Path, source: Source, model: SavedModel) -> OutputFile:
    """Even with `overwrite`, labels never replace the file to label, the training file or a part of a run."""
    if is_same_file(out, source.path):
        raise InputError(f"--out {out} is the file to label. Give another name.")
    if out.is_file() and _is_training_file(out, model):
        raise InputError(f"--out {out} is the file that the model was fitted on. Give another name.")
    is_in_a_run = any((folder / CELLS_FOLDER).is_dir() for folder in out.resolve().parents[:3])
    if out.exists() and out.name.removesuffix(".gz") in RUN_FILES and is_in_a_run:
        raise InputError(f"--out {out} is part of a stored run. Give another name.")
    return OutputFile(out, model.settings.overwrite, model.settings.cache_dir)


def _is_training_file(file: Path, model: SavedModel) -> bool:
    noted = noted_sources(model.folder.resolve().parent.parent.parent).values()
    if any(is_same_file(file, path) for source in noted for path in source.paths):
        return True
    return bool(set(model.info.training_files or ()) & set(file_hashes(file)))


class Labeller:
    """Labels one file. If a spend limit or a fault ends that early, `stop` says why, and some rows get no label."""

    def __init__(self, model: SavedModel, source: Source, review_share: float | None = None) -> None:
        self.survey = Survey.of(source)
        self._review_share = review_share
        if review_share and model.info.calibration is None:
            raise InputError(UNCALIBRATED)
        self.stop: CbmbenchError | None = None
        self.labelled = self.unsure = 0
        self._model = model
        self._source = source
        # As a run's limit covers earlier commands into its folder, this one covers those with this model and file.
        job = ""
        if model.info.calls_models:
            job = digest([model.info.model_dump(mode="json"), source.texts or content_digest(source.path)])
        self._ledger_folder = (model.settings.cache_dir or default_cache_dir()) / PREDICT_FOLDER / job if job else None

    def write_file(self, out: OutputFile, format: str) -> None:
        """Labels that are not whole never replace a file, unless it holds fewer of them."""
        with out.writing() as stream:
            if format == "xlsx":
                sheet = self._sheet()
                size = MOST_BYTES_A_CHARACTER * self.survey.characters + BYTES_A_CELL * self.survey.rows * len(
                    sheet.header
                )
                classes = Sheet(
                    CLASS_SHEET, ["class to pick"], ([name] for name in self._model.classes), is_hidden=True
                )
                write_workbook(stream, [sheet, classes], may_pass_2_gb=size > 2**31)
            else:
                text = codecs.getwriter("utf-8-sig" if format == "csv" else "utf-8")(stream, "backslashreplace")
                self.write(cast(TextIO, text), format)
            partial = self._ledger_folder / "partial" if self.stop and self._ledger_folder else None
            while partial and out.path.exists() and not (partial / content_digest(out.path)).exists():
                out.move(f".partial{out.path.suffix}")
        if partial:
            write_text(partial / content_digest(out.path), "")

    def write(self, stream: TextIO, format: str) -> None:
        model, columns = self._model, self.survey.columns
        if format == "jsonl":
            for record, found in self._rows():
                scores = dict(zip(model.classes, found.scores, strict=True)) if found.scores else None
                line: dict[str, object] = {"row": record.number} | vars(found) | {"scores": scores}
                if not model.concepts:
                    del line["unmatched_signals"], line["unmatched_share"], line["decided_by"], line["evidence"]
                if not self._review_share:
                    del line["review"]
                stream.write(json_text(line | {"input": record.cells}) + "\n")
            return
        is_json = "json" in self._source.path.suffix.lower()
        added = list(self._results(Labelled()))
        print(csv_line(self._header(added)), file=stream)
        for record, found in self._rows():
            values = map(record.cells.get, columns)
            given = [json_text(value) if is_json and type(value) is bool else cell_text(value) for value in values]
            results = [json_text(value) if type(value) is bool else value for value in self._results(found).values()]
            print(csv_line([*given, *results]), file=stream)

    def _sheet(self) -> Sheet:
        """People read this one, so the scores come last."""
        survey = self.survey
        added = list(
            dict.fromkeys(
                [PREDICTED, CORRECTED, *["review"] * bool(self._review_share), *CERTAINTY, *self._results(Labelled())]
            )
        )
        added.sort(key=lambda name: name.startswith("score "))
        if survey.too_long_for_xlsx:
            cause = f"{self._source.place} {survey.too_long_for_xlsx} has a cell over {MOST_CHARACTERS:,} characters"
            raise InputError(f"{cause}, which a workbook would cut. Write a .csv file instead.")
        if survey.rows >= MOST_ROWS or len(survey.columns) + len(added) > MOST_COLUMNS:
            raise InputError(
                f"{self._source.path} has more rows or columns than a workbook holds. Write a .csv file instead."
            )
        rows = (
            [*map(record.cells.get, survey.columns), *map(self._results(found).get, added)]
            for record, found in self._rows()
        )
        texts = set(map(folded, self._source.text_columns))
        widths = [60 if folded(name) in texts else 14 for name in survey.columns]
        widths += [
            26 if name.startswith(("concept", "evidence", "unmatched signals", "unsure because")) else 16
            for name in added
        ]
        classes = f"{CLASS_SHEET}!$A$2:$A${len(self._model.classes) + 1}"
        return Sheet(SHEET, self._header(added), rows, widths, {CORRECTED: classes})

    def _header(self, added: Sequence[str]) -> list[str]:
        """Ours keep their names if the file already has such columns."""
        return [*distinct_names([*added, *self.survey.columns])[len(added) :], *added]

    def _results(self, found: Labelled) -> dict[str, object]:
        model = self._model
        results: dict[str, object] = {PREDICTED: found.predicted}
        results |= {f"score {name}": score for name, score in zip_longest(model.classes, found.scores)}
        if model.concepts:
            results |= {f"concept {at + 1}": name for at, name in zip_longest(range(TOP_CONCEPTS), found.concepts)}
            if isinstance(model.method, Reads):
                results |= {"evidence": found.evidence, "decided by": found.decided_by}
            is_unchecked = found.predicted is not None and found.unmatched_share is None
            results["unmatched signals"] = "; ".join(found.unmatched_signals)
            results["unmatched share"] = "unchecked" if is_unchecked else found.unmatched_share
        results |= dict(zip(CERTAINTY, (found.confidence, found.unsure, found.unsure_because), strict=True))
        return results | ({"review": found.review} if self._review_share else {})

    def _rows(self) -> Iterator[tuple[Record, Labelled]]:
        if not self._review_share:
            return self._labelled_rows()
        marked = marked_for_review([found for _, found in self._labelled_rows()], self._review_share)
        return zip(read_records(self._source), marked, strict=True)

    def _labelled_rows(self) -> Iterator[tuple[Record, Labelled]]:
        if self._model.concepts and not self._model.info.checks:
            log.warning(UNCHECKED)
        if self._model.info.calibration is None:
            log.warning(UNCALIBRATED)
        done, unparsed = 0, list[int]()
        with self._model.session(quiet=True, ledger_folder=self._ledger_folder) as context:
            usage, counts = context.tracker.phases["predict"], Counter[str]()
            texts_by_cause = context.tracker.texts_by_cause = {}
            for chunk in chunks(read_records(self._source)):
                found = (
                    {}
                    if self.stop
                    else self._label(list(dict.fromkeys(row.text for row in chunk if row.text)), context)
                )
                yield from ((record, found.get(record.text, Labelled())) for record in chunk)
                done += len(chunk)
                unparsed += [row.number for row in chunk if row.text in found and found[row.text].predicted is None]
                self.labelled += sum(row.text in found and found[row.text].predicted is not None for row in chunk)
                self.unsure += sum(row.text in found and bool(found[row.text].unsure) for row in chunk)
                counts.update({cause: len(texts) for cause, texts in texts_by_cause.items()})
                texts_by_cause.clear()
                usage.by_key.clear()  # nothing reads them here, and they would grow with the file
                if done < self.survey.rows and not self.stop:
                    progress = {"progress": ("rows", done, self.survey.rows)}
                    log.info("%s of %s rows", f"{done:,}", f"{self.survey.rows:,}", extra=progress)
            if isinstance(self.stop, UnusableAnswersError):
                context.reopen_unusable_answers()
        for warning in [*usage.warnings, *(f"{count:,} texts {cause}." for cause, count in counts.items())]:
            log.warning("%s", warning)
        for rows, cause in (
            (self.survey.without_text, "their text is blank, a header, an error, a list or over the limit"),
            (unparsed, "the LLM refused them or named no single class"),
        ):
            if rows:
                log.warning(
                    "%d rows have no label, because %s: %s %s.", len(rows), cause, self._source.place, abridged(rows)
                )

    def _label(self, texts: list[str], context: CellContext) -> dict[str, Labelled]:
        try:
            return dict(zip(texts, label_texts(self._model, texts, context), strict=True)) if texts else {}
        except CbmbenchError as error:
            if not self._model.info.calls_models:
                raise
            self.stop = error
        # What was paid for is in the cache.
        found: dict[str, Labelled] = {}
        with self._model.session_without_buying() as replaying:
            for text in texts:
                with suppress(CbmbenchError):
                    (found[text],) = label_texts(self._model, [text], replaying)
        if not self.labelled and not any(row.predicted for row in found.values()):
            raise self.stop
        return found


def chunks(records: Iterator[Record]) -> Iterator[list[Record]]:
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        characters += sum(len(value) for value in record.cells.values() if isinstance(value, str))
        if len(chunk) == ROWS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
