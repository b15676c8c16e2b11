"""StructCBM's prediction against embedding alone, on ten times the texts, and with ten times the classes."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.common import SMALL_EMBEDDER, Figure, cold_context, concepts_of, peak_gigabytes, sample, timed
from cbmbench import Task, write_library
from cbmbench_methods.structcbm.method import StructCBM
from cbmbench_methods.structcbm.params import StructCBMParams

TEXTS = 760
REPEATS = 5
CLASSES = 10
NEIGHBORS = 3


def most_calls(task: Task, count: int) -> int:
    """The top of `--dry-run`'s range, for `count` classes that reuse the task's texts."""
    texts = task.texts_of(task.classes[0])
    classes = tuple(f"class {number}" for number in range(count))
    many = replace(task, classes=classes, texts=tuple(texts) * count, labels=tuple(c for c in classes for _ in texts))
    with cold_context() as context:
        estimate = StructCBM(StructCBMParams(neighbors=NEIGHBORS)).estimate(many, texts, context)
    return sum(work.calls[1] for work in estimate.fit)


def measure(data_dir: Path) -> Iterator[Figure]:
    drawn = sample(data_dir, 10 * TEXTS)
    many, few = ([row.text for row in drawn_sample.evaluation] for drawn_sample in (drawn, sample(data_dir, TEXTS)))
    with tempfile.TemporaryDirectory() as scratch, cold_context(embedder=SMALL_EMBEDDER) as context:
        write_library(library := Path(scratch, "library.json"), concepts_of("agnews"))
        method = StructCBM(StructCBMParams(library=library, refine=False, finetune=False))
        method.fit(drawn.task, context)

    def seconds(texts: list[str], predict: bool = True) -> float:
        with cold_context(embedder=SMALL_EMBEDDER) as context:
            return (timed(method.predict, texts, context) if predict else timed(context.embedder.encode, texts))[1]

    # The long run sits between the short ones, so that a drift in the machine's speed meets both alike.
    timings = [(seconds(few), seconds(few, predict=False)) for _ in range(REPEATS)]
    tenfold = seconds(many)
    timings += [(seconds(few), seconds(few, predict=False)) for _ in range(REPEATS)]
    predicting, embedding = map(fmean, zip(*timings, strict=True))
    source = f"{predicting:.2f} against {embedding:.2f} s, {TEXTS} texts, MiniLM"
    yield Figure("StructCBM's prediction, times the embedding", predicting / embedding, source, at_most=1.05)
    yield Figure("… on ten times the texts, times the time", tenfold / predicting, f"{tenfold:.1f} s", at_most=11)
    yield Figure("… peak memory, GB", peak_gigabytes(), "the whole process", at_most=2)

    small, large = most_calls(drawn.task, CLASSES), most_calls(drawn.task, 10 * CLASSES)
    source = f"{large:,} against {small:,}: the bound of `--dry-run`, {10 * CLASSES} classes, `neighbors={NEIGHBORS}`"
    yield Figure("Ten times the classes, times the calls", large / small, source, at_most=11)
