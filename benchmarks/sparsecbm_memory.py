"""SparseCBM's peak memory with 20 concepts on BERT-base: python benchmarks/sparsecbm_memory.py

An optimiser step and then one pruning reach the peak of a whole fit: Adam's state, the Fisher gradients and
a full batch of the longest texts are all held at once.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from cbmbench import Context, Task
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.settings import Settings
from cbmbench.store.store import Store
from cbmbench_methods.sparsecbm.params import SparseCBMParams
from cbmbench_methods.sparsecbm.training import Trainer

CONCEPTS = 20
TARGET_BYTES = 6e9


def main() -> None:
    params = SparseCBMParams()
    texts = ("short",) * (params.fisher_batches - 1) + ("long " * params.max_tokens,) * params.batch_size
    task = Task(description="", classes=("a", "b"), texts=texts, labels=tuple("ab"[n % 2] for n in range(len(texts))))
    *short, long = np.split(np.arange(len(texts)), range(1, params.fisher_batches))
    with tempfile.TemporaryDirectory() as cache, Store(Path(cache)) as store:
        context = Context(0, Models(Settings(device="cpu"), store.answers), store, Meter())
        labels = np.random.default_rng(0).random((len(texts), CONCEPTS)) > 0.5
        trainer = Trainer(task, labels, params, context)
        trainer.step(short[0])
        trainer.prune([*short, long], params.sparsity)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    masks = sum(packed.nbytes for packed in trainer.network.masks.packed.values())
    print(f"Peak {peak / 1e9:.2f} GB, {peak / TARGET_BYTES:.0%} of the target; masks {masks / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
