"""What the benchmarks share: a figure, a clock, cold caches and real rows."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from cbmbench import Concept, Context
from cbmbench.accounting.usage import Tracker
from cbmbench.cache.store import Store
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample
from cbmbench.errors import quieten_libraries
from cbmbench.files import read_yaml
from cbmbench.runner.context import CellContext
from cbmbench.runner.models import Models
from cbmbench.runner.settings import Settings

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
    quieten_libraries()
    print(f"Measuring {name}", file=sys.stderr)
    return list(import_module(f"benchmarks.{name}").measure(data_dir))


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


@contextmanager
def cold_context(**options: Any) -> Iterator[Context]:
    """With an empty cache. Models stay loaded from one to the next."""
    with tempfile.TemporaryDirectory() as cache, Store(Path(cache)) as store:
        yield CellContext(0, Models(Settings(device="cpu", **options), store.answers), store, Tracker())


def sample(data_dir: Path, rows: int) -> Sample:
    """Scored on dev rows, which the tuning of speed may see."""
    return draw_sample(
        load_dataset(find_config("agnews"), data_dir), shots=10, seed=0, eval_split="dev", test_size=rows
    )


def concepts_of(dataset: str) -> list[Concept]:
    by_class = read_yaml(Path(__file__).with_name("concepts.yaml"))[dataset]
    return [Concept(name=text, description=text, label=label) for label, rows in by_class.items() for text in rows]
