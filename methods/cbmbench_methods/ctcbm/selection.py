"""Choose the bottleneck's concepts: cover the texts, then grow until a residual path no longer helps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbmbench_methods.ctcbm import scores
from cbmbench_methods.ctcbm.params import CTCBMParams
from cbmbench_methods.toolkit.backbones import Rows, Trained, concept_vectors, train_heads


@dataclass(frozen=True)
class Selection:
    columns: list[int]
    model: Trained
    simple_accuracies: list[float]
    residual_accuracies: list[float]
    complete: bool


def concept_scores(
    train: Rows, dev: Rows, head: np.ndarray, baseline: np.ndarray, params: CTCBMParams, seed: int
) -> np.ndarray:
    vectors = concept_vectors(train.features, train.labels)
    if params.importance == "cig":
        gradients = scores.integrated_gradients(train.features, baseline, head, train.targets)
        importance = scores.cig_importance(vectors, gradients)
    elif params.importance == "tcav":
        importance = scores.tcav_importance(vectors, head)
    else:
        importance = np.random.default_rng([seed, params.random_draw]).random(len(vectors))
    return (
        importance * scores.identifiability(vectors, dev.features, dev.labels) if params.identifiability else importance
    )


def cooccurrence_clusters(labels: np.ndarray) -> np.ndarray:
    """A cluster for each concept. Noise joins the nearest cluster; if there is none, all concepts form one."""
    from sklearn.cluster import HDBSCAN

    columns = labels.T.astype(float)
    if len(columns) < 3:
        return np.zeros(len(columns), dtype=int)
    hamming = (columns @ (1 - columns).T + (1 - columns) @ columns.T) / len(labels)
    # scikit-learn counts the point itself, so 3 here is the hdbscan package's 2.
    clusters = HDBSCAN(min_cluster_size=2, min_samples=3, metric="precomputed", copy=True).fit_predict(hamming)
    if clusters.max() < 0:
        return np.zeros(len(columns), dtype=int)
    distances = np.stack(
        [hamming[:, clusters == cluster].mean(axis=1) for cluster in range(clusters.max() + 1)], axis=1
    )
    return np.where(clusters < 0, distances.argmin(axis=1), clusters)


def one_a_cluster(remaining: list[int], clusters: np.ndarray) -> list[int]:
    """The first of each cluster, in the order given."""
    firsts: dict[int, int] = {}
    for column in remaining:
        firsts.setdefault(clusters[column], column)
    return list(firsts.values())


def covering_set(ranked: list[int], clusters: np.ndarray, labels: np.ndarray, coverage: float, least: int) -> list[int]:
    """The shortest start of the cluster-by-cluster order that covers enough texts, or all that the bank can."""
    order: list[int] = []
    while len(order) < len(ranked):
        order += one_a_cluster([column for column in ranked if column not in order], clusters)
    covered = np.logical_or.accumulate(labels[:, order], axis=1).mean(axis=0)
    return order[: max(int(np.argmax(covered >= min(coverage, covered[-1]))) + 1, least)]


def select(
    train: Rows,
    dev: Rows,
    concept_score: np.ndarray,
    params: CTCBMParams,
    seed: int,
    progress: Callable[[int], None] = lambda size: None,
) -> Selection:
    ranked = np.argsort(-concept_score, kind="stable").tolist()
    clusters = cooccurrence_clusters(train.labels) if params.clustering else np.zeros(len(ranked), dtype=int)
    chosen = covering_set(ranked, clusters, train.labels, params.coverage, params.min_concepts)
    simple_accuracies, residual_accuracies = [], []
    while True:
        progress(len(chosen))
        simple, residual = (
            train_heads(train.of_concepts(chosen), dev, params, seed, params.strategy, ridge)
            for ridge in (None, params.ridge)
        )
        simple_accuracies.append(simple.dev_accuracy)
        residual_accuracies.append(residual.dev_accuracy)
        complete = simple.dev_accuracy >= (1 - params.epsilon) * residual.dev_accuracy
        if complete or len(chosen) == len(ranked):
            return Selection(chosen, simple, simple_accuracies, residual_accuracies, complete)
        chosen = chosen + one_a_cluster([column for column in ranked if column not in chosen], clusters)
