"""Bounds on token counts that need no tokenizer, so that they hold for hosted models and in a replay."""

import re

from cbmbench.llm.request import Request, full_text, schema_instruction

TOKENS_PER_MESSAGE = 8
TEMPLATE_TOKENS = 48  # chat templates add a system message of their own

_PIECE = re.compile(rb"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[^ ]| (?=[ 0-9])")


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


def input_ceiling(request: Request) -> int:
    """No tokenizer makes more than a token a byte. A server may bill the schema twice: as text and as format."""
    return len((full_text(request) + 2 * schema_instruction(request)).encode(errors="replace")) + _framing(request)


def _framing(request: Request) -> int:
    return TEMPLATE_TOKENS + TOKENS_PER_MESSAGE * (2 * len(request.examples) + 2)
