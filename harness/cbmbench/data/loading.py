"""Load a data set's rows from its files, from `--data-dir` or from the hub."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from cbmbench.data.annotations import AnnotationReader
from cbmbench.data.corrections import training_records
from cbmbench.data.dataset import Annotation, Annotations, Dataset, DatasetConfig, Row, Split, with_near_copies
from cbmbench.data.label_checks import conflicts, likely_typos, listed_labels, with_several_labels
from cbmbench.data.labels import BLANKS, class_key, class_names, folded
from cbmbench.data.near_copies import copy_groups
from cbmbench.data.readers import read_records
from cbmbench.data.records import Record, Source, cell_text, clean_text, is_empty
from cbmbench.data.sampling import split_off
from cbmbench.errors import InputError, abridged
from cbmbench.files import is_same_file
from cbmbench.outputs import OutputFile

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

    def listed(self, rows: Iterable[Row]) -> str:
        return f"{self.place} {abridged(self.numbers[row.position] for row in rows)}"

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
    warnings, corrected = list[str](), set[str]()
    try:
        origins = _read_splits(config, data_dir, warnings, corrected if config.more_files or not to_test else None)
    except MemoryError:
        raise InputError(
            f"{config.name} does not fit in memory. Give a sample of its rows, or close other programs."
        ) from None
    if not to_test and (others := [split for split in origins if split != "train"]):
        warnings.append(f"Only the train split is used. The {' and '.join(others)} rows are left alone.")
        origins = {split: origin for split, origin in origins.items() if split == "train"}
    kept = config.classes or list(config.label_groups)
    for origin in origins.values():
        _group_labels(origin, config)
    annotations: Annotations = {
        row: of_row for origin in origins.values() for row, of_row in _annotations(origin, config).items()
    }
    unlabelled = list(origins["train"].unlabelled.values()) if "train" in origins else []
    # A benchmark's rows stay as they are, so that its figures compare with others'. Edits have their families.
    if not (config.public and to_test) and not config.edit_column:
        rows = [row for origin in origins.values() for row in origin.rows]
        groups = copy_groups([*(row.text for row in rows), *unlabelled]).tolist()
        annotations = with_near_copies(rows, annotations, groups[: len(rows)])
        unlabelled = [text for text, group in zip(unlabelled, groups[len(rows) :], strict=True) if group >= len(rows)]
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
    numbered = [(split.rows, split.numbers) for split in origins.values()]
    return Dataset(config, classes, train, validation, test, warnings, unlabelled, numbered, annotations, corrected)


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


def export_splits(config: DatasetConfig, data_dir: Path, overwrite: bool) -> Path:
    folder = data_dir / (config.folder or config.name)
    for split in SPLITS:
        if any(is_same_file(folder / f"{split}.jsonl", file) for file in config.files.values()):
            raise InputError(f"{folder} holds the files of {config.name} itself. Export to another folder.")
    outputs = {split: OutputFile(folder / f"{split}.jsonl", overwrite) for split in SPLITS}
    for split, origin in _read_splits(config, None, []).items():
        columns = origin.columns or [{}] * len(origin.rows)
        rows = [
            {"text": row.text, "label": row.label} | values for row, values in zip(origin.rows, columns, strict=True)
        ]
        rows += [{"text": text, "label": None} for text in origin.unlabelled.values()]
        lines = (json.dumps(row, separators=(",", ":"), default=cell_text) + "\n" for row in rows)
        outputs[split].write("".join(lines).encode())
    return folder


def _read_splits(
    config: DatasetConfig, data_dir: Path | None, warnings: list[str], corrected: set[str] | None = None
) -> dict[Split, _Split]:
    """With a set for the `corrected` texts, people's corrections count."""
    if config.files or data_dir:
        splits = {}
        for split, source in _sources(config, data_dir).items():
            if split == "train" and config.files and corrected is not None:
                rows = training_records(config, corrected, warnings.append)
            else:
                rows = read_records(source, warnings.append)
            splits[split] = _sorted_out(rows, source.place, config)
    elif not config.hub:
        raise InputError(f"{config.name} is not on the hub. Give --data-dir, with {config.folder}/train.jsonl in it.")
    else:
        from cbmbench.data.hub import read_hub

        splits = {}
        for split, of_hub in read_hub(config).items():
            source = config.source(Path(f"{config.hub} ({split})"))
            records = (source.record(number, *row) for number, row in enumerate(of_hub, start=1))
            splits[split] = _sorted_out(records, source.place, config)
    for name, split_rows in splits.items():
        if split_rows.unlabelled or split_rows.without_text:
            warnings.append(split_rows.counts("file" if len(splits) == 1 else f"{name} split"))
    _name_classes(list(splits.values()), config, warnings)
    if not config.public:
        _check_labels(list(splits.values()), config, warnings)
    return splits


def _sources(config: DatasetConfig, data_dir: Path | None) -> dict[Split, Source]:
    if config.files or data_dir is None:
        return {split: config.source(path) for split, path in config.files.items()}
    folder = data_dir / (config.folder or config.name)
    if not (folder / "train.jsonl").is_file():
        export = f", or write it with 'cbmbench data export {config.name} {data_dir}' on a machine that reaches the hub"
        raise InputError(f"{folder / 'train.jsonl'} does not exist. Check --data-dir{export if config.hub else ''}.")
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
            split.without_text += [] if is_empty(cells.values()) else [number]
            continue
        if typed not in labels:
            label = clean_text(typed)
            if label not in (config.labels or ()) and (listed := listed_labels(label)) is not None and len(listed) < 2:
                label = clean_text("".join(listed))
            labels[typed] = "" if label in blanks or not folded(label) else label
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
            f"Labels that differ only in case, spaces, or a final . or .0 are one class: read {abridged(merged)}."
        )


def _check_labels(splits: list[_Split], config: DatasetConfig, warnings: list[str]) -> None:
    """Labels that the config names are meant as they are."""
    sizes = Counter(row.label for split in splits for row in split.rows)
    named = {*(config.labels or ()), *(config.classes or ()), *chain(*config.label_groups.values())}
    several, typos = with_several_labels(sizes) - named, dict(likely_typos(sizes))
    for split in splits:
        if not (config.classes or config.label_groups) and (
            rows := [row for row in split.rows if row.label in several]
        ):
            raise InputError(
                f"{len(rows):,} rows hold several labels, such as '{rows[0].label[:60]}': {split.listed(rows)}. "
                "Keep one label in each, or leave it blank. If that is one class, list it under 'labels' in a config."
            )
        for label in typos:
            if label not in named and (rows := [row for row in split.rows if row.label == label]):
                warnings.append(
                    f"The label '{label}' resembles the larger class '{typos[label]}', but is read as a class of "
                    f"its own. If it is a typo, correct {split.listed(rows)}."
                )
        if found := conflicts(split.rows):
            places = abridged(" and ".join(str(split.numbers[row.position]) for row in rows[:4]) for rows in found)
            warnings.append(
                f"{len(found):,} texts have two or more different labels: {split.place} {places}. Keep one for each."
            )
