"""A cold StructCBM cell with the method's and the models' defaults, against version 0.1.0.

It scores 500 test rows, and no judge scores its concepts.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Figure
from benchmarks.release import ColdRun, cold_run

DATASETS = {"agnews": "AG News", "medabs": "Medical Abstracts"}
TARGET = 2


def run_cell(dataset: str, data_dir: Path, released: bool, most_seconds: float | None = None) -> ColdRun:
    arguments = ["run", "-m", "structcbm", "-d", dataset, "--data-dir", str(data_dir.resolve())]
    arguments += ["--test-size", "500", "--concept-sample", "0", "--seeds", "0", "--device", "cpu"]
    return cold_run(f"{dataset}-0", arguments, released, most_seconds)


def measure(data_dir: Path) -> Iterator[Figure]:
    for dataset, title in DATASETS.items():
        ours = run_cell(dataset, data_dir, released=False)
        # On long texts the release takes hours, so it is stopped once it has had an hour and the target is decided.
        theirs = run_cell(dataset, data_dir, released=True, most_seconds=max(3600, 1.05 * TARGET * ours.seconds))
        bound, stopped = ("", "") if theirs.finished else ("at least ", ", when it was stopped")
        source = f"{ours.seconds / 60:.1f} against {theirs.seconds / 60:.1f} minutes{stopped}"
        yield Figure(f"A cell on {title}, {bound}times as fast", theirs.seconds / ours.seconds, source, at_least=TARGET)
        source = f"against {theirs.peak_gigabytes:.1f}{stopped}"
        yield Figure("… peak memory, GB", ours.peak_gigabytes, source, at_most=7)
        accuracies = [result["metrics"]["accuracy"] for run in (ours, theirs) for result in run.results]
        rivals = [f"against {accuracy:.3f}" for accuracy in accuracies[1:]]
        majority = f"the majority class has {ours.results[0]['metrics']['majority_accuracy']:.3f}"
        yield Figure("… accuracy", accuracies[0], "; ".join([*rivals, majority]))
