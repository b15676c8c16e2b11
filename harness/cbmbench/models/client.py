"""The LLM as methods see it: many requests in, as many answers out, each bought at most once."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cbmbench.accounting.usage import AnswerCount, CallUsage, ModelIdentity, Tracker
from cbmbench.api.context import LLM
from cbmbench.api.llm import Answer, Request, Work, full_text
from cbmbench.cache.answers import StoredAnswer
from cbmbench.cache.redaction import restore_quotes, without_quotes
from cbmbench.cache.store import Store
from cbmbench.errors import UnusableAnswersError
from cbmbench.files import digest
from cbmbench.models.backend import AnswerSink, Backend, KeyedRequest, ReplayBackend, expected_thinking
from cbmbench.models.parsing import parse
from cbmbench.models.schema_keys import schema_in_key
from cbmbench.models.tokens import input_range, most_tokens, shorten, unshared_tokens

HOSTED_ATTEMPTS = 8
LOCAL_ATTEMPTS = 2
CUT_OFF_GROWTH = 4
MAX_OUTPUT_TOKENS = 8192
DEFAULT_CONTEXT_WINDOW = 4096
# Unless a hosted model's answers are mostly usable, requests go out in growing batches, to stop it early.
FIRST_BATCH, LARGEST_BATCH = 16, 512

PROMPT_CUT = "prompt_cut"

Accept = Callable[[str], object]
# Gets the role, and the prompts or texts that were refused and those that were not.
OnRefusal = Callable[[str, Sequence[str], Sequence[str]], None]


@dataclass(frozen=True)
class CachedClient:
    """Looks keys up in the cache, has the backend supply what is missing, and counts all of them for the cell."""

    role: str
    identity: ModelIdentity
    backend: Backend
    store: Store
    tracker: Tracker
    on_refusal: OnRefusal

    def fetch(
        self,
        keys: Collection[str],
        step: str,
        buy: Callable[[list[str], AnswerSink], None] | None,
        calls: int,
        judgements: Mapping[str, int],
        own_steps: Mapping[str, str] | None = None,
    ) -> dict[str, StoredAnswer]:
        """Without `buy`, only what the cache holds. Keys of several steps are counted under their `own_steps`."""
        entries = self.store.answers.get_many(list(keys))
        self.store.used_keys.add(list(keys if buy else entries))
        missing = [key for key in keys if key not in entries] if buy else []
        sink = AnswerSink(self.identity, step, self.store, self.tracker, len(missing), own_steps or {})
        try:
            if buy and missing:
                self.store.answers.remember(self.identity)
                buy(missing, sink)
        finally:  # a stopped cell still shows what it needed so far
            entries |= self.store.answers.get_many(missing)
            name = self.identity.name
            self.tracker.add(
                {
                    key: CallUsage(
                        sink.step_of(key), name, calls, judgements.get(key, 0), used[0], used[1], key not in sink.bought
                    )
                    for key, entry in entries.items()
                    for used in [entry["tokens"]]
                }
            )
        return entries


@dataclass(eq=False)
class _Attempts:
    """One request's attempts. Each has a key of its own, so that a rerun finds the same series in the cache.

    A cell that fails over unusable answers reopens their requests, and the next run starts a new series for them.
    """

    request: Request
    first_key: str
    judgements: int
    next: KeyedRequest | None = None
    count: int = 0
    status: str = "missing"
    answer: Answer = field(default_factory=lambda: Answer("", usable=False))

    @property
    def next_series(self) -> str:
        return digest([self.first_key, "again"])


class ChatClient(LLM):
    def __init__(self, client: CachedClient, seed: int) -> None:
        self._client = client
        self._identity = client.identity
        self._seed = seed
        self.is_local = client.identity.is_local

    @property
    def precision(self) -> str | None:
        return self._identity.precision

    def ask(self, requests: Sequence[Request], step: str, accept: Accept | None = None) -> list[Answer]:
        return self.answer(requests, step, accept)

    def prepare(self, steps: Mapping[str, Sequence[Request]]) -> None:
        if not self._identity.is_local or isinstance(self._client.backend, ReplayBackend):
            return
        keyed = [(self._key(request), request, step) for step, listed in steps.items() for request in listed]
        requests, own_steps = {key: request for key, request, _ in keyed}, {key: step for key, _, step in keyed}

        def buy(keys: list[str], sink: AnswerSink) -> None:
            self._client.backend.buy([KeyedRequest(key, requests[key]) for key in keys], sink)

        self._client.fetch(requests, ", ".join(steps), buy, 1, {}, own_steps)

    def estimate(self, requests: Sequence[Request], step: str) -> Work:
        by_key = {self._key(request): request for request in requests}
        distinct = list(by_key.values())
        inputs = [input_range(request) for request in distinct]
        thinking = expected_thinking(self._identity, self._client.store.answers)
        return Work(
            step=step,
            model=self._identity.name,
            calls=(len(distinct), len(distinct)),
            judgements=(0, 0),
            input_tokens=(sum(least for least, _ in inputs), sum(most for _, most in inputs)),
            output_tokens=(len(distinct), sum(request.max_tokens + thinking for request in distinct)),
            unshared_tokens=unshared_tokens(distinct) if self._identity.is_local else 0,
            thinking_tokens=thinking * len(distinct),
            keys=tuple(by_key),
        )

    def room(self, request: Request) -> int:
        window = self._identity.context_window or DEFAULT_CONTEXT_WINDOW
        return window - input_range(request)[1] - request.max_tokens

    def count_tokens(self, text: str) -> int:
        return most_tokens(text)

    def shorten(self, text: str, tokens: int) -> str:
        return shorten(text, tokens)

    def answer(
        self,
        requests: Sequence[Request],
        step: str,
        accept: Accept | None = None,
        judgements: Sequence[int] | None = None,
        handles_refusals: bool = False,
    ) -> list[Answer]:
        """`ask`, for the harness itself. If the caller `handles_refusals`, they are neither counted nor reported."""
        keys = [self._key(request) for request in requests]
        counts = judgements or [0] * len(keys)
        by_key = {
            key: _Attempts(request, key, count) for key, request, count in zip(keys, requests, counts, strict=True)
        }
        everything = list(by_key.values())
        self._find_latest_series(everything)
        self._advance(everything, step, accept, buy=False)

        def review(settled: list[_Attempts]) -> None:
            counted = [attempts for attempts in settled if not (handles_refusals and attempts.answer.refused)]
            if refused := [full_text(attempts.request) for attempts in counted if attempts.answer.refused]:
                answered = [
                    full_text(other.request) for other in everything if other.count and not other.answer.refused
                ]
                self._client.on_refusal(self._client.role, refused, answered)
            self._count(counted, step)

        review([attempts for attempts in everything if attempts.next is None])
        waiting = [attempts for attempts in everything if attempts.next]
        for number, batch in enumerate(self._batches(waiting)):
            try:
                if number < 2 and not self.is_local:  # the first try can end on an unlucky first answer
                    self._stream(
                        [attempts for attempts in waiting if attempts.next and not attempts.count], step, accept
                    )
                self._advance(batch, step, accept, buy=True, gives_up=not any(a.answer.usable for a in everything))
            except UnusableAnswersError as error:
                self._advance(batch, step, accept, buy=False)
                review([attempts for attempts in batch if attempts.count])
                raise self._tally(step).error(str(error)) from None
            review(batch)
        unusable = [attempts.status for attempts in everything if attempts.status not in ("ok", "unparsed")]
        if causes := Counter(status for status in unusable if not (handles_refusals and status == "refused")):
            listed = ", ".join(f"{count} {cause.replace('_', ' ')}" for cause, count in causes.items())
            self._client.tracker.warn(f"{step}: of {len(everything)} answers, these stayed unusable: {listed}.")
        return [by_key[key].answer for key in keys]

    def count_refusal(self, step: str, request: Request, answer: Answer) -> None:
        """For a caller that `handles_refusals`, and could not get round this one."""
        attempts = _Attempts(request, self._key(request), 0, status="refused", answer=answer)
        self._find_latest_series([attempts])
        self._count([attempts], step)

    def _tally(self, step: str) -> AnswerCount:
        return self._client.tracker.answer_count(self._client.role, self._identity.name, step)

    def _count(self, settled: Sequence[_Attempts], step: str) -> None:
        tally = self._tally(step)
        for attempts in settled:
            if attempts.answer.usable:
                tally.usable += 1
            else:
                tally.to_reopen.append(attempts.next_series)
                # Results hold no text of a data set, and a reply may repeat one.
                shown = without_quotes(attempts.answer.text, full_text(attempts.request))
                tally.sample = tally.sample or f"({attempts.status.replace('_', ' ')}) {shown[:200]!r}"
        if cut := sum(attempts.status == PROMPT_CUT for attempts in settled):
            raise UnusableAnswersError(
                f"The server of {self._identity.name} counted fewer tokens than {cut:,} prompts have words, so it "
                "cut them. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or give the true one with "
                "--context-window. Running the command again asks for those answers anew."
            )
        if tally.is_hopeless and not self._identity.is_local:
            raise tally.error()

    def _stream(self, waiting: Sequence[_Attempts], step: str, accept: Accept | None) -> None:
        """Buy first attempts without a pause between batches, for as long as most of the answers are usable."""
        by_key = {attempts.first_key: attempts for attempts in sorted(waiting, key=lambda attempts: attempts.first_key)}
        usable, lock = Counter[bool](), threading.Lock()

        def watch(keyed: KeyedRequest, entry: StoredAnswer) -> bool:
            status = self._read(keyed.request, entry, accept)[0]
            with lock:
                usable[status == "ok"] += 1
                return usable[True] >= usable[False] and status != PROMPT_CUT

        def buy(keys: list[str], sink: AnswerSink) -> None:
            sink.watch = watch
            self._client.backend.buy([KeyedRequest(key, by_key[key].request) for key in keys], sink)

        if len(by_key) > FIRST_BATCH:
            self._client.fetch(by_key, step, buy, 1, {key: attempts.judgements for key, attempts in by_key.items()})

    def _batches(self, waiting: list[_Attempts]) -> Iterator[list[_Attempts]]:
        """In the order of their keys, each batch is a random sample, however the texts were sorted."""
        size = len(waiting) if self._identity.is_local else FIRST_BATCH
        waiting = waiting if self._identity.is_local else sorted(waiting, key=lambda attempts: attempts.first_key)
        while waiting:
            yield waiting[:size]
            waiting, size = waiting[size:], min(4 * size, LARGEST_BATCH)

    def _find_latest_series(self, waiting: list[_Attempts]) -> None:
        store = self._client.store
        while waiting:
            for attempts in waiting:
                attempts.next = KeyedRequest(attempts.first_key, attempts.request)
            keys = [attempts.next_series for attempts in waiting]
            can_buy = not isinstance(self._client.backend, ReplayBackend)
            later = {*store.answers.get_many(keys), *(store.answers.reopened(keys) if can_buy else ())}
            waiting = [attempts for attempts in waiting if attempts.next_series in later]
            store.used_keys.add([attempts.first_key for attempts in waiting])  # an export must lead to the next one
            for attempts in waiting:
                attempts.first_key = attempts.next_series

    def _advance(
        self, batch: Sequence[_Attempts], step: str, accept: Accept | None, buy: bool, gives_up: bool = False
    ) -> None:
        """Make attempts until each request is settled or, without `buy`, until the cache has no more."""
        while waiting := {attempts.next.key: (attempts.next, attempts) for attempts in batch if attempts.next}:

            def buy_missing(keys: list[str], sink: AnswerSink, waiting: Mapping = waiting) -> None:
                self._client.backend.buy([waiting[key][0] for key in keys], sink)

            counts = {key: attempts.judgements for key, (_, attempts) in waiting.items() if not attempts.count}
            entries = self._client.fetch(waiting, step, buy_missing if buy else None, 1, counts)
            for key, entry in entries.items():
                self._take(*waiting[key], entry, accept)
            batch = [waiting[key][1] for key in entries]
            if gives_up and len(batch) >= FIRST_BATCH and {a.status for a in batch} <= {"empty", "invalid"}:
                raise UnusableAnswersError("")
            gives_up = gives_up and not any(attempts.answer.usable for attempts in batch)

    def _read(self, request: Request, entry: StoredAnswer, accept: Accept | None) -> tuple[str, str, Any]:
        """An answer's status, its final text and its data."""
        status: str = entry["status"]
        text, data = restore_quotes(entry["text"], full_text(request)), None
        if status not in ("refused", "cut_off"):  # read anew, since an earlier version may have misread it
            status, text, data = parse(request, text)
        if not self._identity.is_local and 0 < entry["tokens"][0] < input_range(request)[0]:
            status = PROMPT_CUT
        return "unparsed" if status == "ok" and accept and not accept(text) else status, text, data

    def _take(self, sent: KeyedRequest, attempts: _Attempts, entry: StoredAnswer, accept: Accept | None) -> None:
        status, text, data = self._read(sent.request, entry, accept)
        is_final = status in ("ok", "unparsed") or entry.get("at_limit")
        attempts.count += 1
        if status == "ok" or not attempts.answer.usable:
            attempts.status, attempts.answer = status, Answer(text, data, status == "ok", status == "refused")

        attempts.next = None
        most = LOCAL_ATTEMPTS if self._identity.is_local else HOSTED_ATTEMPTS
        if (is_final and entry["status"] in ("ok", "cut_off")) or attempts.count >= most or status == PROMPT_CUT:
            return
        if retry := self._retry(sent.request, entry["status"]):
            key = digest([attempts.first_key, attempts.count, retry.max_tokens])
            # Where that version went on to another attempt, its later prompts were built on that one.
            if not (is_final or attempts.answer.usable) or self._client.store.answers.get_many([key]):
                attempts.next = KeyedRequest(key, retry)

    def _retry(self, request: Request, status: str) -> Request | None:
        if status == "cut_off":
            room = min(request.max_tokens * CUT_OFF_GROWTH, MAX_OUTPUT_TOKENS, request.max_tokens + self.room(request))
            if room > request.max_tokens:
                return replace(request, max_tokens=room)
        repeats_itself = self._identity.is_local and request.temperature == 0
        return None if status == "refused" or repeats_itself else request

    def _key(self, request: Request) -> str:
        return digest(
            [
                self._identity.key,
                "chat",
                request.system,
                request.examples,
                request.prompt,
                request.schema and schema_in_key(request.schema, self.is_local),
                request.choices,
                float(request.temperature),
                request.max_tokens,
                [self._seed, request.sample] if request.temperature else None,
            ]
        )
