"""Fine-tune a backbone together with small heads, under any loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cbmbench import Context, Params, Task
from cbmbench_methods.toolkit.backbones.backbone import Backbone, shuffled_batches

ROWS_A_CLASS_TO_SPARE_DEV = 50
FEWEST_ROWS_KEPT = 10


class TuningParams(Params):
    backbone: str = "google-bert/bert-base-uncased"
    max_tokens: Annotated[int, Field(ge=8)] = 128
    epochs: PositiveInt = 3
    min_steps: NonNegativeInt = 60
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 3e-5
    head_learning_rate: PositiveFloat = 1e-3

    def passes(self, rows: int) -> float:
        return 1 + 3 * max(self.epochs, self.min_steps * min(self.batch_size / rows, 1))


def with_dev_rows(task: Task) -> Task:
    """Where the run gave no dev rows but a class has many shots, each class's last tenth and its copies become so."""
    counts = np.bincount(task.targets)
    if task.dev_texts or counts.max() < ROWS_A_CLASS_TO_SPARE_DEV:
        return task
    kept = np.maximum(counts - counts // 10, FEWEST_ROWS_KEPT)
    last = (row for target, count in enumerate(kept) for row in np.flatnonzero(task.targets == target)[count:])
    families = {task.family_of(task.texts[row]) for row in last}
    held_out = {row for row, text in enumerate(task.texts) if task.family_of(text) in families}
    if {label for row, label in enumerate(task.labels) if row not in held_out} != set(task.labels):
        return task
    rows = list(enumerate(zip(task.texts, task.labels, strict=True)))
    texts, labels = zip(*(pair for row, pair in rows if row not in held_out), strict=True)
    dev_texts, dev_labels = zip(*(pair for row, pair in rows if row in held_out), strict=True)
    return replace(task, texts=texts, labels=labels, dev_texts=dev_texts, dev_labels=dev_labels)


def annotation_groups(task: Task) -> list[Sequence[str]]:
    """The texts as they go to the annotator. The first group holds the training rows of `with_dev_rows`.

    Paid answers are cached by group, and version 1 of the cache has a single one where some class is small.
    """
    if np.bincount(task.targets).min() >= ROWS_A_CLASS_TO_SPARE_DEV:
        task = with_dev_rows(task)
    return [texts for texts in (task.texts, task.dev_texts) if texts]


def dev_targets(task: Task) -> np.ndarray:
    return np.array([task.classes.index(label) for label in task.dev_labels], dtype=int)


def tune(
    backbone: Backbone,
    heads: torch.nn.Module,
    loss: Callable[[torch.Tensor, np.ndarray], torch.Tensor],
    task: Task,
    params: TuningParams,
    context: Context,
    classify: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> None:
    """`loss` gets a batch's features and rows. With `classify` and dev rows, the best epoch is kept."""
    device = backbone.model.device
    whole = torch.nn.ModuleList([backbone.model, heads.to(device)])
    tokens = backbone.tokenize(task.texts, context)
    dev_tokens = backbone.tokenize(task.dev_texts, context) if classify and task.dev_texts else []
    batches = shuffled_batches(len(tokens), params.batch_size, params.epochs, params.min_steps, context.seed)
    steps_an_epoch = -(-len(tokens) // params.batch_size)
    groups = [
        {"params": backbone.model.parameters(), "lr": params.learning_rate},
        {"params": heads.parameters(), "lr": params.head_learning_rate},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    warm_up = max(len(batches) // 10, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, (len(batches) - step) / max(len(batches) - warm_up, 1))
    )
    best_accuracy, best_state = 0.0, None
    for step, rows in enumerate(batches, start=1):
        whole.train()
        with backbone.autocast(context):
            features = backbone.pooled(backbone.pad([tokens[row] for row in rows]))
        loss(features, rows).backward()
        torch.nn.utils.clip_grad_norm_(whole.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        context.progress("fine-tune the backbone", step, len(batches))
        if classify and dev_tokens and step % steps_an_epoch == 0:
            with torch.no_grad():
                scores = classify(torch.tensor(backbone.features(dev_tokens, context), device=device))
            if (accuracy := (scores.argmax(dim=1).cpu().numpy() == dev_targets(task)).mean()) >= best_accuracy:
                best_accuracy, best_state = (
                    accuracy,
                    {name: value.to("cpu", copy=True) for name, value in whole.state_dict().items()},
                )
    if best_state:
        whole.load_state_dict(best_state)
