"""CT-CBM's scoring, selection and head training on synthetic features, against one pass of BERT-base."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Figure, cold_context, timed
from cbmbench_methods.ctcbm import selection
from cbmbench_methods.ctcbm.params import CTCBMParams
from cbmbench_methods.toolkit.backbones.backbone import Backbone
from cbmbench_methods.toolkit.backbones.heads import Rows
from cbmbench_methods.toolkit.linear import LinearHead

ROWS, CONCEPTS, CLASSES, WIDTH, TOKENS = 4000, 100, 4, 768, 52  # 52 is the mean of AG News
TIMED_ROWS = 1000  # of one length, so the pass scales with their number


def synthetic(rows: int, directions: np.ndarray, random: np.random.Generator) -> Rows:
    targets = random.integers(CLASSES, size=rows)
    own_class = targets[:, None] == np.arange(CONCEPTS) % CLASSES
    labels = random.random((rows, CONCEPTS)) < np.where(own_class, 0.4, 0.05)
    return Rows((labels @ directions + random.normal(size=(rows, WIDTH)) / 2).astype(np.float32), targets, labels)


def measure(_data_dir: Path) -> Iterator[Figure]:
    params, random = CTCBMParams(), np.random.default_rng(0)
    directions = random.normal(size=(CONCEPTS, WIDTH)) / 10
    train, dev = synthetic(ROWS, directions, random), synthetic(ROWS // 10, directions, random)
    head = LinearHead.fit(train.features, train.targets).weights
    scores, scoring = timed(selection.concept_scores, train, dev, head, np.zeros(WIDTH), params, 0)
    found, selecting = timed(selection.select, train, dev, scores, params, 0)

    with cold_context() as context:
        backbone = Backbone.pretrained(params.backbone, params.max_tokens, context)
        tokens = random.integers(1000, 20000, size=(TIMED_ROWS, TOKENS)).tolist()
        one_pass = timed(backbone.features, tokens, context)[1] * ROWS / TIMED_ROWS
    heads, iterations = scoring + selecting, len(found.simple_accuracies)
    source = f"{heads:.0f} against {one_pass:.0f} s, {ROWS:,} rows, {CONCEPTS} concepts; iterations: {iterations}"
    yield Figure("CT-CBM's selection and heads, share of a backbone pass", heads / one_pass, source, at_most=1)
