"""Find the words of a text that matter, by leaving each out."""

import re
from typing import Any

from cbmbench.contract.context import Context
from cbmbench.contract.method import ConceptMethod

# Each word costs one more text to score.
MOST_WORDS = 120


def words_of(text: str) -> list[re.Match[str]]:
    return list(re.finditer(r"\w+(?:['’]\w+)?", text))[:MOST_WORDS]


def replaced(text: str, word: re.Match[str], new: str) -> str:
    return (text[: word.start()] + new + text[word.end() :]).strip() or "."


def word_attributions(method: ConceptMethod[Any], text: str, concept: int, context: Context) -> list[tuple[str, float]]:
    if (own := method.word_attributions(text, concept, context)) is not None:
        return own
    words = words_of(text)
    whole, *without = method.activations([text, *(replaced(text, word, "") for word in words)], context)[:, concept]
    return [(word[0], float(whole - left)) for word, left in zip(words, without, strict=True)]
