"""Load a data set's rows from its files, from `--data-dir` or from the hub."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cbmbench.data.annotations import AnnotationReader
from cbmbench.data.dataset import Annotation, Dataset, DatasetConfig, Row, Split
from cbmbench.data.labels import BLANKS, class_key, class_names, folded
from cbmbench.data.readers import read_records
from cbmbench.data.records import Record, Source, cell_text, clean_text, is_empty
from cbmbench.data.sampling import split_off
from cbmbench.errors import InputError, abridged
from cbmbench.files import is_same_file, write_text

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
MAX_CLASSES = 1000
MAX_LABEL_CHARACTERS = 200


@dataclass
class _Split:
    """A split's labelled rows, and the numbers by which a message points at a row."""

    place: str
    rows: list[Row] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    columns: list[dict[str, Any]] = field(default_factory=list)  # the values in the annotation columns
    unlabelled: dict[int, str] = field(default_factory=dict)
    without_text: list[int] = field(default_factory=list)

    def where(self, row: Row) -> str:
        return f"{self.place} {self.numbers[row.position]}"

    def counts(self, name: str) -> str:
        unit = self.place.rpartition(" ")[2]
        parts = [f"{len(self.rows):,} labelled rows"]
        if self.unlabelled:
            parts.append(f"{len(self.unlabelled):,} unlabelled ({unit} {abridged(self.unlabelled)})")
        if self.without_text:
            parts.append(f"{len(self.without_text):,} without text ({unit} {abridged(self.without_text)})")
        return f"The {name} has {', '.join(parts)}. Only the labelled rows are scored, or serve as examples of a class."


def load_dataset(config: DatasetConfig, data_dir: Path | None, to_test: bool = True) -> Dataset:
    """Unless it is `to_test`, it has a train split alone, from which nothing is held out."""
    warnings: list[str] = []
    origins = _read_splits(config, data_dir, warnings)
    if not to_test and (others := [split for split in origins if split != "train"]):
        warnings.append(f"Only the train split is used. The {' and '.join(others)} rows are left alone.")
        origins = {split: origin for split, origin in origins.items() if split == "train"}
    kept = config.classes or list(config.label_groups)
    annotations: dict[Row, Annotation] = {}
    for origin in origins.values():
        _group_labels(origin, config)
        annotations |= _annotations(origin, config)
    splits = {split: [row for row in origin.rows if not kept or row.label in kept] for split, origin in origins.items()}
    train, test = splits.get("train", []), splits.get("test", [])
    trained = Counter(row.label for row in train)
    if len(trained) == 1:
        raise InputError(
            f"{config.name} has training rows of one class only, '{train[0].label}'. "
            "Add another class, or check --label-column."
        )
    if to_test and "test" not in splits and config.test_fraction:
        if lonely := [row for row in train if trained[row.label] == 1]:
            raise InputError(
                f"{origins['train'].where(lonely[0])} is the only row of the class '{lonely[0].label}', so that class "
                f"cannot be split{f' (nor can {len(lonely) - 1} more)' if lonely[1:] else ''}. "
                "Correct its label, add rows, or give a --test-file."
            )
        test, train = split_off(train, config.test_fraction, seed="test", least=1, annotations=annotations)
        if train and not test:
            raise InputError(f"The texts of each class of {config.name} are copies of one, so they cannot be split.")
        if untested := sorted(trained.keys() - {row.label for row in test}):
            warnings.append(f"The texts of {abridged(untested)} are copies of training texts, so none is scored.")
    if not train or (to_test and not test):
        raise InputError(
            f"{config.name} has no {'test' if train else 'training'} rows with both a text and a label. "
            "Add them, or check --text-column and --label-column."
        )
    tested = {row.label for row in test}
    if to_test and not tested & trained.keys():
        raise InputError(
            f"No test label of {config.name} ({abridged(sorted(tested))}) occurs in training "
            f"({abridged(sorted(trained))}). Write the labels the same way in both files."
        )

    listed = kept or config.labels or sorted(trained, key=folded)
    if untrained := sorted((tested | set(listed)) - trained.keys()):
        warnings.append(f"No training row has the class {abridged(untrained)}, so no method can predict it.")
    validation = [row for row in splits.get("validation", []) if row.label in trained]
    classes = tuple(name for name in listed if name in trained)
    unlabelled, numbered = (
        list(origins["train"].unlabelled.values()),
        [(split.rows, split.numbers) for split in origins.values()],
    )
    return Dataset(config, classes, train, validation, test, warnings, unlabelled, numbered, annotations)


def _group_labels(split: _Split, config: DatasetConfig) -> None:
    if groups := {class_key(label): name for name, labels in config.label_groups.items() for label in labels}:
        split.rows[:] = [row._replace(label=groups.get(class_key(row.label), row.label)) for row in split.rows]


