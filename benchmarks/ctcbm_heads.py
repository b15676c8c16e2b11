"""CT-CBM's scoring, selection and head training against one backbone pass: python benchmarks/ctcbm_heads.py [ROWS]

The heads see 4,000 synthetic rows and 100 concepts. The backbone pass is timed on ROWS texts of 52 tokens, the
mean of AG News, and scaled to 4,000; the default is all of them.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cbmbench import Context
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.settings import Settings
from cbmbench.store.store import Store
from cbmbench_methods._shared.backbone import Backbone
from cbmbench_methods._shared.heads import Rows
from cbmbench_methods._shared.linear import LinearHead
from cbmbench_methods.ctcbm import selection
from cbmbench_methods.ctcbm.params import CTCBMParams

ROWS, CONCEPTS, CLASSES, WIDTH, TOKENS = 4000, 100, 4, 768, 52


def synthetic(rows: int, directions: np.ndarray, random: np.random.Generator) -> Rows:
    targets = random.integers(CLASSES, size=rows)
    own_class = targets[:, None] == np.arange(CONCEPTS) % CLASSES
    labels = random.random((rows, CONCEPTS)) < np.where(own_class, 0.4, 0.05)
    return Rows((labels @ directions + random.normal(size=(rows, WIDTH)) / 2).astype(np.float32), targets, labels)


def main(timed_rows: int = ROWS) -> None:
    params, random = CTCBMParams(), np.random.default_rng(0)
    directions = random.normal(size=(CONCEPTS, WIDTH)) / 10
    train, dev = synthetic(ROWS, directions, random), synthetic(ROWS // 10, directions, random)
    head = LinearHead.fit(train.features, train.targets).weights
    start = time.perf_counter()
    found = selection.select(
        train, dev, selection.concept_scores(train, dev, head, np.zeros(WIDTH), params, 0), params, 0
    )
    heads = time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache, Store(Path(cache)) as store:
        context = Context(0, Models(Settings(), store.answers), store, Meter())
        backbone = Backbone.pretrained(params.backbone, params.max_tokens, context)
        start = time.perf_counter()
        backbone.features(random.integers(1000, 20000, size=(timed_rows, TOKENS)).tolist(), context)
        one_pass = (time.perf_counter() - start) * ROWS / timed_rows
    print(f"{len(found.columns)} concepts after {len(found.simple_accuracies)} iterations")
    print(f"Heads {heads:.0f} s, one backbone pass {one_pass:.0f} s: {heads / one_pass:.2f} (target: under 1)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
