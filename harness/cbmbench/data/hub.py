"""Read a data set from the Hugging Face hub."""

import threading
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from cbmbench.data.dataset import DatasetConfig, Split
from cbmbench.errors import InputError, abridged

SECONDS_TO_ANSWER = 15.0


HubRow = tuple[tuple[Any, ...], dict[str, Any]]


def read_hub(config: DatasetConfig) -> dict[Split, list[HubRow]]:
    """By split, each row's values in the text columns and then its label, and those in the annotation columns."""
    import datasets

    hub = str(config.hub)
    if not Path(hub).is_dir() and not datasets.config.HF_HUB_OFFLINE:
        _check_reachable(config)
    try:
        if config.hub_file:
            return {"train": _labelled_lines(config, config.hub_file)}
        loaded = datasets.load_dataset(hub, config.hub_config, revision=config.revision)
    except Exception as error:
        raise _unavailable(config, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}") from None
    splits: tuple[Split, ...] = ("train", "validation", "test")
    names = {split: config.hub_splits.get(split, split) for split in splits}
    return {split: _rows(loaded[name], config) for split, name in names.items() if name in loaded}


def _labelled_lines(config: DatasetConfig, name: str) -> list[HubRow]:
    """The `text@label` lines of ARCHIVE.zip/FILE, for a data set that the hub has only with a loading script."""
    from huggingface_hub import hf_hub_download

    archive, _, wanted = name.partition(".zip/")
    with ZipFile(
        hf_hub_download(str(config.hub), f"{archive}.zip", repo_type="dataset", revision=config.revision)
    ) as files:
        member = next((member for member in files.namelist() if f"/{member}".endswith(f"/{wanted}")), wanted)
        lines = [line.decode(config.encoding or "utf-8") for line in files.read(member).splitlines()]
    return [(line.rpartition("@")[::2], {}) for line in lines if line.strip()]


def _check_reachable(config: DatasetConfig) -> None:
    """`datasets` itself waits for minutes on a silent server, and may then serve another revision."""
    from huggingface_hub import HfApi

    failure = ["no answer"]

    def ask() -> None:
        try:
            HfApi().dataset_info(str(config.hub), revision=config.revision, timeout=SECONDS_TO_ANSWER)
            failure.clear()
        except Exception as error:
            failure[:] = [type(error).__name__]

    probe = threading.Thread(target=ask, daemon=True)
    probe.start()
    probe.join(SECONDS_TO_ANSWER)
    if failure:
        raise _unavailable(config, failure[0])


def _unavailable(config: DatasetConfig, cause: str) -> InputError:
    return InputError(
        f"Cannot load {config.name} from the Hugging Face hub ({config.hub}: {cause}). Give --data-dir with a "
        "folder that 'cbmbench data export' wrote elsewhere, or set HF_HUB_OFFLINE=1 to use an earlier download."
    )


def _rows(split: Any, config: DatasetConfig) -> list[HubRow]:
    others = {name: config.hub_columns.get(name, name) for name in config.annotation_columns}
    columns = list(dict.fromkeys([*config.text_columns, config.label_column, *others.values()]))
    if not set(columns) <= set(split.column_names):
        raise InputError(
            f"{config.hub} has the columns {abridged(split.column_names)}, not {abridged(columns)}. "
            "Correct text_column, label_column or hub_columns in a copy of the config."
        )
    table = split.select_columns(columns).to_dict()
    for column in columns:  # a list of ClassLabel ids
        if names := getattr(getattr(split.features[column], "feature", None), "names", None):
            table[column] = [_named(ids, names, 0, config) for ids in table[column]]
    labels = table[config.label_column]
    # A ClassLabel's own names win: if they differ from the config's, the rows are refused, not mislabelled.
    if names := getattr(split.features[config.label_column], "names", None):
        labels = _named(labels, names, 0, config)
    elif config.labels and any(isinstance(label, int) for label in labels):
        labels = _named(labels, config.labels, config.first_label_id, config)
    elif config.label_groups:
        labels = [_only_group(label, config) if isinstance(label, list) else label for label in labels]
    if config.hub_label_spaces:
        labels = [label and label.replace(" ", config.hub_label_spaces) for label in labels]
    if config.hidden_concepts == config.label_column:
        table[config.label_column] = labels
    rows = zip(*(table[column] for column in config.text_columns), labels, strict=True)
    return [(row, {name: table[column][at] for name, column in others.items()}) for at, row in enumerate(rows)]


def _only_group(labels: list[str], config: DatasetConfig) -> str:
    """The group that holds all of a row's labels. Other rows get a name that is no class, and so are left out."""
    groups = (name for name, members in config.label_groups.items() if labels and set(labels) <= set(members))
    return next(groups, "(no single group)")


def _named(ids: list[Any], names: list[str], first: int, config: DatasetConfig) -> list[str | None]:
    by_id = dict(enumerate(names, start=first))
    if strange := set(ids) - {None, *by_id}:
        raise InputError(
            f"{config.hub} has the label ids {abridged(sorted(strange, key=str))}, outside {first} to {max(by_id)}. "
            "Correct labels and first_label_id in a copy of the config; -1 marks a split without labels."
        )
    return [by_id.get(label) for label in ids]
