"""A user's large file: loading and splitting it, and the size of a report on it."""

import csv
import tempfile
from collections.abc import Iterator
from itertools import chain, cycle
from pathlib import Path

import cbmbench
from benchmarks.common import SMALL_EMBEDDER, Figure, concepts_of, peak_gigabytes, sample, timed
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.html.page import report_page

ROWS = 200_000
PREDICTIONS = 7600


def measure(data_dir: Path) -> Iterator[Figure]:
    rows = sample(data_dir, ROWS).evaluation
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with (scratch / "large.csv").open("w", newline="", encoding="utf-8") as stream:
            numbered = ((f"{number} {row.text}", row.label) for number, row in zip(range(ROWS), cycle(rows)))
            csv.writer(stream).writerows(chain([("text", "label")], numbered))
        config = find_config(scratch / "large.csv")
        seconds = timed(load_dataset, config, None)[1]
        yield Figure(f"Reading and splitting {ROWS:,} rows, seconds", seconds, "a CSV of news texts", at_most=5)
        yield Figure("… peak memory, GB", peak_gigabytes(), "the whole process", at_most=0.4)

        cbmbench.write_library(scratch / "library.json", concepts_of("agnews"))
        params = {"library": scratch / "library.json", "refine": False, "finetune": False}
        data = {"datasets": "agnews", "data_dir": data_dir, "eval_split": "dev", "test_size": PREDICTIONS}
        models = {"embedder": SMALL_EMBEDDER, "concept_sample": 0, "cache_dir": scratch / "cache"}
        run = cbmbench.run(methods=[{"method": "structcbm", "params": params}, "probe"], out=scratch, **data, **models)
        size = len(report_page([run.path], None, None, {"cache_dir": scratch / "cache"}).encode()) / 1e6
        yield Figure(f"A report on {PREDICTIONS:,} predictions, MB", size, "`structcbm` and `probe`", at_most=10)
