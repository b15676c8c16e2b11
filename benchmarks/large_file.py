"""A user's large file: loading and splitting it, and the size of a report on it."""

import csv
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cbmbench
from benchmarks.common import SMALL_EMBEDDER, Figure, concepts_of, sample, timed
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from cbmbench.html.page import write_report

ROWS = 50_000
PREDICTIONS = 7600


def measure(data_dir: Path) -> Iterator[Figure]:
    rows = sample(data_dir, ROWS).evaluation
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with (scratch / "large.csv").open("w", newline="", encoding="utf-8") as stream:
            numbered = [(f"{number} {row.text}", row.label) for number, row in zip(range(ROWS), cycle(rows))]
            csv.writer(stream).writerows([("text", "label"), *numbered])
        config = find_config(scratch / "large.csv")
        seconds = timed(lambda: draw_sample(load_dataset(config, None), 10, 0, "test", None))[1]
        yield Figure(f"Loading and splitting {ROWS:,} rows, seconds", seconds, "a CSV of news texts", at_most=5)

        cbmbench.write_library(scratch / "library.json", concepts_of("agnews"))
        params = {"library": scratch / "library.json", "refine": False, "finetune": False}
        data = {"datasets": "agnews", "data_dir": data_dir, "eval_split": "dev", "test_size": PREDICTIONS}
        models = {"embedder": SMALL_EMBEDDER, "concept_sample": 0, "cache_dir": scratch / "cache"}
        run = cbmbench.run(methods=[{"method": "structcbm", "params": params}, "probe"], out=scratch, **data, **models)
        write_report(run.path, scratch / "report.html", None, None, {"cache_dir": scratch / "cache"})
        size = (scratch / "report.html").stat().st_size / 1e6
        yield Figure(f"A report on {PREDICTIONS:,} predictions, MB", size, "`structcbm` and `probe`", at_most=10)
