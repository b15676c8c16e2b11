"""Read a data set from the Hugging Face hub."""

import threading
from pathlib import Path
from typing import Any

from cbmbench.data.dataset import DatasetConfig, Split
from cbmbench.errors import InputError, abridged

SECONDS_TO_ANSWER = 15.0


def read_hub(config: DatasetConfig) -> dict[Split, list[tuple[Any, ...]]]:
    """By split, each row's values in the text columns and then its label."""
    import datasets

    hub = str(config.hub)
    if not Path(hub).is_dir() and not datasets.config.HF_HUB_OFFLINE:
        _check_reachable(config)
    try:
        loaded = datasets.load_dataset(hub, config.hub_config, revision=config.revision)
    except Exception as error:
        raise _unavailable(config, type(error).__name__) from None
    splits: tuple[Split, ...] = ("train", "validation", "test")
    return {split: _rows(loaded[split], config) for split in splits if split in loaded}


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


def _rows(split: Any, config: DatasetConfig) -> list[tuple[Any, ...]]:
    columns = [*config.text_columns, config.label_column]
    if not set(columns) <= set(split.column_names):
        raise InputError(
            f"{config.hub} has the columns {abridged(split.column_names)}, not {abridged(columns)}. "
            "Correct text_column and label_column in a copy of the config."
        )
    table = split.select_columns(columns).to_dict()
    labels = table[config.label_column]
    # A ClassLabel's own names win: if they differ from the config's, the rows are refused, not mislabelled.
    if names := getattr(split.features[config.label_column], "names", None):
        labels = _named(labels, names, 0, config)
    elif config.labels and any(isinstance(label, int) for label in labels):
        labels = _named(labels, config.labels, config.first_label_id, config)
    return list(zip(*(table[column] for column in config.text_columns), labels, strict=True))


def _named(ids: list[Any], names: list[str], first: int, config: DatasetConfig) -> list[str | None]:
    by_id = dict(enumerate(names, start=first))
    if strange := set(ids) - {None, *by_id}:
        raise InputError(
            f"{config.hub} has the label ids {abridged(sorted(strange, key=str))}, outside {first} to {max(by_id)}. "
            "Correct labels and first_label_id in a copy of the config; -1 marks a split without labels."
        )
    return [by_id.get(label) for label in ids]
