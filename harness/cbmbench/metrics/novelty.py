"""Recognise a text that is unlike the training texts, from a summary of them that gives no single text away."""

import re
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench.api.context import Embedder
from cbmbench.api.method import Task

KNOWN_TEXTS_FILE = "known_texts.safetensors"
MOST_TEXTS = 2000
# No word of fewer texts is kept, and no vector that is the mean of fewer. Near copies count as one text.
LEAST_TEXTS_A_WORD, LEAST_TEXTS_A_VECTOR = 5, 10
NEIGHBOURS = 3
FOLDS = 5
# So many of the training texts would themselves count as unlike the others.
FALSE_ALARMS = 0.02
MOST_WITHOUT_KNOWN_WORD = 0.1
CHARACTERS_READ = 10_000


@dataclass(frozen=True, eq=False)
class KnownTexts:
    """Hashes of common `words`, and the mean `vectors` of clusters of texts. A test with an empty array is left out."""

    words: np.ndarray
    vectors: np.ndarray
    least_similarity: np.ndarray

    @classmethod
    def of(cls, task: Task, embedder: Embedder | None) -> tuple["KnownTexts", np.ndarray]:
        """Also says of each training text whether it would be novel to a summary made without it and its copies."""
        families = [task.family_of(text) for text in task.texts]
        words, is_novel = _common_words(task.texts, families)
        vectors, least = np.empty((0, 0), dtype=np.float16), np.zeros(1)
        if embedder and len(set(families)) >= LEAST_TEXTS_A_VECTOR:
            vectors, nearness = _cluster_means(embedder.encode(task.texts), families)
            least[0] = np.quantile(nearness, FALSE_ALARMS)
            is_novel |= nearness < least
        return cls(words, vectors, least), is_novel

    def are_novel(self, texts: Sequence[str], embedder: Embedder | None) -> np.ndarray:
        """A text is novel if it has no known word, or if even the nearest clusters are far from it."""
        known = set(self.words.tolist())
        is_novel = np.array([bool(known) and known.isdisjoint(_words(text)) for text in texts], dtype=bool)
        if embedder:
            is_novel |= _nearness(embedder.encode(texts), self.vectors) < self.least_similarity
        return is_novel

    def save(self, folder: Path) -> None:
        save_file(vars(self), folder / KNOWN_TEXTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> "KnownTexts":
        return cls(**load_file(folder / KNOWN_TEXTS_FILE))


def _common_words(texts: Sequence[str], families: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Their hashes, and whether each text lacks them. Numbers are never kept, since an account's can be common."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    hashed = [_words(re.sub(r"\S*[\d@]\S*", " ", text[:CHARACTERS_READ])) for text in texts]
    by_family: dict[str, set[int]] = {}
    for family, words in zip(families, hashed, strict=True):
        by_family.setdefault(family, set()).update(words)
    counts, everyday = (
        Counter(word for words in by_family.values() for word in words),
        _words(" ".join(ENGLISH_STOP_WORDS)),
    )
    common_in_others = everyday | {word for word, count in counts.items() if count > LEAST_TEXTS_A_WORD}
    is_novel = np.array([common_in_others.isdisjoint(words) for words in hashed])
    # Where texts seldom share a word, as in a script without spaces, that says nothing.
    if is_novel.mean() > MOST_WITHOUT_KNOWN_WORD:
        return np.empty(0, dtype=np.int64), np.zeros(len(texts), dtype=bool)
    common = everyday | {word for word, count in counts.items() if count >= LEAST_TEXTS_A_WORD}
    return np.array(sorted(common), dtype=np.int64), is_novel


def _cluster_means(vectors: np.ndarray, families: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The means, and each text's nearness to them when its fold of families is left out."""
    numbers: dict[str, int] = {}
    family = np.array([numbers.setdefault(name, len(numbers)) for name in families])
    firsts = np.unique(family, return_index=True)[1]
    members = firsts[:: -(-len(firsts) // MOST_TEXTS)]
    folds = np.random.default_rng(0).permutation(len(numbers))[family] % FOLDS
    nearness = np.empty(len(vectors))
    for fold in range(FOLDS):
        nearness[folds == fold] = _nearness(vectors[folds == fold], _means(vectors[members[folds[members] != fold]]))
    return _means(vectors[members]), nearness


def _means(vectors: np.ndarray) -> np.ndarray:
    """Of k-means clusters. The smallest is shared out among the others until each is large enough."""
    from sklearn.cluster import KMeans

    with warnings.catch_warnings(action="ignore"):  # that equal vectors give fewer clusters
        distances = KMeans(max(len(vectors) // LEAST_TEXTS_A_VECTOR, 1), n_init=1, random_state=0).fit_transform(
            vectors
        )
    while (sizes := np.bincount(distances.argmin(axis=1), minlength=distances.shape[1])).min() < min(
        LEAST_TEXTS_A_VECTOR, len(vectors)
    ):
        distances = np.delete(distances, sizes.argmin(), axis=1)
    sums = np.stack([vectors[distances.argmin(axis=1) == cluster].sum(axis=0) for cluster in range(len(sizes))])
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float16)


def _words(text: str) -> set[int]:
    return {zlib.crc32(word.encode()) for word in re.findall(r"\w+", text[:CHARACTERS_READ].casefold())}


def _nearness(vectors: np.ndarray, known: np.ndarray) -> np.ndarray:
    count = min(NEIGHBOURS, len(known))
    return np.partition(vectors @ known.T.astype(np.float32), -count, axis=1)[:, -count:].mean(axis=1)
