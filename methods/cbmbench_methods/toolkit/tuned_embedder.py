"""Tune a copy of the embedder on the classes, and guess the classes of unlabelled texts with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from cbmbench import Context, Params, Task
from cbmbench_methods.toolkit.linear import LinearHead
from cbmbench_methods.toolkit.sentence_vectors import unit_vectors

BATCH_SIZE = 16
FEWEST_STEPS, MOST_STEPS = 40, 1000
COSINE_SCALE, PROTOTYPE_RATE = 5.0, 1e-3
HEAD_C = 10.0
STARTING_ROWS = 50  # whose mean a class's vector starts from
PASSAGES_A_STEP, WORDS_A_STEP = 4, 96  # of one text
CHARACTERS_A_PASS = 1500
WARM_UP_SHARE = 0.1
NEIGHBOURS, SMOOTHINGS, SUREST_SHARE = 10, 3, 0.6


class EmbedderTuningParams(Params):
    epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-4

    def passes(self, rows: int) -> float:
        return 2 + 3 * np.clip(self.epochs * rows / BATCH_SIZE, FEWEST_STEPS, MOST_STEPS) * min(BATCH_SIZE / rows, 1)


@dataclass(frozen=True)
class ExtraLoss:
    """A loss of a step's vectors and their positions among all passages, and the optimizer's groups for its weights."""

    loss: Callable[[Any, np.ndarray], Any]
    groups: Sequence[dict[str, Any]]
    rows: np.ndarray  # the texts that it needs in every epoch


def tune_embedder(
    passages: Sequence[Sequence[str]],
    targets: np.ndarray,
    params: EmbedderTuningParams,
    context: Context,
    extra: ExtraLoss | None = None,
) -> Any:
    """A `SentenceTransformer` in which the mean of a text's passages lies near one vector for its class.

    A target of -1 is unknown, so that text takes part only in the `extra` loss.
    """
    import torch
    from torch.nn.functional import cross_entropy, normalize

    openings = (
        [passages[row][0] for row in np.flatnonzero(targets == at)[:STARTING_ROWS]] for at in range(targets.max() + 1)
    )
    means = np.stack([context.embedder.encode(texts).mean(axis=0) for texts in openings])
    model, random = context.embedder.trainable_copy(), np.random.default_rng(context.seed)
    prototypes = torch.nn.Parameter(normalize(torch.tensor(means - means.mean(axis=0), device=model.device)))
    starts = np.cumsum([0, *map(len, passages)])

    def loss(rows: np.ndarray) -> Any:
        drawn = [random.permutation(len(passages[row]))[:PASSAGES_A_STEP] for row in rows]
        texts = [_crop(passages[row][at], random) for row, places in zip(rows, drawn, strict=True) for at in places]
        vectors = _vectors(model, texts, context)
        whole = normalize(torch.stack([part.mean(dim=0) for part in vectors.split(list(map(len, drawn)))]))
        wanted = torch.tensor(targets[rows], device=model.device)
        scores = COSINE_SCALE * whole @ normalize(prototypes).T
        total = cross_entropy(scores, wanted, ignore_index=-1, reduction="sum") / BATCH_SIZE
        if extra:
            total = total + extra.loss(
                vectors, np.concatenate([starts[row] + at for row, at in zip(rows, drawn, strict=True)])
            )
        return total

    groups = [{"params": [prototypes], "lr": PROTOTYPE_RATE}, *(extra.groups if extra else ())]
    _descend(
        model,
        params.learning_rate,
        _batches(len(passages), extra.rows if extra else np.arange(0), params.epochs, random),
        loss,
        groups,
        context,
    )
    return model


def mean_vectors(vectors: np.ndarray, passages: Sequence[Sequence[str]]) -> np.ndarray:
    """Each text's unit vector, from those of all passages in a row."""
    sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, passages)])[:-1])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def class_head(vectors: np.ndarray, targets: np.ndarray) -> LinearHead:
    return LinearHead.fit(vectors, targets, HEAD_C)


