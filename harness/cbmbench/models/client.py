"""The LLM as methods see it: many requests in, as many answers out, each bought at most once."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from cbmbench.accounting.usage import CallUsage, ModelIdentity, Tracker
from cbmbench.api.context import LLM
from cbmbench.api.llm import Answer, Request, Work, first_json_object, full_text
from cbmbench.cache.answers import Entry
from cbmbench.cache.redaction import restore_quotes
from cbmbench.cache.store import Store
from cbmbench.files import digest
from cbmbench.models import tokens
from cbmbench.models.backend import AnswerSink, Backend, KeyedRequest

HOSTED_ATTEMPTS = 8
LOCAL_ATTEMPTS = 2
# Reasoning counts as output, so a hosted model may need far more room than its visible answer.
CUT_OFF_GROWTH = 4
MAX_OUTPUT_TOKENS = 8192
DEFAULT_CONTEXT_WINDOW = 4096


class CachedClient:
    """Looks keys up in the cache, buys what is missing, and items the cell for all of them."""

    def __init__(self, identity: ModelIdentity, backend: Backend, store: Store, tracker: Tracker) -> None:
        self.identity = identity
        self.backend = backend
        self.tracker = tracker
        self._store = store

    def fetch(
        self,
        keys: Collection[str],
        step: str,
        buy: Callable[[list[str], AnswerSink], None],
        calls: int,
        judgements: Mapping[str, int],
    ) -> dict[str, Entry]:
        self._store.used_keys.add(list(keys))
        entries = self._store.answers.get_many(list(keys))
        missing = [key for key in keys if key not in entries]
        sink = AnswerSink(self.identity, step, self._store, self.tracker, len(missing))
        try:
            if missing:
                self._store.answers.remember(self.identity)
                buy(missing, sink)
        finally:  # a stopped cell still shows what it needed so far
            entries |= self._store.answers.get_many(missing)
            name = self.identity.name
            self.tracker.add(
                {
                    key: CallUsage(step, name, calls, judgements.get(key, 0), used[0], used[1], key not in sink.bought)
                    for key, entry in entries.items()
                    for used in [entry["tokens"]]
                }
            )
        return entries


class ChatClient(LLM):
    def __init__(self, client: CachedClient, seed: int) -> None:
        self._client = client
        self._identity = client.identity
        self._seed = seed

    def ask(self, requests: Sequence[Request], step: str) -> list[Answer]:
        """Answer all requests, batched or concurrently. `step` names them in cost reports."""
        return self._ask(requests, step, [0] * len(requests))

    def estimate(self, requests: Sequence[Request], step: str) -> Work:
        """The work of `ask`, without retries of unusable answers."""
        distinct = list({self._key(request): request for request in requests}.values())
        inputs = [tokens.input_range(request) for request in distinct]
        return Work(
            step=step,
            model=self._identity.name,
            calls=(len(distinct), len(distinct)),
            judgements=(0, 0),
            input_tokens=(sum(least for least, _ in inputs), sum(most for _, most in inputs)),
            output_tokens=(len(distinct), sum(request.max_tokens for request in distinct)),
        )

    def room(self, request: Request) -> int:
        """Tokens of context left beside the request and its answer; negative if it would overflow."""
        window = self._identity.context_window or DEFAULT_CONTEXT_WINDOW
        return window - tokens.input_range(request)[1] - request.max_tokens

    count_tokens = staticmethod(tokens.most_tokens)
    shorten = staticmethod(tokens.shorten)

    def _ask(self, requests: Sequence[Request], step: str, judgements: Sequence[int]) -> list[Answer]:
        first_keys = [self._key(request) for request in requests]
        waiting = {key: KeyedRequest(key, request) for key, request in zip(first_keys, requests, strict=True)}
        counts = dict(zip(first_keys, judgements, strict=True))
        answers: dict[str, Answer] = {}
        failures: dict[str, str] = {}
        for attempt in range(1, 1 + (LOCAL_ATTEMPTS if self._identity.is_local else HOSTED_ATTEMPTS)):
            entries = self._fetch({order.key: order for order in waiting.values()}, step, counts)
            again = {}
            for first_key, order in waiting.items():
                entry = entries[order.key]
                answers[first_key] = _answer(order.request, entry)
                failures[first_key] = entry["status"]
                if entry["status"] != "ok" and (retry := self._retry(order.request, entry["status"])):
                    again[first_key] = KeyedRequest(digest([first_key, attempt, retry.max_tokens]), retry)
            if not (waiting := again):
                break
        if causes := Counter(status.replace("_", " ") for status in failures.values() if status != "ok"):
            listed = ", ".join(f"{count} {cause}" for cause, count in causes.items())
            self._client.tracker.warn(f"{step}: of {len(answers)} answers, these stayed unusable: {listed}.")
        return [answers[key] for key in first_keys]

    def _fetch(self, orders: dict[str, KeyedRequest], step: str, judgements: Mapping[str, int]) -> dict[str, Entry]:
        def buy(keys: list[str], sink: AnswerSink) -> None:
            self._client.backend.buy([orders[key] for key in keys], sink)

        return self._client.fetch(orders, step, buy, 1, judgements)

    def _retry(self, request: Request, status: str) -> Request | None:
        if status == "cut_off":
            room = min(
                request.max_tokens * CUT_OFF_GROWTH,
                MAX_OUTPUT_TOKENS,
                request.max_tokens + self.room(request),
            )
            if room > request.max_tokens:
                return replace(request, max_tokens=room)
        repeats_itself = self._identity.is_local and request.temperature == 0
        return None if status == "refused" or repeats_itself else request

    def _key(self, request: Request) -> str:
        # The schema goes in as text: the order of its properties is the order of the answer.
        return digest(
            [
                self._identity.key,
                "chat",
                request.system,
                request.examples,
                request.prompt,
                request.schema and repr(request.schema),
                request.choices,
                float(request.temperature),
                request.max_tokens,
                [self._seed, request.sample] if request.temperature else None,
            ]
        )


def _answer(request: Request, entry: Entry) -> Answer:
    stored = entry["text"]
    text = stored if isinstance(stored, str) else restore_quotes(stored, full_text(request))
    if entry["status"] != "ok":
        return Answer(text, usable=False)
    return Answer(text, first_json_object(text) if request.schema else None)
