"""Count and cut tokens: bounds that need no tokenizer, and how much of a text a tokenizer reads."""

import re
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import Any

from cbmbench.api.llm import Request, full_text, schema_instruction

TOKENS_PER_MESSAGE = 8
TEMPLATE_TOKENS = 48  # chat templates add a system message of their own

_PIECE = re.compile(rb"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[^ ]| (?=[ 0-9])")

CHARACTERS_A_TOKEN = 8
TEXTS_EXAMINED = 500
CHARACTERS_EXAMINED = 500
# Below this share of the texts, the others still make the model worth fitting.
UNREADABLE_SHARE = 0.1

_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")


def most_tokens(text: str) -> int:
    """About a third above common tokenizers on English prose; one token a byte outside ASCII."""
    return len(_PIECE.findall(text.encode(errors="replace")))


def shorten(text: str, tokens: int) -> str:
    """The longest start of `text` whose `most_tokens` is within `tokens`."""
    encoded = text.encode(errors="replace")
    for count, piece in enumerate(_PIECE.finditer(encoded)):
        if count >= tokens:
            return encoded[: piece.start()].decode(errors="ignore").rstrip()
    return text


def input_range(request: Request) -> tuple[int, int]:
    text = full_text(request)
    return len(text.split()), most_tokens(text + schema_instruction(request)) + _framing(request)


def unshared_tokens(requests: Sequence[Request]) -> int:
    texts = sorted(map(full_text, requests))
    shared = (len(commonprefix(pair)) for pair in pairwise(["", *texts]))  # noqa: RUF071
    return sum(most_tokens(text[start:]) for text, start in zip(texts, shared, strict=True))


def input_ceiling(request: Request) -> int:
    """No tokenizer makes more than a token a byte. A server may bill the schema twice: as text and as format."""
    return len((full_text(request) + 2 * schema_instruction(request)).encode(errors="replace")) + _framing(request)


def _framing(request: Request) -> int:
    return TEMPLATE_TOKENS + TOKENS_PER_MESSAGE * (2 * len(request.examples) + 2)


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
    return [
        text for text in texts if not text.isascii() and 3 * len(_NOT_LATIN.findall(text)) > len(_LETTER.findall(text))
    ]


def unreadable(texts: Sequence[str], tokenizer: Any) -> list[str]:
    """The texts of which over a third of the letters become the unknown token."""
    found = []
    for text in texts:
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = zip(encoded["input_ids"], encoded.get("offset_mapping", ()), strict=False)
        unknown = "".join(text[start:end] for token, (start, end) in spans if token == tokenizer.unk_token_id)
        if 3 * len(_LETTER.findall(unknown)) > len(_LETTER.findall(text)):
            found.append(text)
    return found


def transformers_tokenizer(embedder: Any) -> Any:
    """A `SentenceTransformer`'s tokenizer, with transformers' interface, which a static embedder's lacks."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = embedder.tokenizer
    if callable(tokenizer):
        return tokenizer
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token=getattr(tokenizer.model, "unk_token", None))
