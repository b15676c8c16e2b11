"""What the benchmarks share: a figure, a clock, cold caches and real rows."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from cbmbench import Concept, Context
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample
from cbmbench.files import read_yaml
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

WORK = Path("build", "benchmarks").resolve()
SMALL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    source: str
    at_least: float | None = None
    at_most: float | None = None

    def row(self) -> list[str]:
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", self.value >= self.at_least
        elif self.at_most is not None:
            target, met = f"≤ {self.at_most:g}", self.value <= self.at_most
        else:
            return [self.name, f"{self.value:.3g}", "", "", self.source]
        return [self.name, f"{self.value:.3g}", target, "met" if met else "missed", self.source]


def measure_by_name(name: str, data_dir: Path) -> list[Figure]:
    print(f"Measuring {name}", file=sys.stderr)
    return list(import_module(f"benchmarks.{name}").measure(data_dir))


def in_own_process(work: Callable[..., T], *arguments: Any) -> T:
    """So that it inherits no models and no peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def in_turns(
    works: Mapping[str, Callable[[list[T]], Iterable[Any]]], items: list[T], size: int
) -> tuple[dict[str, list[Any]], dict[str, float]]:
    """Each one's outputs and its items a second. They take turns, so that a drift in speed meets all alike."""
    outputs, seconds = {name: [] for name in works}, dict.fromkeys(works, 0.0)
    for name, work in works.items():
        outputs[name] += list(work(items[:1]))  # warms up
    for start in range(1, len(items), size):
        for name, work in works.items():
            began = time.perf_counter()
            outputs[name] += list(work(items[start : start + size]))
            seconds[name] += time.perf_counter() - began
    return outputs, {name: (len(items) - 1) / spent for name, spent in seconds.items()}


def peak_gigabytes() -> float:
    return gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


@contextmanager
def cold_context(**options: Any) -> Iterator[Context]:
    """With an empty cache. Models stay loaded from one to the next."""
    with (
        tempfile.TemporaryDirectory() as cache,
        Workspace(Settings(device="cpu", cache_dir=Path(cache), **options)) as workspace,
    ):
        yield workspace.context(0)


def sample(data_dir: Path, rows: int) -> Sample:
    """Scored on dev rows, which the tuning of speed may see."""
    return draw_sample(
        load_dataset(find_config("agnews"), data_dir), shots=10, seed=0, eval_split="dev", test_size=rows
    )


def concepts_of(dataset: str) -> list[Concept]:
    by_class = read_yaml(Path(__file__).with_name("concepts.yaml"))[dataset]
    return [Concept(name=text, description=text, label=label) for label, rows in by_class.items() for text in rows]
