"""Choose shots, dev rows and test rows. A row's rank depends only on its text and the seed."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from typing import Literal

from cbmbench.api.method import Task
from cbmbench.data.dataset import (
    Annotation,
    Annotations,
    Dataset,
    Row,
    canonical_text,
    families_of,
    family_key,
    text_key,
)
from cbmbench.errors import InputError, abridged

DEV_FRACTION = 0.1
GOLDEN_RATIO = (1 + 5**0.5) / 2
SPARE_ROWS = 1500
CALIBRATION_ROWS, CALIBRATION_ROWS_A_CLASS = 160, 12
# One order for all the training rows that a judge reads, so that its answers serve many cells.
JUDGE_SEED = "spare"
UNLABELLED_SEED = "unlabelled"


@dataclass(frozen=True)
class Sample:
    task: Task
    evaluation: Sequence[Row]
    overlap: dict[str, int]
    warnings: Sequence[str]
    train_numbers: Sequence[int]  # of the rows in their files
    scored_numbers: Sequence[int]
    spare: Sequence[Row] = ()  # other training rows, on which the harness checks concepts
    train_annotations: Sequence[Annotation] = ()
    scored_annotations: Sequence[Annotation] = ()
    class_shares: Mapping[str, float] = field(default_factory=dict)  # in the train split
    unlabelled: Sequence[str] = ()  # for `fit`, which has no spare rows

    @property
    def calibration_rows(self) -> Sequence[Row]:
        """The first spare rows, which every class shares alike."""
        return self.spare[: max(CALIBRATION_ROWS, CALIBRATION_ROWS_A_CLASS * len(self.task.classes))]

    def scoring(self, places: Sequence[int]) -> "Sample":
        """With only these of its scored rows."""
        return replace(
            self,
            evaluation=[self.evaluation[at] for at in places],
            scored_numbers=[self.scored_numbers[at] for at in places],
            scored_annotations=[self.scored_annotations[at] for at in places if self.scored_annotations],
        )


def draw_sample(
    dataset: Dataset, shots: int | Literal["all"], seed: int, eval_split: str, test_size: int | None
) -> Sample:
    warnings = list(dataset.warnings)
    train, dev = dataset.train, dataset.validation
    if shots == "all" and not dev:
        dev, train = split_off(train, DEV_FRACTION, seed, annotations=dataset.annotations)
    train = _without_held_out_texts(train, dataset)
    if shots != "all":
        train = one_of_each_family(train, dataset, seed)
    train = draw_shots(train, dataset.classes, shots, seed, warnings.append)
    if shots != "all" and not dev and eval_split == "dev":
        taken = dataset.keys_of(train)
        dev = [row for row in dataset.train if not dataset.is_among(row, taken)]

    if eval_split == "test":
        evaluation = _scored_sample(dataset.test, dataset, test_size, "test")
    elif dev:
        evaluation = _scored_sample(dev, dataset, test_size, "test" if dataset.validation else f"dev {seed}")
    else:
        raise InputError(f"{dataset.config.name} has no rows left for --eval-split dev. Use fewer --shots.")
    given_dev = [row for row in dev if not dataset.is_among(row, dataset.test_keys)] if shots == "all" else []
    return sample_of(dataset, train, given_dev, evaluation, eval_split, warnings)


def draw_shots(
    rows: Sequence[Row], classes: Sequence[str], shots: int | Literal["all"], seed: int, warn: Callable[[str], None]
) -> list[Row]:
    ranked = ranked_by_class(rows, seed)
    if shots != "all":
        ranked = {label: list({row.text: row for row in alike}.values())[:shots] for label, alike in ranked.items()}
        if short := [f"{label} ({len(alike)})" for label, alike in ranked.items() if len(alike) < shots]:
            warn(f"These classes have fewer than {shots} training rows, so all are used: {abridged(short)}.")
    return [row for label in classes for row in ranked[label]]


def one_of_each_family(rows: Sequence[Row], dataset: Dataset, seed: int | str) -> Sequence[Row]:
    """A text and its edits are near copies. A class that would be left without a row keeps all of its own."""
    if not dataset.config.family_column:
        return rows
    chosen = {dataset.family_key(row): row for row in sorted(rows, key=lambda row: _rank(f"family {seed}", row.text))}
    labels = {row.label for row in chosen.values()}
    return [row for row in rows if chosen[dataset.family_key(row)] is row or row.label not in labels]


def _scored_sample(rows: Sequence[Row], dataset: Dataset, size: int | None, seed: str) -> list[Row]:
    """Families are taken whole, but for the last one, so that edits can be compared with their originals."""
    if not dataset.config.family_column:
        return stratified(rows, size, seed)

    def place(row: Row) -> tuple[bytes, bool, bytes]:
        annotation = dataset.annotations[row]
        return _rank(seed, annotation.family or row.text), annotation.is_edit, _rank(seed, row.text)

    return sorted(sorted(rows, key=place)[:size])


def _spare_rows(dataset: Dataset, taken: Sequence[Row]) -> list[Row]:
    """Classes take turns, so that a rare one is not missed."""
    keys = dataset.keys_of(taken)
    rows = one_of_each_family(dataset.train, dataset, JUDGE_SEED)
    free = (row for row in in_turns(rows, JUDGE_SEED) if row.position not in dataset.repeated_in_held_out)
    return list(islice((row for row in free if not dataset.is_among(row, keys)), SPARE_ROWS))


def with_unlabelled(sample: Sample, dataset: Dataset, count: int) -> Sample:
    """A file's own rows without a label come first. No label affects the choice, so classes keep their shares."""
    given = {text_key(text) for text in [*sample.task.texts, *sample.task.dev_texts]}
    taken = dataset.keys_of([*sample.evaluation, *(row for row in dataset.train if text_key(row.text) in given)])
    taken |= given | dataset.test_keys | dataset.keys_of(dataset.validation)
    rows = [
        row for row in one_of_each_family(dataset.train, dataset, UNLABELLED_SEED) if not dataset.is_among(row, taken)
    ]
    chosen = draw_texts([dataset.unlabelled_texts, [row.text for row in rows]], count, taken)
    return replace(sample, task=replace(sample.task, unlabelled_texts=chosen))


