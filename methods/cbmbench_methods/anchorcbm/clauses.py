"""Split a text into the clauses that concepts are found in. Each is a verbatim part of the text."""

import re

SHORT_TEXT_WORDS = 14
FEWEST_WORDS, MOST_WORDS = 3, 48
_BORDER = re.compile(
    r"(?<![A-Z]\.)(?<=[.!?;])\s+|(?<=[a-z]{2}[.!?])(?=[A-Z][a-z ])|(?<=[\u3002\uff01\uff1f])|\n+|\s+(?=but\s)"
)
# A script without spaces has a word in every few characters.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]{1,24}")


def clauses_of(text: str) -> list[str]:
    """Sentences, split again at "but". A fragment joins its neighbour, and a very long one is cut into equal parts."""
    if len(_WORD.findall(text)) <= SHORT_TEXT_WORDS:
        return [text]
    clauses: list[list[re.Match[str]]] = []
    start = 0
    for end in [*(border.start() for border in _BORDER.finditer(text)), len(text)]:
        words = list(_WORD.finditer(text, start, end))
        if clauses and min(len(words), len(clauses[-1])) < FEWEST_WORDS:
            clauses[-1] += words
        else:
            clauses.append(words)
        start = end
    return [
        text[words[at * len(words) // parts].start() : words[(at + 1) * len(words) // parts - 1].end()]
        for words in clauses
        for parts in [-(-len(words) // MOST_WORDS)]
        for at in range(parts)
    ]
