"""A sweep of StructCBM's α against one value, each from an empty cache."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cbmbench
from benchmarks.common import SMALL_EMBEDDER, Figure, timed
from cbmbench.accounting.ledger import Ledger

ALPHAS = [0.75, 0.0, 0.25, 0.5, 1.0]
# A small LLM and few proposals make the shared fit short, which is the hard case for this ratio.
OPTIONS = {"llm": "local:HuggingFaceTB/SmolLM2-135M-Instruct", "embedder": SMALL_EMBEDDER, "concept_sample": 0}
PARAMS = {"max_prototype_proposals": 2, "max_discriminative_proposals": 1, "rewrites": 1}


def sweep(alphas: list[float], data_dir: Path, shots: int = 10, rows: int = 500) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as scratch:
        entry = {"method": "structcbm", "params": PARAMS, "grid": {"alpha": alphas}}
        data = {"datasets": "sst2", "data_dir": data_dir, "eval_split": "dev", "shots": shots, "test_size": rows}
        folders = {"out": Path(scratch, "run"), "cache_dir": Path(scratch, "cache")}
        run, seconds = timed(cbmbench.run, methods=[entry], **data, **folders, **OPTIONS)
        assert all(cell["status"] == "ok" for cell in run.cells)
        return sum(entry.calls for entry in Ledger(run.path).entries()), seconds


def measure(data_dir: Path) -> Iterator[Figure]:
    sweep(ALPHAS[:1], data_dir, shots=1, rows=2)  # loads the models
    (one_calls, single), (five_calls, five) = sweep(ALPHAS[:1], data_dir), sweep(ALPHAS, data_dir)
    source = f"{five:.1f} against {single:.1f} s, SST-2, SmolLM2-135M, MiniLM"
    yield Figure("Five values of α, times the time of one", five / single, source, at_most=1.2)
    yield Figure("… more LLM calls", five_calls - one_calls, f"{five_calls} against {one_calls}", at_most=0)
