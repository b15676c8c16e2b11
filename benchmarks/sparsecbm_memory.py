"""SparseCBM's peak memory with 20 concepts on BERT-base.

An optimiser step and then one pruning reach the peak of a whole fit: Adam's state, the Fisher gradients and
a full batch of the longest texts are all held at once.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Figure, cold_context, peak_gigabytes
from cbmbench import Task
from cbmbench_methods.sparsecbm.params import SparseCBMParams
from cbmbench_methods.sparsecbm.training import Trainer

CONCEPTS = 20


def measure(_data_dir: Path) -> Iterator[Figure]:
    params = SparseCBMParams()
    texts = ("short",) * (params.fisher_batches - 1) + ("long " * params.max_tokens,) * params.batch_size
    task = Task(description="", classes=("a", "b"), texts=texts, labels=tuple("ab"[n % 2] for n in range(len(texts))))
    *short, long = np.split(np.arange(len(texts)), range(1, params.fisher_batches))
    with cold_context() as context:
        labels = np.random.default_rng(0).random((len(texts), CONCEPTS)) > 0.5
        trainer = Trainer(task, labels, params, context)
        trainer.step(short[0])
        trainer.prune([*short, long], params.sparsity)
    masks = sum(packed.nbytes for packed in trainer.network.masks.packed.values())
    source = f"{CONCEPTS} concepts on BERT-base; the masks take {masks / 1e9:.2f} GB"
    yield Figure("SparseCBM's peak memory, GB", peak_gigabytes(), source, at_most=6)
