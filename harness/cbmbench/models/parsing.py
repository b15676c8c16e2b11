"""Read an LLM's final answer out of its reply, and say whether it can be used."""

import json
import re
from contextlib import suppress
from typing import Any

from cbmbench.api.llm import Request, portable_schema
from cbmbench.cache.answers import Status

_TAGS = "think|thinking|thought|reasoning"
_OPENING = re.compile(rf"\s*(<({_TAGS})>|\[THINK]|◁think▷)", re.IGNORECASE)
_CLOSING = re.compile(rf"</({_TAGS})>|\[/THINK]|◁/think▷", re.IGNORECASE)
OBJECTS_TRIED = 20


def final_text(reply: str) -> str:
    """Without the thinking before it. A chat template may have opened the block, and a cut may leave it open."""
    text = reply
    if not _OPENING.match(text) and not text.lstrip().startswith(("{", "```")) and (end := _CLOSING.search(text)):
        text = text[end.end() :].lstrip()
    while _OPENING.match(text):
        end = _CLOSING.search(text)
        text = text[end.end() :].lstrip() if end else ""
    return text


def parse(request: Request, reply: str) -> tuple[Status, str, Any]:
    """Of a reply that ended by itself: its status, its final text, and its JSON if the request has a schema."""
    text = final_text(reply)
    if not text.strip():
        return "empty", text, None
    if request.schema is None:
        return "ok", text, None
    from jsonschema import Draft202012Validator

    validator, end = Draft202012Validator(portable_schema(request.schema)), 0
    # Models wrap JSON in fences and prose, and the prose may hold braces of its own.
    for start in [brace.start() for brace in re.finditer("{", text)][:OBJECTS_TRIED]:
        with suppress(ValueError, RecursionError):
            if start >= end:
                data, end = json.JSONDecoder().raw_decode(text, start)
                if validator.is_valid(data):
                    return "ok", text, data
    return "invalid", text, None
