"""Train a transformer, and a concept bottleneck over it. Only the names in `__all__` are public."""

from cbmbench_methods.toolkit.backbones.backbone import Backbone, shuffled_batches
from cbmbench_methods.toolkit.backbones.bottleneck import ConceptLayer, EncoderBottleneck
from cbmbench_methods.toolkit.backbones.encoder import BlackBoxParams, Encoder, black_box, padding_features
from cbmbench_methods.toolkit.backbones.heads import (
    MIN_STEPS,
    HeadParams,
    Heads,
    Rows,
    Strategy,
    Trained,
    concept_vectors,
    one_thread,
    train_heads,
)
from cbmbench_methods.toolkit.backbones.tuning import annotation_groups, dev_targets, tune, with_dev_rows

__all__ = [
    "MIN_STEPS",
    "Backbone",
    "BlackBoxParams",
    "ConceptLayer",
    "Encoder",
    "EncoderBottleneck",
    "HeadParams",
    "Heads",
    "Rows",
    "Strategy",
    "Trained",
    "annotation_groups",
    "black_box",
    "concept_vectors",
    "dev_targets",
    "one_thread",
    "padding_features",
    "shuffled_batches",
    "train_heads",
    "tune",
    "with_dev_rows",
]
