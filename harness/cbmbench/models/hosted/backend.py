"""Buys answers from an API: concurrently, within the budget, and never twice."""

import random
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from cbmbench.accounting.ledger import LedgerEntry
from cbmbench.accounting.prices import Price
from cbmbench.api.llm import Completion, Provider, Request, TransportError
from cbmbench.cache.answers import Thinking
from cbmbench.errors import CbmbenchError, ModelGoneError, RunStoppedError, UnusableAnswersError
from cbmbench.models import tokens
from cbmbench.models.backend import THINKING_ROOMS, AnswerSink, KeyedRequest, Pair
from cbmbench.models.parsing import final_text

ATTEMPTS = 12
# A server that has never answered is more likely a wrong address than a passing fault.
ATTEMPTS_IF_NEVER_REACHED = 5
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0
# Until a model's replies are known, one request is in flight. Each whole reply admits more.
MORE_IN_FLIGHT = 3
CUT_OFFS_THAT_NEED_ROOM = 3
ROOM_FOR_PROSE = 256
_ABOUT_LENGTH = re.compile("token|context|too long", re.IGNORECASE)
UNFINISHED_IN_A_ROW, UNFINISHED_AT_THE_START = 8, 2


class ThinkingRoom:
    """Learns once, for all requests, how many tokens a model needs beyond its visible answer."""

    def __init__(self, known: Thinking) -> None:
        self.known = known
        self._room = known.room
        self._ceiling = THINKING_ROOMS[-1]
        self._lock = threading.Lock()
        self._finished = self._cut_off = self._unfinished_in_a_row = 0

    def widened(self, request: Request, context_window: int | None) -> Request:
        left = context_window - tokens.input_range(request)[1] - request.max_tokens if context_window else self._room
        return replace(request, max_tokens=request.max_tokens + max(min(self._room, left), 0))

    @property
    def room(self) -> int:
        return self._room

    def is_at_limit(self, room: int) -> bool:
        return room >= self._ceiling

    def halve(self, rejected: int) -> None:
        """The server takes no output limit with so much added to it."""
        with self._lock:
            self._ceiling = min(self._ceiling, rejected // 2)
            self._room = min(self._room, self._ceiling)
            self.known = self.known._replace(room=min(self.known.room, self._ceiling))

    def learn(self, request: Request, room: int, completion: Completion) -> None:
        """`room` is what held when `request` was sent."""
        with self._lock:
            excess = max(self.known.excess, completion.output_tokens - request.max_tokens)
            if completion.finish != "length":
                self._finished, self._unfinished_in_a_row = self._finished + (completion.finish == "stop"), 0
                # Only a room that has led to an answer is worth keeping for later runs.
                self.known = Thinking(max(self.known.room, room * (completion.finish == "stop")), excess)
                return
            self._cut_off += 1
            thinks = completion.reasoning_tokens or not final_text(completion.text).strip()
            if thinks or room or self._cut_off >= max(CUT_OFFS_THAT_NEED_ROOM, self._finished + 1):
                steps = THINKING_ROOMS if thinks else (ROOM_FOR_PROSE, *THINKING_ROOMS)
                self._room = min(max(self._room, next((more for more in steps if more > room), room)), self._ceiling)
            self._unfinished_in_a_row += self.is_at_limit(room)

    @property
    def never_finishes(self) -> bool:
        has_finished = self._finished or self.known.room
        return self._unfinished_in_a_row >= (UNFINISHED_IN_A_ROW if has_finished else UNFINISHED_AT_THE_START)


class HostedBackend:
    """One for each model of a run, since cells on workers buy at the same time."""

    def __init__(self, provider: Provider, price: Price | None, concurrency: int, thinking: Thinking) -> None:
        self._provider = provider
        self._price = price
        self._concurrency = concurrency
        self._thinking = ThinkingRoom(thinking)
        self._slot_freed = threading.Condition()
        self._slots, self._in_flight = 1, 0
        self._reached = False

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        waiting = deque(requests)
        stop = threading.Event()
        errors: list[Exception] = []

        def work() -> None:
            with suppress(IndexError):
                while keyed := waiting.popleft():
                    with self._slot():
                        try:
                            if not stop.is_set() and not sink.is_halted:
                                self._buy_one(keyed, sink, stop)
                        except Exception as error:
                            errors.append(error)
                            stop.set()

        # Daemons, so that Ctrl-C does not wait for a server that hangs.
        workers = [threading.Thread(target=work, daemon=True) for _ in requests[: self._concurrency]]
        try:
            for worker in workers:
                worker.start()
            while any(worker.is_alive() for worker in workers):
                next(filter(threading.Thread.is_alive, workers), workers[0]).join(1)
                sink.show_progress()
        except KeyboardInterrupt:
            stop.set()
            sink.store.budget.wait_for_calls_in_flight()  # not `join`: an interrupted one can mark its thread as ended
            raise
        if errors:
            raise next((error for error in errors if isinstance(error, RunStoppedError)), errors[0])

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        raise TypeError("a hosted model annotates through chat requests")

    @contextmanager
    def _slot(self) -> Iterator[None]:
        with self._slot_freed:
            self._slot_freed.wait_for(lambda: self._in_flight < min(self._slots, self._concurrency))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._slot_freed:
                self._in_flight -= 1
                self._slot_freed.notify(1 + MORE_IN_FLIGHT)

    def _buy_one(self, keyed: KeyedRequest, sink: AnswerSink, stop: threading.Event) -> None:
        answers = sink.store.answers
        with answers.lock(keyed.key):
            if answers.get_many([keyed.key]):
                return  # another process bought it meanwhile
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    self._attempt(keyed, sink, stop)
                    return
                except TransportError as error:
                    if stop.wait(self._pause_after(error, attempt, sink.identity.name)):
                        return

    def _attempt(self, keyed: KeyedRequest, sink: AnswerSink, stop: threading.Event) -> None:
        store, room = sink.store, self._thinking.room
        store.answers.check_can_buy()
        sent = self._thinking.widened(keyed.request, sink.identity.context_window)
        # Some servers bill more than max_tokens, by ignoring it or by leaving thinking out of it.
        most = tokens.input_ceiling(sent), max(sent.max_tokens, keyed.request.max_tokens + self._thinking.known.excess)
        reserved = self._price.at_most(*most) if self._price else None
        if not store.budget.reserve(reserved, stop):
            return
        entry = sink.ledger_entry(status="unconfirmed", input_tokens=most[0], output_tokens=most[1], usd=reserved)
        try:
            store.ledger.append(entry)  # first, so that a killed process leaves a trace of what it sent
            try:
                completion = self._provider.complete(sent, keyed.seed)
            except TransportError as error:
                if error.billed:
                    store.ledger.append(entry := self._confirmed(entry, error.billed))
                elif not error.maybe_billed:
                    store.ledger.append(
                        entry := replace(entry, status="refused", input_tokens=0, output_tokens=0, usd=0.0)
                    )
                added = sent.max_tokens - keyed.request.max_tokens
                if (
                    added > ROOM_FOR_PROSE // 2
                    and not (error.retry or error.stop_run)
                    and _ABOUT_LENGTH.search(str(error))
                ):
                    self._thinking.halve(added)
                    raise TransportError(str(error), maybe_billed=False, retry_after=0.0) from None
                raise
            self._reached = True
            sink.keep_answer(
                keyed, completion, at_limit=completion.finish == "length" and self._thinking.is_at_limit(room)
            )
            if completion.has_usage:
                store.ledger.append(entry := self._confirmed(entry, completion))
            elif completion.output_tokens > entry.output_tokens:
                longer = replace(completion, input_tokens=entry.input_tokens)
                store.ledger.append(entry := replace(self._confirmed(entry, longer), status="unconfirmed"))
            self._learn(keyed.request, room, completion, sink)
        finally:
            store.budget.settle(reserved, entry.usd)

    def _confirmed(self, entry: LedgerEntry, completion: Completion) -> LedgerEntry:
        return replace(
            entry,
            status="confirmed",
            input_tokens=completion.input_tokens,
            cached_input_tokens=completion.cached_input_tokens,
            output_tokens=completion.output_tokens,
            reasoning_tokens=completion.reasoning_tokens,
            usd=self._price.paid_for(completion) if self._price else None,
        )

    def _learn(self, request: Request, room: int, completion: Completion, sink: AnswerSink) -> None:
        name, before = sink.identity.name, self._thinking.known
        self._thinking.learn(request, room, completion)
        if self._thinking.known != before:
            sink.store.answers.note_thinking(sink.identity, self._thinking.known)
        if completion.finish == "stop":
            with self._slot_freed:
                self._slots += MORE_IN_FLIGHT
        if not completion.has_usage and completion.finish == "stop":
            sink.tracker.warn(
                f"{name} reports no token usage, so its tokens are estimates and its cost is unconfirmed."
            )
        if completion.finish == "length" and self._thinking.never_finishes:
            raise UnusableAnswersError(
                f"It did not finish even with {room:,} tokens for thinking. "
                "Give a lower --reasoning-effort, or choose another model."
            )

    def _pause_after(self, error: TransportError, attempt: int, name: str) -> float:
        if error.stop_run:
            raise (ModelGoneError if error.model_is_gone else RunStoppedError)(f"{name}: {error}") from None
        if not error.retry:
            raise CbmbenchError(f"{name}: {error}") from None
        self._reached |= error.maybe_billed or error.retry_after is not None
        if attempt >= (ATTEMPTS if self._reached else ATTEMPTS_IF_NEVER_REACHED):
            raise CbmbenchError(
                f"{name} failed {attempt} times in a row: {error} Check the server and the network, then run "
                "the same command again; everything bought is kept."
            ) from None
        backoff = min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1.25)
        return max(backoff, min(error.retry_after or 0.0, LONGEST_RETRY_AFTER_SECONDS))