def draw_texts(pools: Iterable[Iterable[str]], count: int, taken: set[int]) -> tuple[str, ...]:
    """Distinct texts whose keys are not `taken`, from one pool after the other."""
    distinct: dict[int, str] = {}
    for pool in pools:
        for text in sorted(pool, key=lambda text: _rank(UNLABELLED_SEED, text)):
            if (key := text_key(text)) not in taken:
                distinct.setdefault(key, text)
    return tuple(islice(distinct.values(), count))


def in_turns(rows: Sequence[Row], seed: int | str) -> Iterator[Row]:
    """Distinct texts: the first of each class, then the second of each, and so on."""
    seen = set()
    for turn in zip_longest(*ranked_by_class(rows, seed).values()):
        for row in filter(None, turn):
            if (key := text_key(row.text)) not in seen:
                seen.add(key)
                yield row


def _without_held_out_texts(rows: Sequence[Row], dataset: Dataset) -> list[Row]:
    """Held out are the whole test and validation splits, so that the shots do not depend on what is scored."""
    kept = [row for row in rows if row.position not in dataset.repeated_in_held_out]
    if emptied := sorted(set(dataset.classes) - {row.label for row in kept}):
        raise InputError(
            f"Every training text of {abridged(emptied)} in {dataset.config.name} is also a test or validation text, "
            "so nothing is left to learn from. Give files with different rows, or one file to be split."
        )
    return kept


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
        commonest_class=commonest(row.label for row in dataset.train),
        families=families_of(train, dataset.annotations),
        corrected=tuple(
            row.text for row in train if dataset.corrected and canonical_text(row.text) in dataset.corrected
        ),
    )
    overlap = {"with_training_rows": _count_among(evaluation, train, dataset)}
    if eval_split == "test":
        repeated = [row for row in dataset.train if row.position in dataset.repeated_in_held_out]
        overlap["with_train_split"] = _count_among(evaluation, repeated, dataset)
    if any(overlap.values()):
        warnings.append(
            f"{max(overlap.values())} of the {len(evaluation)} {eval_split} texts are also in the train split, "
            f"{overlap['with_training_rows'] or 'none'} of them among the rows that methods learn from."
        )
    return Sample(
        task,
        evaluation,
        overlap,
        warnings,
        train_numbers=list(map(dataset.number_of, train)),
        scored_numbers=list(map(dataset.number_of, evaluation)),
        # Without a validation split, the dev rows can be all the other training rows.
        spare=_spare_rows(dataset, [*train, *evaluation])
        or (_spare_rows(dataset, train) if eval_split == "dev" and not dev else []),
        train_annotations=[dataset.annotations[row] for row in train if dataset.annotations],
        scored_annotations=[dataset.annotations[row] for row in evaluation if dataset.annotations],
        class_shares=class_shares(dataset.train),
    )


