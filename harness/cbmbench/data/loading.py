"""Load a data set's rows from its files, from `--data-dir` or from the hub."""

from collections.abc import Sequence
from pathlib import Path

from cbmbench.data.config import DatasetConfig, Split
from cbmbench.data.dataset import Dataset, Row
from cbmbench.data.sampling import split_off
from cbmbench.errors import InputError, abridged
from cbmbench.storage import compact_json, read_json_lines, write_text

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
Splits = dict[Split, list[Row]]


def load_dataset(config: DatasetConfig, data_dir: Path | None) -> Dataset:
    splits = read_splits(config, data_dir)
    if config.classes:
        splits = {split: [row for row in rows if row.label in config.classes] for split, rows in splits.items()}
    train, test = splits.get("train", []), splits.get("test", [])
    if not test and config.test_fraction:
        test, train = split_off(train, config.test_fraction, seed="test")
    if not train or not test:
        raise InputError(f"{config.name} has no {'test' if train else 'training'} rows. Add them, or a test_fraction.")

    trained = {row.label for row in train}
    listed = config.classes or config.labels or sorted(trained)
    classes = tuple(name for name in listed if name in trained)
    if len(classes) < 2:
        raise InputError(f"{config.name} has training rows of one class only, '{classes[0]}'. Add another class.")
    warnings = []
    if untrained := sorted(({row.label for row in test} | set(listed)) - trained):
        warnings.append(f"No training row has the class {abridged(untrained)}, so no method can predict it.")
    validation = [row for row in splits.get("validation", []) if row.label in trained]
    return Dataset(config, classes, train, validation, test, warnings)


def read_splits(config: DatasetConfig, data_dir: Path | None) -> Splits:
    """All classes, with labels as names."""
    if config.files:
        columns = config.text_column, config.label_column
        return {split: _read_rows(path, config, *columns) for split, path in config.files.items()}
    if data_dir is None:
        from cbmbench.data.hub import read_hub

        return {
            split: checked_rows(list(enumerate(rows, start=1)), f"{config.hub} ({split}), row", config)
            for split, rows in read_hub(config).items()
        }
    folder = data_dir / (config.folder or config.name)
    if not (folder / "train.jsonl").is_file():
        raise InputError(
            f"{folder / 'train.jsonl'} does not exist. Check --data-dir, or write it with "
            f"'cbmbench data export {config.name} {data_dir}' on a machine that reaches the hub."
        )
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    return {split: _read_rows(path, config, "text", "label") for split, path in paths.items() if path.is_file()}


def export_splits(config: DatasetConfig, data_dir: Path) -> Path:
    folder = data_dir / (config.folder or config.name)
    for split, rows in read_splits(config, None).items():
        lines = (compact_json({"text": row.text, "label": row.label}) + "\n" for row in rows)
        write_text(folder / f"{split}.jsonl", "".join(lines))
    return folder


def checked_rows(numbered: Sequence[tuple[int, tuple[object, object]]], place: str, config: DatasetConfig) -> list[Row]:
    rows = []
    for position, (number, (text, label)) in enumerate(numbered):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{place} {number} has no text. Fill it in, or delete the row.")
        if not isinstance(label, str | int) or not (name := str(label).strip()):
            raise InputError(f"{place} {number} has no label, or one that is not a name. Give its class as text.")
        if config.labels and name not in config.labels:
            raise InputError(
                f"{place} {number} has the label '{name[:60]}', but {config.name} has {abridged(config.labels)}. "
                "Correct the row, or the config's labels."
            )
        # A lone surrogate, left by a cut emoji, is valid JSON but stops tokenizers.
        rows.append(Row(position, text.strip().encode(errors="replace").decode(), name))
    return rows


def _read_rows(path: Path, config: DatasetConfig, text_key: str, label_key: str) -> list[Row]:
    numbered = []
    for number, line in read_json_lines(path):
        if not isinstance(line, dict) or not {text_key, label_key} <= line.keys():
            found = abridged(line) if isinstance(line, dict) else "no object"
            raise InputError(f"{path}, line {number}, needs the keys '{text_key}' and '{label_key}'; it has {found}.")
        numbered.append((number, (line[text_key], line[label_key])))
    return checked_rows(numbered, f"{path}, line", config)
