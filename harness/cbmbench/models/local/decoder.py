"""A chat model in this process: constrained, seeded generation, and yes-or-no scores."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from cbmbench.api.llm import Completion, Request
from cbmbench.cache.answers import StoredAnswer
from cbmbench.errors import CbmbenchError, InputError
from cbmbench.models.annotator import PAIR_PROMPT
from cbmbench.models.backend import KeyedRequest, Pair
from cbmbench.models.checkpoints import Checkpoint
from cbmbench.models.client import DEFAULT_CONTEXT_WINDOW
from cbmbench.models.local.engine import Job
from cbmbench.models.local.engines import choose_engine, is_tested
from cbmbench.models.local.loading import load_packed
from cbmbench.models.local.scorers import cut_to_fit, first_tokens, yes_margin

# Templates put today's date into the prompt, which would give other answers on other days under one cache key.
_DAY = datetime(2024, 7, 26)
_TEMPLATE_SETTINGS = {"enable_thinking": False, "date_string": _DAY.strftime("%d %b %Y")}
_JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


class _Writer:
    """One answer as it grows. Its noise depends on its seed alone, never on its batch."""

    def __init__(self, request: Request, seed: int, matcher: LLMatcher | None, stops: list[int]) -> None:
        self.tokens: list[int] = []
        self.complete = False
        self._request = request
        self._random = np.random.default_rng(seed)
        self._matcher = matcher
        self._stops = stops

    def forced(self) -> list[int]:
        """Take the tokens that the grammar leaves no choice about; they are read in one step."""
        if self._matcher is None:
            return []
        tokens = self._matcher.compute_ff_tokens()[: self._request.max_tokens - len(self.tokens)]
        self._matcher.consume_tokens(tokens)
        self.tokens += tokens
        self.complete = self._matcher.is_stopped() and not self._matcher.is_error()
        return tokens

    def advance(self, logits: torch.Tensor) -> list[int]:
        if self.complete or len(self.tokens) >= self._request.max_tokens:
            return []
        scores = logits.numpy()
        if self._request.temperature:
            scores = scores / self._request.temperature + self._random.gumbel(size=len(scores))
        if self._matcher:
            allowed = np.frombuffer(self._matcher.compute_logit_bias(), dtype=np.uint8)[: len(scores)]
            scores = np.where(allowed, scores, -np.inf)
        token = int(scores.argmax())
        if token in self._stops:
            self.complete = True
            return []
        self.tokens.append(token)
        if self._matcher:
            self._matcher.consume_token(token)
        new = [token, *self.forced()]
        return [] if self.complete or len(self.tokens) >= self._request.max_tokens else new


class Decoder:
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        self._name = checkpoint.name
        self.tokenizer = checkpoint.load(AutoTokenizer)
        if not self.tokenizer.chat_template:
            raise InputError(f"{self._name} has no chat template. Choose an instruction-tuned model.")
        self._template = _TODAY.sub(lambda call: repr(_DAY.strftime(call[2])), self.tokenizer.get_chat_template())
        model = load_packed(checkpoint, AutoModelForCausalLM, precision, device, is_tested, attn_implementation="eager")
        self._config = model.config.get_text_config()
        self._window = getattr(self._config, "max_position_embeddings", None) or DEFAULT_CONTEXT_WINDOW
        listed = model.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed]), self._end_of_turn()]
        self._stops = [token for token in dict.fromkeys(ends) if token is not None]
        self.engine = choose_engine(model, precision, self._name)

    def generate(
        self, requests: Sequence[KeyedRequest], on_step: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[KeyedRequest, Completion]]:
        started = {}
        for keyed in requests:
            prompt = self.encode(keyed.request)
            if len(prompt) + keyed.request.max_tokens > self._window:
                raise CbmbenchError(
                    f"A prompt of {len(prompt)} tokens and its answer overflow the {self._window} that "
                    f"{self._name} reads. Give a smaller --context-window, or fewer --shots."
                )
            writer = _Writer(keyed.request, keyed.seed, self._matcher(keyed.request), self._stops)
            job = Job(prompt + writer.forced(), keyed.request.max_tokens, writer.advance)
            started[job] = keyed, writer, len(prompt)
        for job in self.engine.run(list(started), on_step):
            keyed, writer, input_tokens = started[job]
            yield (
                keyed,
                Completion(
                    text=self.tokenizer.decode(writer.tokens, skip_special_tokens=True),
                    input_tokens=input_tokens,
                    output_tokens=len(writer.tokens),
                    finish="stop" if writer.complete else "length",
                ),
            )

    def score(self, pairs: Sequence[Pair]) -> Iterator[dict[str, StoredAnswer]]:
        yes, no = first_tokens(self.tokenizer, "yes"), first_tokens(self.tokenizer, "no")
        entries: dict[str, StoredAnswer] = {}

        def job_for(pair: Pair) -> Job:
            prompt, shortened = cut_to_fit(
                pair.text,
                lambda text: self.encode(Request(PAIR_PROMPT.format(text=text, concept=pair.concept))),
                self._window,
            )

            def read(logits: torch.Tensor) -> list[int]:
                entries[pair.key] = {"score": [yes_margin(logits, yes, no)], "tokens": [len(prompt), 1]}
                if shortened:
                    entries[pair.key]["shortened"] = True
                return []

            return Job(prompt, 0, read)

        for _ in self.engine.run([job_for(pair) for pair in pairs]):
            if len(entries) >= 32:
                yield dict(entries)
                entries.clear()
        yield entries

    def encode(self, request: Request) -> list[int]:
        text = self._rendered(request.messages(self._takes_system), add_generation_prompt=True)
        if text.rstrip().endswith("<think>"):  # a template without the switch
            text += "\n</think>\n\n"
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _rendered(self, messages: list[dict[str, str]], **options: Any) -> str:
        return self.tokenizer.apply_chat_template(
            messages, chat_template=self._template, tokenize=False, **_TEMPLATE_SETTINGS, **options
        )

    def _end_of_turn(self) -> int | None:
        """The special token that the template puts after an answer. For Gemma it is not the tokenizer's own end."""
        after = self._rendered(Request("a", examples=[("b", "ANSWER")]).messages()[:2]).rpartition("ANSWER")[2]
        first = self.tokenizer.encode(after.lstrip(), add_special_tokens=False)[:1]
        return first[0] if first and first[0] in self.tokenizer.added_tokens_decoder else None

    @cached_property
    def _takes_system(self) -> bool:
        """Gemma's template refuses a system message."""
        try:
            self._rendered(Request("a", system="b").messages())
        except TemplateError:
            return False
        return True

    @cached_property
    def _vocabulary(self) -> Any:
        return from_tokenizer(self.tokenizer, self._config.vocab_size, self._stops)

    def _matcher(self, request: Request) -> LLMatcher | None:
        if request.schema:
            grammar = LLMatcher.grammar_from_json_schema(request.schema, defaults=_JSON_LAYOUT)
        elif request.choices:
            grammar = "start: " + " | ".join(json.dumps(choice, ensure_ascii=False) for choice in request.choices)
        else:
            return None
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise CbmbenchError(f"The local LLM cannot follow this schema: {matcher.get_error()[:200]}")
        return matcher
