"""Teach the embedder the annotator's label of every concept in many texts. No class label takes part."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cbmbench import Context, Task
from cbmbench_methods.anchorcbm.detectors import Detectors
from cbmbench_methods.anchorcbm.grounding import opening
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.space import Space
from cbmbench_methods.anchorcbm.training import descend, vectors_of

STEP = "teach concepts"
LEAST_TEXTS = 200
EPOCHS = 3
TEXTS_PER_STEP = 16
SLOPE = 10.0
OUTPUTS_LEARNING_RATE = 0.01
# Softened labels tell a near miss from a text that is far off.
SOFTENING, SUREST = 2.0, 1e-4


def texts_to_teach(task: Task, n_concepts: int, judgements: int) -> list[str]:
    """Empty where there are too few to learn from. The shots stay unseen, since they then set the head."""
    taught = list(dict.fromkeys(map(opening, task.unlabelled_texts)))[: judgements // n_concepts]
    return taught if len(taught) >= LEAST_TEXTS else []


def taught_embedder(
    texts: Sequence[str],
    probabilities: np.ndarray,
    start: Path | None,
    space: Space,
    params: AnchorCBMParams,
    context: Context,
) -> Path:
    """A folder with `embedder` and its `Detectors`. `space` is that of the embedder at the `start`."""
    labels = expit(logit(probabilities.clip(SUREST, 1 - SUREST)) / SOFTENING)

    def build(folder: Path) -> None:
        import torch
        from torch.nn.functional import binary_cross_entropy_with_logits

        model = (context.load_embedder(start) if start else context.embedder).trainable_copy()
        wanted, directions, offsets = (
            torch.tensor(array, dtype=torch.float32, device=model.device)
            for array in (labels, space.concepts, logit(labels.mean(axis=0)))
        )

        def loss(rows: list[int]) -> Any:
            vectors = vectors_of(model, [texts[row] for row in rows], context)
            return binary_cross_entropy_with_logits(SLOPE * vectors @ directions.T + offsets, wanted[rows])

        random, count = np.random.default_rng(context.seed), -(-len(texts) // TEXTS_PER_STEP)
        steps = [rows.tolist() for _ in range(EPOCHS) for rows in np.array_split(random.permutation(len(texts)), count)]
        outputs = {"params": [directions.requires_grad_(), offsets.requires_grad_()], "lr": OUTPUTS_LEARNING_RATE}
        descend(model, params.learning_rate, steps, loss, context, STEP, [outputs])
        model.save(str(folder / "embedder"), create_model_card=False)
        Detectors(np.zeros_like(space.centre), SLOPE * directions.numpy(force=True), offsets.numpy(force=True)).save(
            folder
        )

    begun = start and context.folder_digest(start), space.concepts.round(4).tolist()
    return context.artifact("anchorcbm-taught", [texts, labels.tolist(), begun, params.learning_rate], build)
