"""The LLM requests that list a text's topics and name a cluster of them."""

import json
from collections.abc import Sequence

from cbmbench import Context, Request
from cbmbench_methods.toolkit import schemas
from cbmbench_methods.toolkit.prompting import fit_texts, prompt_file

TOPICS_A_TEXT = 4


def topic_requests(texts: Sequence[str], context: Context) -> list[Request]:
    prompt, example = prompt_file(__file__, "topics"), json.loads(prompt_file(__file__, "topic_examples", "json"))

    def request(text: str) -> Request:
        return Request(
            prompt.format(text=text),
            examples=[(prompt.format(text=example["text"]), json.dumps({"topics": example["topics"]}))],
            schema=schemas.record(topics=schemas.array(schemas.NAME, TOPICS_A_TEXT) | {"minItems": 1}),
            max_tokens=schemas.TOKENS_PER_SENTENCE,
        )

    return [request(text) for text in fit_texts(texts, request(""), context)]


def naming_request(topics: Sequence[str]) -> Request:
    prompt, example = prompt_file(__file__, "topic_name"), json.loads(prompt_file(__file__, "topic_examples", "json"))
    return Request(
        prompt.format(topics=", ".join(topics)),
        examples=[
            (prompt.format(topics=", ".join(example["cluster"])), json.dumps({"concepts": [example["concept"]]}))
        ],
        schema=schemas.concept_list(1),
        max_tokens=schemas.TOKENS_PER_CONCEPT,
    )
