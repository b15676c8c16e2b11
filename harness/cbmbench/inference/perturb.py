"""Edit a text to probe a model: which words matter, and which similar text gets another label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.context import Context
from cbmbench.api.llm import Request
from cbmbench.api.method import ConceptMethod, decision, read_concepts
from cbmbench.errors import InputError
from cbmbench.files import read_text
from cbmbench.inference.explain import Explanation

# Each word costs one more text to score.
MOST_WORDS = 120

MOST_SWAPS = 8
PLACES_TRIED = 4
SUBSTITUTES_TRIED = 10
REWRITES = 6


def words_of(text: str) -> list[re.Match[str]]:
    return list(re.finditer(r"\w+(?:['’]\w+)?", text))[:MOST_WORDS]


def replaced(text: str, word: re.Match[str], new: str) -> str:
    return (text[: word.start()] + new + text[word.end() :]).strip() or "."


def word_attributions(method: ConceptMethod[Any], text: str, concept: int, context: Context) -> list[tuple[str, float]]:
    if (attributions := method.word_attributions(text, concept, context)) is not None:
        return attributions
    words = words_of(text)
    whole, *without = method.activations([text, *(replaced(text, word, "") for word in words)], context)[:, concept]
    return [(word[0], float(whole - left)) for word, left in zip(words, without, strict=True)]


@dataclass(frozen=True)
class Flipper:
    """Aims at the runner-up, and takes any other class."""

    method: ConceptMethod[Any]
    classes: Sequence[str]
    original: Explanation
    context: Context

    def by_swaps(self) -> str | None:
        """Swap the words that hold the label most, one at a time, for words from the concepts' own descriptions."""
        described = " ".join(f"{concept.name} {concept.description}" for concept in self.method.concepts).casefold()
        vocabulary = sorted({word for part in described.split() if (word := part.strip(".,;:()\"'")).isalpha()})
        if not vocabulary:
            return None
        substitutes = [vocabulary[at] for at in self._score(vocabulary)[1].argsort()[:SUBSTITUTES_TRIED]]
        text, margin = self.original.text, self.original.margin
        for _ in range(min(MOST_SWAPS, -(-len(words_of(text)) // 2))):
            words = words_of(text)
            places = self._score([replaced(text, word, "") for word in words])[1].argsort()[:PLACES_TRIED]
            tried = [replaced(text, words[place], new) for place in places for new in substitutes]
            flipped, margins = self._score(tried)
            best = np.lexsort((margins, ~flipped))[0]
            if flipped[best]:
                return tried[best]
            if margins[best] >= margin:
                break
            text, margin = tried[best], margins[best]
        return None

    def by_rewriting(self) -> str | None:
        """Of the LLM's rewrites that flip the label, the one nearest the text."""
        original, llm = self.original, self.context.llm
        prompt = read_text(Path(__file__).parent / "prompts" / "rewrite.txt").format(
            classes=", ".join(self.classes), label=original.label, target=original.runner_up, text=original.text
        )
        room = 32 + 2 * llm.count_tokens(original.text)
        requests = [Request(prompt.strip(), temperature=0.8, max_tokens=room, sample=n) for n in range(REWRITES)]
        if llm.room(requests[0]) < 0:
            raise InputError("The text and its rewrite do not fit the LLM's context. Use --flip-by swaps.")
        answers = llm.ask(requests, "rewrite")
        rewrites = [text for answer in answers if answer.usable and (text := answer.text.strip().strip('"'))]
        flipped = [rewrites[at] for at in np.flatnonzero(self._score(rewrites)[0])] if rewrites else []
        words = original.text.split()
        return max(flipped, key=lambda text: SequenceMatcher(None, words, text.split()).ratio(), default=None)

    def _score(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each text gets another label, and the old label's margin over its runner-up."""
        decided = decision(self.method, read_concepts(self.method, texts, self.context), self.classes)
        scores = np.asarray(decided.scores)
        label, rival = self.classes.index(self.original.label), self.classes.index(self.original.runner_up)
        return np.array(decided.labels) != self.original.label, scores[:, label] - scores[:, rival]
