"""What a method asks of an LLM, and what it gets back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Request:
    """One chat request.

    `examples` are earlier (user, assistant) turns. With a JSON `schema`, the answer comes back parsed.
    `choices` are the only answers that the embedded LLM can give; a hosted one must be told in the prompt.
    Above temperature 0, requests that differ in `sample` or in the cell's seed get independent answers.
    """

    prompt: str
    system: str = ""
    examples: Sequence[tuple[str, str]] = ()
    schema: dict[str, Any] | None = None
    choices: Sequence[str] = ()
    temperature: float = 0.0
    max_tokens: int = 256
    sample: int = 0

    def messages(self) -> list[dict[str, str]]:
        turns = [("system", self.system)] if self.system else []
        for question, answer in self.examples:
            turns += [("user", question), ("assistant", answer)]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", self.prompt)]]


@dataclass(frozen=True)
class Answer:
    """`usable` is false if every attempt was refused, empty, cut off or outside the schema."""

    text: str
    data: Any = None
    usable: bool = True


def full_text(request: Request) -> str:
    return "\n".join(message["content"] for message in request.messages())


def portable_schema(schema: Any) -> Any:
    """Drop the string limits that steer the embedded LLM: hosted APIs reject them, and they are no error."""
    if isinstance(schema, list):
        return [portable_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = ("minLength", "maxLength", "pattern") if schema.get("type") == "string" else ()
    return {key: portable_schema(value) for key, value in schema.items() if key not in dropped}


def schema_instruction(request: Request) -> str:
    """For servers that enforce no schema."""
    if request.schema is None:
        return ""
    return f"\n\nReply with JSON alone, valid under this schema: {json.dumps(portable_schema(request.schema))}"


def first_json_object(text: str) -> Any:
    """Models wrap JSON in fences and prose. Raises ValueError if there is none."""
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