def whole_sample(dataset: Dataset, seed: int) -> Sample:
    """Every labelled row is learnt from, and is to be scored by a model that has not learnt from it."""
    warnings = list(dataset.warnings)
    rows = draw_shots(dataset.train, dataset.classes, "all", seed, warnings.append)
    sample = sample_of(dataset, rows, (), (), "test", warnings)
    unlabelled = sorted(set(dataset.unlabelled_texts), key=lambda text: _rank(JUDGE_SEED, text))
    return replace(
        sample,
        evaluation=rows,
        scored_numbers=sample.train_numbers,
        scored_annotations=sample.train_annotations,
        unlabelled=unlabelled[:SPARE_ROWS],
    )


def fold_numbers(labels: Sequence[str], keys: Sequence[object], count: int) -> list[int | None]:
    """Each row's fold; None for a row that must stay, since its class has no other. Rows with one key stay together.

    Fold 0 takes each class's last rows. Prompts show the first ones, so its fit can reuse the answers of the whole fit.
    """
    sizes = Counter(labels)
    owners = {key: label for label, key in sorted(zip(labels, keys, strict=True), key=lambda row: -sizes[row[0]])}
    by_class: dict[str, list[object]] = {}
    for key in dict.fromkeys(reversed(keys)):
        by_class.setdefault(owners[key], []).append(key)
    # Each class rounds at another offset, so that no fold gets more than its share of the small ones.
    folds: dict[object, int | None] = {
        key: int((at + (0.5 + number * GOLDEN_RATIO) % 1) * count / len(owned))
        for number, owned in enumerate(by_class.values())
        for at, key in enumerate(owned)
    }
    for label in sizes:
        of_class = [key for key, name in zip(keys, labels, strict=True) if name == label]
        if len({folds[key] for key in of_class}) == 1:
            folds[of_class[0]] = None
    return [folds[key] for key in keys]


def class_shares(rows: Sequence[Row]) -> dict[str, float]:
    return {name: count / len(rows) for name, count in Counter(row.label for row in rows).items()}


def commonest(labels: Iterable[str]) -> str:
    counts = Counter(labels)
    return max(sorted(counts), key=counts.__getitem__)


def _rank(seed: int | str, text: str) -> bytes:
    return hashlib.sha256(f"{seed}\n{text}".encode()).digest()


def ranked_by_class(rows: Sequence[Row], seed: int | str) -> dict[str, list[Row]]:
    ranked: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: _rank(seed, row.text)):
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


def split_off(
    rows: Sequence[Row], fraction: float, seed: int | str, least: int = 0, annotations: Annotations | None = None
) -> tuple[list[Row], list[Row]]:
    """A share of each class, at `least` so many texts, and the rest, in which every class keeps a row.

    Copies of a text stay together, and so does a family, even if their labels differ.
    """
    keys = [family_key(row, annotations or {}) for row in rows]
    sizes = Counter(row.label for row in rows)
    distinct: dict[int, Row] = {}
    for key, row in zip(keys, rows, strict=True):
        if (other := distinct.setdefault(key, row)) is not row:  # a text counts for the rarest of its classes
            distinct[key] = min(row, other, key=lambda copy: (sizes[copy.label], copy.label, copy.text))
    key_of = {row: key for key, row in distinct.items()}
    chosen = {
        key_of[row]
        for ranked in ranked_by_class(list(distinct.values()), seed).values()
        for row in ranked[::-1][: min(max(round(len(ranked) * fraction), least), len(ranked) - 1)]
    }
    for label in sizes.keys() - {row.label for key, row in zip(keys, rows, strict=True) if key not in chosen}:
        chosen.discard(min((row.text, key) for key, row in zip(keys, rows, strict=True) if row.label == label)[1])
    part = [row for key, row in zip(keys, rows, strict=True) if key in chosen]
    return sorted(part), [row for key, row in zip(keys, rows, strict=True) if key not in chosen]


def _count_among(rows: Sequence[Row], others: Sequence[Row], dataset: Dataset) -> int:
    known = dataset.keys_of(others)
    return sum(dataset.is_among(row, known) for row in rows) if known else 0
