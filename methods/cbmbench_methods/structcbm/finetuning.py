"""Fine-tune a copy of the embedder on every (shot, prototype) pair (Eq. 5 and 6)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.toolkit import unit_vectors

CONCEPTS_PER_TILE = (8, 16)
LENGTH_NOISE = 0.25


def finetuned_embedder(
    task: Task,
    prototypes: Sequence[Concept],
    context: Context,
    epochs: int,
    learning_rate: float,
    batch_size: int,
) -> Path:
    descriptions = [concept.description for concept in prototypes]
    same_class = [[label == concept.label for concept in prototypes] for label in task.labels]

    def build(folder: Path) -> None:
        import torch

        model = context.embedder.trainable_copy().train()
        targets = torch.tensor(same_class, dtype=torch.float32, device=model.device)
        random = np.random.default_rng(context.seed)
        lengths = list(map(len, task.texts)), list(map(len, descriptions))
        steps = [tile for _ in range(epochs) for tile in tiles(*lengths, batch_size, random)]
        optimizer = torch.optim.AdamW(model.parameters(), lr=learning_rate, weight_decay=0.0, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / len(steps))
        torch.manual_seed(context.seed)
        for done, (rows, columns) in enumerate(steps):
            with torch.autocast(model.device.type, torch.bfloat16, enabled=context.precision == "bf16"):
                texts = unit_vectors(model, [task.texts[row] for row in rows])
                concepts = unit_vectors(model, [descriptions[column] for column in columns])
            torch.nn.functional.mse_loss(texts @ concepts.T, targets[rows][:, columns]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            context.progress("fine-tune the embedder", done + 1, len(steps))
        model.save(str(folder), create_model_card=False)

    inputs = [task.texts, descriptions, same_class, epochs, learning_rate, batch_size]
    return context.artifact("structcbm-embedder", inputs, build)


def tiles(
    texts: Sequence[int], concepts: Sequence[int], batch_size: int, random: np.random.Generator
) -> Iterator[tuple[list[int], list[int]]]:
    """One epoch, given the lengths: every pair once, in blocks, so that 32 pairs need 12 encodings, not 64."""
    # Long texts go with more concepts at a time, so that a step reads less.
    width = min(CONCEPTS_PER_TILE, key=lambda width: batch_size / width * fmean(texts) + width * fmean(concepts))
    width = min(width, len(concepts), batch_size)
    blocks = [
        (rows.tolist(), columns.tolist())
        for rows in _split(texts, batch_size // width, random)
        for columns in _split(concepts, width, random)
    ]
    return (blocks[at] for at in random.permutation(len(blocks)))


def _split(lengths: Sequence[int], size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Into groups of about one length, which need little padding. The noise keeps them from being the same."""
    order = np.argsort(np.array(lengths) * random.uniform(1, 1 + LENGTH_NOISE, len(lengths)))
    return np.array_split(order, -(-len(lengths) // size))
