"""Read an LLM's final answer out of its reply, and say whether it can be used."""

import json
import re
from contextlib import suppress
from typing import Any

from cbmbench.api.llm import Request, portable_schema
from cbmbench.cache.answers import Status

_MARKS = {f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning")}
_MARKS |= {"[think]": "[/think]", "◁think▷": "◁/think▷"}
_ANY_MARK = re.compile("|".join(map(re.escape, [*_MARKS, *_MARKS.values()])), re.IGNORECASE)
OBJECTS_TRIED = 20


def final_text(reply: str) -> str:
    """Without its blocks of thinking. A chat template may have opened a block, and a cut may leave it open."""
    text, start = reply, 0
    while not text.lstrip().startswith(("{", "```")) and (mark := _ANY_MARK.search(text, start)):
        if (closing := _MARKS.get(mark[0].lower())) is None:
            text, start = text[mark.end() :].lstrip(), 0
        elif end := re.compile(re.escape(closing), re.IGNORECASE).search(text, mark.end()):
            text, start = (text[: mark.start()] + text[end.end() :]).strip(), 0
        elif text[: mark.start()].strip():
            start = mark.end()
        else:
            return ""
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
