"""How much of a text a tokenizer reads, and whether it knows its script."""

import re
from collections.abc import Sequence
from typing import Any

CHARACTERS_A_TOKEN = 8
TEXTS_EXAMINED = 500
CHARACTERS_EXAMINED = 500
# Below this share of the texts, the others still make the model worth fitting.
UNREADABLE_SHARE = 0.1

_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")


def text_start(text: str, tokenizer: Any, max_tokens: int) -> str:
    """A start of `text` with more than `max_tokens` tokens, or all of it.

    A tokenizer cuts only after it has split the whole text, which takes thirty times the text's memory.
    """
    size = CHARACTERS_A_TOKEN * max_tokens
    # With twice the tokens, the word that is cut in two lies well past those that are read.
    while size < len(text) and len(tokenizer(text[:size], verbose=False)["input_ids"]) <= 2 * max_tokens:
        size *= 2
    return text[:size]


def examined(texts: Sequence[str]) -> list[str]:
    """The starts of texts from all over the list."""
    return [text[:CHARACTERS_EXAMINED] for text in texts[:: -(-len(texts) // TEXTS_EXAMINED) or 1]]


def in_other_scripts(texts: Sequence[str]) -> list[str]:
    """Those with over a third of their letters outside the Latin alphabet."""
    return [text for text in texts if 3 * len(_NOT_LATIN.findall(text)) > len(_LETTER.findall(text))]


def count_unreadable(texts: Sequence[str], tokenizer: Any) -> int:
    """The texts of which over a third of the letters become the unknown token."""
    count = 0
    for text in texts:
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = zip(encoded["input_ids"], encoded.get("offset_mapping", ()), strict=False)
        unknown = "".join(text[start:end] for token, (start, end) in spans if token == tokenizer.unk_token_id)
        count += 3 * len(_LETTER.findall(unknown)) > len(_LETTER.findall(text))
    return count


def transformers_tokenizer(embedder: Any) -> Any:
    """A `SentenceTransformer`'s tokenizer, with transformers' interface, which a static embedder's lacks."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = embedder.tokenizer
    if callable(tokenizer):
        return tokenizer
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token=getattr(tokenizer.model, "unk_token", None))
