"""JSON schemas for LLM answers. The patterns keep a small model to a short name and a single sentence."""

from typing import Any

Schema = dict[str, Any]

_WORD = r'[^\s"\\.{}<>*]{1,24}'
NAME: Schema = {"type": "string", "pattern": f"^({_WORD} ){{0,4}}{_WORD}$"}
SENTENCE: Schema = {"type": "string", "pattern": f"^({_WORD} ){{3,27}}{_WORD}\\.$"}
TOKENS_PER_SENTENCE = 64
TOKENS_PER_CONCEPT = 96
LONG_DESCRIPTION = "word " * TOKENS_PER_SENTENCE  # stands in for a description in estimates


def record(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array(item: Schema, count: int) -> Schema:
    return {"type": "array", "items": item, "minItems": count, "maxItems": count}


def concept_list(count: int) -> Schema:
    return record(concepts=array(record(name=NAME, description=SENTENCE), count))
