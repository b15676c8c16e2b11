"""Load a data set's rows from its files, from `--data-dir` or from the hub."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cbmbench.data.config import DatasetConfig, Split
from cbmbench.data.dataset import Dataset, Row
from cbmbench.data.files.reading import clean_text, read_records
from cbmbench.data.files.records import Source, folded
from cbmbench.data.labels import class_names
from cbmbench.data.sampling import split_off
from cbmbench.errors import InputError, abridged
from cbmbench.storage import compact_json, write_text

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
MAX_CLASSES = 1000
MAX_LABEL_CHARACTERS = 200


@dataclass(frozen=True)
class _Origin:
    """A split's rows, and what a message needs to point at one."""

    place: str
    numbers: list[int]
    rows: list[Row]

    def where(self, row: Row) -> str:
        return f"{self.place} {self.numbers[row.position]}"


def load_dataset(config: DatasetConfig, data_dir: Path | None) -> Dataset:
    origins, warnings = _with_classes(_read_splits(config, data_dir), config)
    splits = {
        split: [row for row in origin.rows if not config.classes or row.label in config.classes]
        for split, origin in origins.items()
    }
    train, test = splits.get("train", []), splits.get("test", [])
    trained = Counter(row.label for row in train)
    if len(trained) == 1:
        raise InputError(
            f"{config.name} has training rows of one class only, '{train[0].label}'. "
            "Add another class, or check --label-column."
        )
    if "test" not in splits and config.test_fraction:
        if lonely := [row for row in train if trained[row.label] == 1]:
            raise InputError(
                f"{origins['train'].where(lonely[0])} is the only row of the class '{lonely[0].label}', so that class "
                f"cannot be split{f' (nor can {len(lonely) - 1} more)' if lonely[1:] else ''}. "
                "Correct its label, add rows, or give a --test-file."
            )
        test, train = split_off(train, config.test_fraction, seed="test", least=1)
    if not train or not test:
        raise InputError(f"{config.name} has no {'test' if train else 'training'} rows. Add them, or check its files.")

    listed = config.classes or config.labels or sorted(trained, key=folded)
    if untrained := sorted(({row.label for row in test} | set(listed)) - trained.keys()):
        warnings.append(f"No training row has the class {abridged(untrained)}, so no method can predict it.")
    validation = [row for row in splits.get("validation", []) if row.label in trained]
    return Dataset(config, tuple(name for name in listed if name in trained), train, validation, test, warnings)


def export_splits(config: DatasetConfig, data_dir: Path) -> Path:
    folder = data_dir / (config.folder or config.name)
    for split, origin in _with_classes(_read_splits(config, None), config)[0].items():
        lines = (compact_json({"text": row.text, "label": row.label}) + "\n" for row in origin.rows)
        write_text(folder / f"{split}.jsonl", "".join(lines))
    return folder


def _read_splits(config: DatasetConfig, data_dir: Path | None) -> dict[Split, _Origin]:
    if config.files:
        columns = config.text_column, config.label_column
        return {split: _from_file(Source(path, columns, config.encoding)) for split, path in config.files.items()}
    if data_dir is None:
        from cbmbench.data.hub import read_hub

        return {
            split: _checked(enumerate(rows, start=1), f"{config.hub} ({split}), row")
            for split, rows in read_hub(config).items()
        }
    folder = data_dir / (config.folder or config.name)
    if not (folder / "train.jsonl").is_file():
        raise InputError(
            f"{folder / 'train.jsonl'} does not exist. Check --data-dir, or write it with "
            f"'cbmbench data export {config.name} {data_dir}' on a machine that reaches the hub."
        )
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    return {split: _from_file(Source(path, ("text", "label"))) for split, path in paths.items() if path.is_file()}


def _from_file(source: Source) -> _Origin:
    return _checked(((record.number, record.wanted) for record in read_records(source)), source.place)


def _checked(numbered: Iterable[tuple[int, Sequence[object]]], place: str) -> _Origin:
    origin = _Origin(place, [], [])
    seen = set()
    for position, (number, (text, label)) in enumerate(numbered):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{place} {number} has no text. Fill it in, or delete the row.")
        if not isinstance(label, str | int) or not (name := clean_text(str(label))):
            raise InputError(f"{place} {number} has no label. Fill it in, or delete the row.")
        seen.add(folded(name))
        if len(seen) > MAX_CLASSES or len(name) > MAX_LABEL_CHARACTERS:
            raise InputError(
                f"{place} {number} passes the limit of {MAX_CLASSES:,} classes, each named in at most "
                f"{MAX_LABEL_CHARACTERS} characters. Check that --label-column names the column of classes."
            )
        origin.numbers.append(number)
        origin.rows.append(Row(position, clean_text(text), name))
    return origin


def _with_classes(origins: dict[Split, _Origin], config: DatasetConfig) -> tuple[dict[Split, _Origin], list[str]]:
    names = class_names((row.label for origin in origins.values() for row in origin.rows), config)
    for origin in origins.values():
        for row in origin.rows:
            if config.labels and names[row.label] not in config.labels:
                raise InputError(
                    f"{origin.where(row)} has the label '{row.label[:60]}', but {config.name} has "
                    f"{abridged(config.labels)}. Correct the row, or the config's labels."
                )
            origin.rows[row.position] = row._replace(label=names[row.label])
    merged = [f"'{label}' as '{name}'" for label, name in names.items() if label != name]
    return origins, [f"Labels that differ only in case are one class: read {abridged(merged)}."] if merged else []