def _annotations(split: _Split, config: DatasetConfig) -> dict[Row, Annotation]:
    if not config.annotation_columns and not config.class_descriptions:
        return {}
    reader, columns = AnnotationReader(config, split.place), split.columns or [{}] * len(split.rows)
    return {
        row: reader.read(number, values, row.label)
        for row, number, values in zip(split.rows, split.numbers, columns, strict=True)
    }


def export_splits(config: DatasetConfig, data_dir: Path) -> Path:
    folder = data_dir / (config.folder or config.name)
    for split in SPLITS:
        if any(is_same_file(folder / f"{split}.jsonl", file) for file in config.files.values()):
            raise InputError(f"{folder} holds the files of {config.name} itself. Export to another folder.")
    for split, origin in _read_splits(config, None, []).items():
        columns = origin.columns or [{}] * len(origin.rows)
        rows = [
            {"text": row.text, "label": row.label} | values for row, values in zip(origin.rows, columns, strict=True)
        ]
        rows += [{"text": text, "label": None} for text in origin.unlabelled.values()]
        lines = (json.dumps(row, separators=(",", ":"), default=cell_text) + "\n" for row in rows)
        write_text(folder / f"{split}.jsonl", "".join(lines))
    return folder


def _read_splits(config: DatasetConfig, data_dir: Path | None, warnings: list[str]) -> dict[Split, _Split]:
    if config.files or data_dir:
        sources = _sources(config, data_dir)
        splits = {
            split: _sorted_out(read_records(source, warnings.append), source.place, config)
            for split, source in sources.items()
        }
    else:
        from cbmbench.data.hub import read_hub

        splits = {}
        for split, rows in read_hub(config).items():
            source = config.source(Path(f"{config.hub} ({split})"))
            records = (source.record(number, *row) for number, row in enumerate(rows, start=1))
            splits[split] = _sorted_out(records, source.place, config)
    for name, split_rows in splits.items():
        if split_rows.unlabelled or split_rows.without_text:
            warnings.append(split_rows.counts("file" if len(splits) == 1 else f"{name} split"))
    _name_classes(list(splits.values()), config, warnings)
    return splits


def _sources(config: DatasetConfig, data_dir: Path | None) -> dict[Split, Source]:
    if config.files or data_dir is None:
        return {split: config.source(path) for split, path in config.files.items()}
    folder = data_dir / (config.folder or config.name)
    if not (folder / "train.jsonl").is_file():
        raise InputError(
            f"{folder / 'train.jsonl'} does not exist. Check --data-dir, or write it with "
            f"'cbmbench data export {config.name} {data_dir}' on a machine that reaches the hub."
        )
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    return {split: Source(path, ["text"], "label") for split, path in paths.items() if path.is_file()}


def _sorted_out(records: Iterable[Record], place: str, config: DatasetConfig) -> _Split:
    split = _Split(place)
    blanks = BLANKS - {*(config.labels or ()), *(config.classes or ())} | set(config.blank_values)
    reader = AnnotationReader(config, place) if config.annotation_columns else None
    labels: dict[str, str] = {}
    keys = set()
    for number, text, typed, cells in records:
        if not text:
            split.without_text += [number] * (not is_empty(cells.values()))
            continue
        if typed not in labels:
            labels[typed] = "" if (label := clean_text(typed)) in blanks or not folded(label) else label
            keys.add(class_key(labels[typed]))
            if len(keys - {""}) > MAX_CLASSES or len(label) > MAX_LABEL_CHARACTERS:
                raise InputError(
                    f"{place} {number} passes the limit of {MAX_CLASSES:,} classes, each named in at most "
                    f"{MAX_LABEL_CHARACTERS} characters. Check that --label-column names the column of classes."
                )
        if labels[typed]:
            split.rows.append(Row(len(split.rows), text, labels[typed]))
            split.numbers.append(number)
            split.columns += [reader.columns_of(cells)] if reader else []
        else:
            split.unlabelled[number] = text
    if reader:
        reader.require_columns()
    return split


def _name_classes(splits: list[_Split], config: DatasetConfig, warnings: list[str]) -> None:
    names = class_names((row.label for split in splits for row in split.rows), config.labels or config.classes or ())
    for split in splits:
        for row in split.rows:
            if config.labels and names[row.label] not in config.labels:
                raise InputError(
                    f"{split.where(row)} has the label '{row.label[:60]}', but {config.name} has "
                    f"{abridged(config.labels)}. Correct the row, or the config's labels."
                )
            if names[row.label] != row.label:
                split.rows[row.position] = row._replace(label=names[row.label])
    if merged := [f"'{label}' as '{name}'" for label, name in names.items() if label != name]:
        warnings.append(
            f"Labels that differ only in case, spaces or a final .0 are one class: read {abridged(merged)}."
        )
