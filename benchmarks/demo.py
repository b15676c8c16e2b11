"""`cbmbench demo` with an empty cache and the models on disk, against version 0.1.0."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Figure
from benchmarks.release import cold_run


def measure(data_dir: Path) -> Iterator[Figure]:
    theirs, ours = (cold_run("demo", ["demo"], released) for released in (True, False))
    source = f"{ours.seconds:.0f} against {theirs.seconds:.0f} s"
    yield Figure("The demo, times as fast", theirs.seconds / ours.seconds, source, at_least=0.5)
    yield Figure("… peak memory, GB", ours.peak_gigabytes, f"against {theirs.peak_gigabytes:.1f}")
