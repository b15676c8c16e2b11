"""Find the texts that are forwarded, quoted or signed copies of one another."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

PHRASE_WORDS = 3
CHARACTERS_READ = 4000
TEXTS_AT_ONCE = 4096
# A phrase or a line of more texts than this is a signature, a template or an idiom, and says nothing about copying.
MOST_TEXTS_A_PHRASE, MOST_IN_A_SMALL_FILE = 20, 6
LEAST_SHARE, LEAST_PHRASES = 0.7, 6
# So many phrases span the joints between a text and what was put before and after it.
JOINT_PHRASES = 2 * (PHRASE_WORDS - 1)

_NO_WORD = r"^[^\pL\pN]*((re|fwd?|aw|wg|tr|sv|rv)\s*:\s*)+|[\pP>|]+"
_WORD_BY_ITSELF = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _Hashes(NamedTuple):
    """Of some texts: one hash of all words for each text, and one for each distinct phrase with its text's position."""

    wordings: list[int]
    phrases: np.ndarray
    owners: np.ndarray


def copy_groups(texts: Sequence[str]) -> np.ndarray:
    """For each text, the position of the first text among its near copies.

    Two texts are near copies if most of one's rare phrases are in the other. A text with few of those must be in the
    other whole: as a line of its own, or beside nothing but common phrases. Case, punctuation and "RE:" do not count.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not texts:
        return np.empty(0, dtype=int)
    by_wording: dict[int, int] = {}
    alike, chunks = list[int](), list[_Hashes]()
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        wordings, phrases, owners = _hashed(texts[start : start + TEXTS_AT_ONCE])
        alike += [by_wording.setdefault(wording, at) for at, wording in enumerate(wordings, start)]
        is_first = np.array(alike[start:])[owners] == owners + start
        chunks.append(_Hashes([], phrases[is_first], owners[is_first] + start))
    most = int(np.clip(len(by_wording) // 10, MOST_IN_A_SMALL_FILE, MOST_TEXTS_A_PHRASE))
    edges = [*enumerate(alike), *_quoted_lines(texts, by_wording, most), *_sharing_phrases(texts, chunks, most)]
    graph = coo_array((np.ones(len(edges), dtype=bool), np.array(edges).T), shape=(len(texts), len(texts)))
    groups = connected_components(graph, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def _hashed(texts: Sequence[str]) -> _Hashes:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    plain = pc.replace_substring_regex(pc.utf8_lower([text[:CHARACTERS_READ] for text in texts]), _NO_WORD, " ")
    plain = pc.utf8_trim_whitespace(pc.replace_substring_regex(plain, _WORD_BY_ITSELF, r" \1 "))
    words: pa.ListArray = pc.utf8_split_whitespace(plain)
    vocabulary, ends = words.values.dictionary_encode(), words.offsets.to_numpy()
    hashes = pd.util.hash_array(vocabulary.dictionary.to_numpy(False), categorize=False)[vocabulary.indices]
    phrases, owners = hashes.copy(), np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(ends))
    for offset in range(1, PHRASE_WORDS):
        phrases[:-offset] = phrases[:-offset] * _MULTIPLIER + hashes[offset:]
    is_whole = np.arange(len(owners)) + PHRASE_WORDS <= ends[owners + 1]
    kept = is_whole & ~pd.Index(phrases + owners.astype(np.uint64) * _MULTIPLIER).duplicated()
    return _Hashes([hash(hashes[start:end].tobytes()) for start, end in pairwise(ends)], phrases[kept], owners[kept])


def _quoted_lines(texts: Sequence[str], by_wording: dict[int, int], most: int) -> Iterator[tuple[int, int]]:
    """Pairs of a text and another that has it as one of its lines."""
    quoting: dict[int, set[int]] = {}
    several = [at for at, text in enumerate(texts) if "\n" in text]
    for start in range(0, len(several), TEXTS_AT_ONCE):
        places = several[start : start + TEXTS_AT_ONCE]
        lines = [(at, line) for at in places for line in texts[at][:CHARACTERS_READ].splitlines() if line.strip()]
        for (at, _), wording in zip(lines, _hashed([line for _, line in lines]).wordings, strict=True):
            if wording in by_wording:
                quoting.setdefault(by_wording[wording], set()).add(at)
    return ((quoted, at) for quoted, others in quoting.items() if len(others) <= most for at in others)


def _sharing_phrases(texts: Sequence[str], chunks: Sequence[_Hashes], most: int) -> Iterator[tuple[int, int]]:
    import pandas as pd
    from scipy.sparse import csr_array, vstack

    ordered = np.concatenate([chunk.phrases for chunk in chunks])
    ordered.sort()
    repeated, repeats = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    del ordered
    index, is_common = pd.Index(repeated), np.append(repeats >= most, False)
    rare_counts, parts = np.zeros(len(texts), dtype=int), []
    for start, (_, phrases, owners) in zip(range(0, len(texts), TEXTS_AT_ONCE), chunks, strict=True):
        columns = index.get_indexer(phrases).astype(np.int32)  # -1 for a phrase of one text
        rare_counts += np.bincount(owners[~is_common[columns]], minlength=len(texts))
        shared = (columns >= 0) & ~is_common[columns]
        entries = np.ones(shared.sum(), dtype=np.int16), (owners[shared] - start, columns[shared])
        parts.append(csr_array(entries, shape=(TEXTS_AT_ONCE, len(is_common))))
    by_phrase, short = vstack(parts).T.tocsr(), []
    for start, part in zip(range(0, len(texts), TEXTS_AT_ONCE), parts, strict=True):
        pairs = (part @ by_phrase).tocoo()
        rows, others, counts = pairs.row + start, pairs.col, pairs.data
        is_near = (rows != others) & (counts >= LEAST_SHARE * rare_counts[rows])
        is_sure, adds_little = counts >= LEAST_PHRASES, rare_counts[others] - counts <= JOINT_PHRASES
        yield from zip(rows[is_near & is_sure], others[is_near & is_sure], strict=True)
        short += list(zip(*(side[is_near & ~is_sure & adds_little] for side in (rows, others)), strict=True))

    def phrases_of(text: int) -> set[int]:
        _, phrases, owners = chunks[text // TEXTS_AT_ONCE]
        return set(phrases[slice(*np.searchsorted(owners, np.array([text, text + 1], dtype=np.int32)))].tolist())

    yield from ((row, other) for row, other in short if phrases_of(row) <= phrases_of(other))
