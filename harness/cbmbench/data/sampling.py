"""Choose shots, dev rows and test rows. A row's rank depends only on its text and the seed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cbmbench.contract.task import Task
from cbmbench.data.dataset import Dataset, Row
from cbmbench.errors import InputError, abridged

DEV_FRACTION = 0.1


@dataclass(frozen=True)
class Sample:
    task: Task
    evaluation: Sequence[Row]
    overlap: dict[str, int]
    warnings: Sequence[str]


def draw_sample(
    dataset: Dataset, shots: int | Literal["all"], seed: int, eval_split: str, test_size: int | None
) -> Sample:
    warnings = list(dataset.warnings)
    if shots == "all":
        dev, train = (dataset.validation, dataset.train)
        if not dev:
            dev, train = split_off(dataset.train, DEV_FRACTION, seed)
        ranked = ranked_by_class(train, seed)
    else:
        ranked = {
            label: list({row.text: row for row in rows}.values())[:shots]
            for label, rows in ranked_by_class(dataset.train, seed).items()
        }
        if short := [f"{label} ({len(rows)})" for label, rows in ranked.items() if len(rows) < shots]:
            warnings.append(f"These classes have fewer than {shots} training rows, and give all: {abridged(short)}.")
        taken = {row.text for rows in ranked.values() for row in rows}
        dev = dataset.validation or [row for row in dataset.train if row.text not in taken]

    train = [row for label in dataset.classes for row in ranked[label]]
    if eval_split == "test":
        evaluation = stratified(dataset.test, test_size)
    elif dev:
        evaluation = stratified(dev, test_size, "test" if dataset.validation else f"dev {seed}")
    else:
        raise InputError(f"{dataset.config.name} has no rows left for --eval-split dev. Use fewer --shots.")
    return sample_of(dataset, train, dev if shots == "all" else (), evaluation, eval_split, warnings)


def sample_of(
    dataset: Dataset,
    train: Sequence[Row],
    dev: Sequence[Row],
    evaluation: Sequence[Row],
    eval_split: str,
    warnings: list[str],
) -> Sample:
    task = Task(
        description=dataset.config.description,
        classes=dataset.classes,
        texts=tuple(row.text for row in train),
        labels=tuple(row.label for row in train),
        dev_texts=tuple(row.text for row in dev),
        dev_labels=tuple(row.label for row in dev),
    )
    overlap = {"with_training_rows": _count_among(evaluation, train)}
    if eval_split == "test":
        overlap["with_train_split"] = _count_among(evaluation, dataset.train)
    if any(overlap.values()):
        warnings.append(
            f"{max(overlap.values())} of the {len(evaluation)} {eval_split} texts are also in the train split, "
            f"{overlap['with_training_rows']} of them among the rows that methods learn from."
        )
    return Sample(task, evaluation, overlap, warnings)


def ranked_by_class(rows: Sequence[Row], seed: int | str) -> dict[str, list[Row]]:
    ranked: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: hashlib.sha256(f"{seed}\n{row.text}".encode()).digest()):
        ranked.setdefault(row.label, []).append(row)
    return dict(sorted(ranked.items()))


def stratified(rows: Sequence[Row], size: int | None, seed: int | str = "test") -> list[Row]:
    """Classes keep their shares, a smaller sample lies within a larger one, and rows keep their order."""
    if size is None or size >= len(rows):
        return list(rows)
    spread = [
        ((rank + 0.5) / len(ranked), row.label, row)
        for ranked in ranked_by_class(rows, seed).values()
        for rank, row in enumerate(ranked)
    ]
    return sorted(row for _, _, row in sorted(spread)[:size])


def split_off(rows: Sequence[Row], fraction: float, seed: int | str, least: int = 0) -> tuple[list[Row], list[Row]]:
    """A share of each class, at `least` so many rows, and the rest, in which every class keeps a row."""
    part = {
        row
        for ranked in ranked_by_class(rows, seed).values()
        for row in ranked[::-1][: min(max(round(len(ranked) * fraction), least), len(ranked) - 1)]
    }
    return sorted(part), [row for row in rows if row not in part]


def _count_among(rows: Sequence[Row], others: Sequence[Row]) -> int:
    known = {" ".join(row.text.casefold().split()) for row in others}
    return sum(" ".join(row.text.casefold().split()) in known for row in rows)
