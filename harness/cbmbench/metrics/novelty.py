"""Recognise a text that is unlike all the training texts."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench.api.context import Embedder

KNOWN_TEXTS_FILE = "known_texts.safetensors"
MOST_VECTORS = 2000
NEIGHBOURS = 3
# So many of the training texts would themselves count as unlike the others.
FALSE_ALARMS = 0.02
MOST_WITHOUT_KNOWN_WORD = 0.1
CHARACTERS_READ = 10_000


@dataclass(frozen=True, eq=False)
class KnownTexts:
    """Hashes of the training texts' `words`, and their `vectors`. A test whose array is empty is left out."""

    words: np.ndarray
    vectors: np.ndarray
    least_similarity: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str], embedder: Embedder | None) -> tuple["KnownTexts", np.ndarray]:
        """Also says of each text whether it is unlike the others."""
        distinct = list(dict.fromkeys(texts))
        hashed = list(map(_words, distinct))
        counts = Counter(word for words in hashed for word in words)
        is_novel = np.array([all(counts[word] == 1 for word in words) for words in hashed])
        # Where texts seldom share a word, as in a script without spaces, that says nothing.
        if is_novel.mean() > MOST_WITHOUT_KNOWN_WORD:
            counts, is_novel = Counter(), np.zeros(len(distinct), dtype=bool)
        vectors, least = np.empty((0, 0), dtype=np.float16), np.zeros(1)
        if embedder and len(distinct) > NEIGHBOURS:
            kept = np.unique(np.linspace(0, len(distinct) - 1, MOST_VECTORS).astype(int))
            vectors = embedder.encode([distinct[at] for at in kept]).astype(np.float16)
            similarities = vectors.astype(np.float32) @ vectors.T.astype(np.float32)
            np.fill_diagonal(similarities, -1)
            nearness = _nearness(similarities)
            least[0] = np.quantile(nearness, FALSE_ALARMS)
            is_novel[kept] |= nearness < least
        by_text = dict(zip(distinct, is_novel, strict=True))
        return cls(np.array(sorted(counts), dtype=np.int64), vectors, least), np.array(
            [by_text[text] for text in texts]
        )

    def are_novel(self, texts: Sequence[str], embedder: Embedder | None) -> np.ndarray:
        """A text is novel if it has no known word, or if even its nearest training texts are far from it."""
        known = set(self.words.tolist())
        is_novel = np.array([bool(known) and known.isdisjoint(_words(text)) for text in texts], dtype=bool)
        if embedder:
            is_novel |= _nearness(embedder.encode(texts) @ self.vectors.T.astype(np.float32)) < self.least_similarity
        return is_novel

    def save(self, folder: Path) -> None:
        save_file(vars(self), folder / KNOWN_TEXTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> "KnownTexts":
        return cls(**load_file(folder / KNOWN_TEXTS_FILE))


def _words(text: str) -> set[int]:
    return {zlib.crc32(word.encode()) for word in re.findall(r"\w+", text[:CHARACTERS_READ].casefold())}


def _nearness(similarities: np.ndarray) -> np.ndarray:
    return np.partition(similarities, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:].mean(axis=1)
