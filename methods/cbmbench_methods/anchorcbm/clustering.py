"""Group the clauses of each class, and choose what the LLM sees of a group."""

import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np

from cbmbench_methods.anchorcbm.pool import Pool
from cbmbench_methods.toolkit import words

SHOWN, KEY_WORDS = 6, 4
CLAUSES_A_CLUSTER = 4


class Cluster(NamedTuple):
    """Some typical `members`, some `others` of their class, and the words that set the cluster apart."""

    size: int
    members: list[int]
    others: list[int]
    key_words: list[str]


def clusters_of(pool: Pool, is_free: np.ndarray, count: int, seed: int) -> list[Cluster]:
    """At most `count` clusters of the free clauses, by k-means. Classes share them by their size."""
    from sklearn.cluster import KMeans

    random, clusters, sizes = np.random.default_rng(seed), [], np.bincount(pool.targets[is_free])
    everywhere = Counter(word for clause in pool.clauses for word in set(words(clause)))
    for target in np.flatnonzero(sizes >= 2).tolist():
        free, of_class = np.flatnonzero(is_free & (pool.targets == target)), np.flatnonzero(pool.targets == target)
        parts = max(min(round(count * len(free) / sizes.sum()), len(free) // CLAUSES_A_CLUSTER), 1)
        with warnings.catch_warnings(action="ignore"):  # that copies make fewer clusters
            fitted = KMeans(parts, n_init=3, random_state=seed).fit(pool.vectors[free].astype(float))
        for part, centre in enumerate(fitted.cluster_centers_):
            members = free[fitted.labels_ == part]
            inner = members[np.argsort(-(pool.vectors[members] @ centre).round(4), kind="stable")]
            inner = inner[: max(len(members) // 2, SHOWN)]
            shown = inner[:: max(len(inner) // SHOWN, 1)][:SHOWN]
            others = random.permutation(np.setdiff1d(of_class, members))[:SHOWN]
            clusters.append(
                Cluster(len(members), shown.tolist(), others.tolist(), _key_words(pool, members, everywhere))
            )
    largest = sorted(range(len(clusters)), key=lambda at: -clusters[at].size)[:count]
    return [clusters[at] for at in sorted(largest) if clusters[at].size >= 2]


def _key_words(pool: Pool, members: np.ndarray, everywhere: Counter[str]) -> list[str]:
    inside = Counter(word for at in members for word in dict.fromkeys(words(pool.clauses[at])))
    shared = [word for word, count in inside.items() if count > 1 and word.isalpha()]
    return sorted(shared, key=lambda word: -inside[word] * (inside[word] - 1) / (everywhere[word] + 2))[:KEY_WORDS]
