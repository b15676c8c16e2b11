"""A method and a metric that need no package."""

from collections.abc import Sequence

import numpy as np

from cbmbench import Context, Method, Params, Predictions, ScoredCell, Task


class BlendParams(Params):
    name_weight: float = 0.3


class Blend(Method[BlendParams]):
    """The nearest class, where a class lies between the mean of its shots and its name."""

    params_type = BlendParams

    def fit(self, task: Task, context: Context) -> None:
        encode, weight = context.embedder.encode, self.params.name_weight
        means = np.stack([encode(task.texts_of(name)).mean(axis=0) for name in task.classes])
        blends = (1 - weight) * means + weight * encode(task.classes)
        self.classes, self.centres = task.classes, blends / np.linalg.norm(blends, axis=1, keepdims=True)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return Predictions.from_scores(context.embedder.encode(texts) @ self.centres.T, self.classes)


def top_2(cell: ScoredCell) -> float | None:
    """How often the true class has one of the two highest scores."""
    if cell.scores is None:
        return None
    best_two = np.argsort(-cell.scores, axis=1)[:, :2]
    return float(
        np.mean([gold in [cell.classes[at] for at in row] for gold, row in zip(cell.gold, best_two, strict=True)])
    )