def guess_classes(task: Task, params: EmbedderTuningParams, context: Context) -> np.ndarray:
    """Class probabilities of the unlabelled texts: a tuned embedder's, smoothed over each text's neighbours."""
    from scipy.special import softmax
    from sklearn.neighbors import kneighbors_graph

    texts, known = [*task.texts, *task.unlabelled_texts], len(task.texts)
    model = tune_embedder([[text] for text in task.texts], task.targets, params, context)
    tuned = _encode(model, texts, context)
    guesses = softmax(LinearHead.fit(tuned[:known], task.targets, HEAD_C, balanced=True).scores(tuned), axis=1)
    count = min(NEIGHBOURS, len(texts) - 1)
    neighbours = kneighbors_graph(np.hstack([context.embedder.encode(texts), tuned]), count) / count
    guesses[:known] = np.eye(len(task.classes))[task.targets]
    for _ in range(SMOOTHINGS):
        guesses[known:] = (guesses + neighbours @ guesses)[known:] / 2
    return guesses[known:]


def surest_targets(guesses: np.ndarray) -> np.ndarray:
    """The likeliest class for the surest texts of each class, and -1 for the others."""
    likeliest, sureness = guesses.argmax(axis=1), guesses.max(axis=1)
    targets = np.full(len(guesses), -1)
    for target in np.unique(likeliest):
        rows = np.flatnonzero(likeliest == target)
        targets[rows[np.argsort(-sureness[rows], kind="stable")[: round(SUREST_SHARE * len(rows))]]] = target
    return targets


def _batches(count: int, always: np.ndarray, epochs: int, random: np.random.Generator) -> list[np.ndarray]:
    """Each epoch has the rows that are `always` in it, and as many others as the most steps leave room for."""
    others, batches = np.setdiff1d(np.arange(count), always), list[np.ndarray]()
    room = max(MOST_STEPS * BATCH_SIZE // epochs - len(always), 0)
    turns = cycle(random.permutation(others).tolist())
    while epochs > 0 or len(batches) < FEWEST_STEPS:
        rows = random.permutation([*always.tolist(), *islice(turns, min(room, len(others)))])
        batches += np.array_split(rows, -(-len(rows) // BATCH_SIZE))
        epochs -= 1
    return batches


def _crop(text: str, random: np.random.Generator) -> str:
    """The start of a long text, or as often another stretch of it."""
    words = text.split()
    if len(words) <= WORDS_A_STEP:
        return text
    start = random.integers(len(words) - WORDS_A_STEP + 1) * random.integers(2)
    return " ".join(words[start : start + WORDS_A_STEP])


def _descend(
    model: Any,
    learning_rate: float,
    steps: Sequence[np.ndarray],
    loss: Callable[[np.ndarray], Any],
    groups: Sequence[dict[str, Any]],
    context: Context,
) -> None:
    import torch

    model.eval()  # dropout only slows so short a training
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):  # few of the words occur, and they are up to half of the weights
            module.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW([{"params": weights}, *groups], lr=learning_rate, weight_decay=0.0, fused=True)
    warm_up = WARM_UP_SHARE * len(steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, 1 - step / len(steps))
    )
    for done, step in enumerate(steps, start=1):
        loss(step).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        context.progress("tune the embedder", done, len(steps))


def _vectors(model: Any, texts: Sequence[str], context: Context) -> Any:
    """Texts of like length pass through the model together, which spares padding."""
    import torch

    order = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
    passes: list[list[str]] = []
    for at in order:
        if not passes or len(passes[-1]) * len(passes[-1][0]) >= CHARACTERS_A_PASS:
            passes.append([])
        passes[-1].append(texts[at])
    with torch.autocast(model.device.type, torch.bfloat16, enabled=context.precision == "bf16"):
        return torch.cat([unit_vectors(model, alike) for alike in passes])[np.argsort(order).tolist()].float()


def _encode(model: Any, texts: Sequence[str], context: Context) -> np.ndarray:
    import torch

    with torch.inference_mode():
        return _vectors(model, texts, context).cpu().numpy()
