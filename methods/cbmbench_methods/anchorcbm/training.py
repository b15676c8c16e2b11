"""The loop that tuning and teaching share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from cbmbench import Context
from cbmbench_methods.toolkit import unit_vectors

T = TypeVar("T")

# Texts of like length pass through the model together, so that cues are not padded to the length of shots.
CHARACTERS_PER_PASS = 1200
WARM_UP_SHARE = 0.06


def descend(
    model: Any,
    learning_rate: float,
    steps: Sequence[T],
    loss: Callable[[T], Any],
    context: Context,
    title: str,
    outputs: Sequence[dict[str, Any]] = (),
) -> None:
    """`outputs` are further parameter groups of the optimizer."""
    import torch

    model.eval()  # dropout only slows so short a training
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):  # few of the words occur, and they are up to half of the weights
            module.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW([{"params": weights}, *outputs], lr=learning_rate, weight_decay=0.0, fused=True)
    warm_up = max(WARM_UP_SHARE * len(steps), 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, 1 - step / len(steps))
    )
    for done, step in enumerate(steps, start=1):
        loss(step).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        context.progress(title, done, len(steps))


def vectors_of(model: Any, texts: Sequence[str], context: Context) -> Any:
    import torch

    order = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
    passes: list[list[str]] = []
    for at in order:
        if not passes or len(passes[-1]) * len(passes[-1][0]) >= CHARACTERS_PER_PASS:
            passes.append([])
        passes[-1].append(texts[at])
    with torch.autocast(model.device.type, torch.bfloat16, enabled=context.precision == "bf16"):
        return torch.cat([unit_vectors(model, alike) for alike in passes])[np.argsort(order).tolist()].float()
