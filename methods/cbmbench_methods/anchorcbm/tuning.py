"""Tune a copy of the embedder on shots, descriptions and cues together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods._shared.sentence_vectors import unit_vectors
from cbmbench_methods.anchorcbm.batches import Item, batches, count_rounds
from cbmbench_methods.anchorcbm.geometry import class_similarities
from cbmbench_methods.anchorcbm.params import AnchorCBMParams

SHARPNESS = 10.0
# Texts of like length pass through the model together, so that cues are not padded to the length of shots.
CHARACTERS_PER_PASS = 2500


def tuned_embedder(task: Task, concepts: Sequence[Concept], params: AnchorCBMParams, context: Context) -> Path:
    rounds = count_rounds(task, params.epochs, params.max_rounds)

    def build(folder: Path) -> None:
        import torch

        similarities = class_similarities(context.embedder.encode(task.texts), task.targets)
        steps = batches(task, concepts, similarities, rounds, np.random.default_rng(context.seed))
        model = context.embedder.trainable_copy().eval()  # the crops are noise enough, so no dropout
        optimizer = torch.optim.AdamW(model.parameters(), lr=params.learning_rate, weight_decay=0.0, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / len(steps))
        for done, items in enumerate(steps, start=1):
            items.sort(key=lambda item: -len(item.text))
            frozen = torch.tensor(context.embedder.encode([item.whole for item in items]), device=model.device)
            targets = torch.tensor([item.target for item in items], device=model.device)
            with torch.autocast(model.device.type, torch.bfloat16, enabled=context.precision == "bf16"):
                vectors = torch.cat([unit_vectors(model, texts) for texts in _passes(items)])
            contrastive_loss(vectors, frozen, targets, params.keep_meaning).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            context.progress("tune the embedder", done, len(steps))
        model.save(str(folder), create_model_card=False)

    settings = params.model_dump(include={"learning_rate", "keep_meaning"}) | {"rounds": rounds}
    inputs = [task.classes, task.texts, task.labels, [concept.model_dump() for concept in concepts], settings]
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


def _passes(longest_first: Sequence[Item]) -> list[list[str]]:
    passes: list[list[str]] = []
    for item in longest_first:
        if not passes or len(passes[-1]) * len(passes[-1][0]) >= CHARACTERS_PER_PASS:
            passes.append([])
        passes[-1].append(item.text)
    return passes
