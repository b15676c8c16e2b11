"""AnchorCBM's fit from a stored library, so without LLM calls, against SetFit's on the same shots and encoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import SMALL_EMBEDDER, Figure, cold_context, sample, timed
from cbmbench import Method, Task, load_run
from cbmbench_methods.anchorcbm.method import AnchorCBM
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.setfit_baseline import SetFit

STORED_RUN = Path(__file__).parent.parent / "results" / "few-shot" / "dev-concepts"


def stored_library(dataset: str) -> Path:
    wanted = {"variant": "anchorcbm", "dataset": dataset, "seed": 0}.items()
    (cell,) = (cell for cell in load_run(STORED_RUN).cells if all(cell[name] == value for name, value in wanted))
    return Path(cell["path"], "model", "library.json")


def fit_seconds(method: Method[Any], task: Task, precision: str) -> float:
    with cold_context(embedder=SMALL_EMBEDDER, precision=precision) as context:
        return timed(method.fit, task, context)[1]


def measure(data_dir: Path) -> Iterator[Figure]:
    tasks = {name: sample(data_dir, 1, name).task for name in ("sst2", "agnews")}
    fit_seconds(SetFit(), sample(data_dir, 1, "sst2", shots=1).task, "fp32")  # pays for the imports
    theirs = sum(fit_seconds(SetFit(), task, "fp32") for task in tasks.values())
    for precision, name in (("bf16", "AnchorCBM's fit, share of SetFit's"), ("fp32", "… in fp32, as SetFit trains")):
        methods = {dataset: AnchorCBM(AnchorCBMParams(library=stored_library(dataset))) for dataset in tasks}
        ours = sum(fit_seconds(methods[dataset], task, precision) for dataset, task in tasks.items())
        yield Figure(name, ours / theirs, f"{ours:.1f} against {theirs:.1f} s, SST-2 and AG News, MiniLM", at_most=1)
