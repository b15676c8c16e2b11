"""Tune a copy of the embedder on shots, descriptions and cues together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.anchorcbm.batches import Item, batches, count_rounds
from cbmbench_methods.anchorcbm.geometry import class_similarities
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.training import descend, vectors_of

SHARPNESS = 10.0


def tuned_embedder(
    task: Task, guessed: Sequence[Sequence[str]], concepts: Sequence[Concept], params: AnchorCBMParams, context: Context
) -> Path:
    """`guessed` are the unlabelled texts that seem to be of each class."""
    rounds = count_rounds(task, params.epochs, params.max_rounds)

    def build(folder: Path) -> None:
        import torch

        similarities = class_similarities(context.embedder.encode(task.texts), task.targets)
        steps = batches(task, guessed, concepts, similarities, rounds, np.random.default_rng(context.seed))
        model = context.embedder.trainable_copy()

        def loss(items: list[Item]) -> Any:
            vectors = vectors_of(model, [item.text for item in items], context)
            frozen = torch.tensor(context.embedder.encode([item.whole for item in items]), device=model.device)
            targets = torch.tensor([item.target for item in items], device=model.device)
            return contrastive_loss(vectors, frozen, targets, params.keep_meaning)

        descend(model, params.learning_rate, steps, loss, context, "tune the embedder")
        model.save(str(folder), create_model_card=False)

    settings = params.model_dump(include={"learning_rate", "keep_meaning"}) | {"rounds": rounds}
    inputs = [task.classes, task.texts, task.labels, guessed, [concept.model_dump() for concept in concepts], settings]
    return context.artifact("anchorcbm-embedder", inputs, build)


def contrastive_loss(vectors: Any, frozen: Any, targets: Any, keep_meaning: float) -> Any:
    """Each item should find the others of its class, and among them most those that were near it before tuning.

    With `keep_meaning` 0 they all count the same, which pulls a class's concepts onto one point.
    """
    import torch

    def cosines(rows: Any) -> Any:
        rows = torch.nn.functional.normalize(rows - rows.mean(dim=0))
        return rows @ rows.T

    itself = torch.eye(len(targets), dtype=torch.bool, device=targets.device)
    wanted = (keep_meaning * cosines(frozen)).masked_fill(itself | (targets[:, None] != targets), -torch.inf)
    found = (SHARPNESS * cosines(vectors)).masked_fill(itself, -1e4)
    return torch.nn.functional.cross_entropy(found, wanted.softmax(dim=1))
