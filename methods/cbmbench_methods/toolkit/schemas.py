"""JSON schemas for LLM answers. The patterns keep a small model to a short name and a single sentence."""

from typing import Any

from cbmbench import NAME_PATTERN, SENTENCE_PATTERN

Schema = dict[str, Any]

NAME: Schema = {"type": "string", "pattern": NAME_PATTERN}
SENTENCE: Schema = {"type": "string", "pattern": SENTENCE_PATTERN}
SUBJECT = "The text "
STATEMENT: Schema = {"type": "string", "pattern": rf'^{SUBJECT}[^"\\.\n]{{3,120}}\.$'}
TOKENS_PER_STATEMENT = 32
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
