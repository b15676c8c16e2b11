"""Buys answers from an API: concurrently, within the budget, and never twice."""

import random
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from cbmbench.accounting.prices import Price
from cbmbench.api.llm import Completion, Provider, TransportError
from cbmbench.errors import CbmbenchError, RunStoppedError
from cbmbench.models import tokens
from cbmbench.models.backend import AnswerSink, KeyedRequest, Pair

ATTEMPTS = 12
# A server that has never answered is more likely a wrong address than a passing fault.
ATTEMPTS_IF_NEVER_REACHED = 5
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 600.0
UNUSABLE_BEFORE_GIVING_UP = 48


class HostedBackend:
    def __init__(self, provider: Provider, price: Price | None, concurrency: int) -> None:
        self._provider = provider
        self._price = price
        self._concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)  # cells on workers buy at the same time
        self._reached = False
        self._unusable_in_a_row = 0

    def buy(self, orders: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        waiting = deque(orders)
        stop = threading.Event()
        errors: list[Exception] = []
        self._unusable_in_a_row = 0

        def work() -> None:
            try:
                while not stop.is_set() and (order := _next(waiting)):
                    with self._slots:
                        self._buy_one(order, sink, stop)
            except Exception as error:
                errors.append(error)
                stop.set()

        # Daemons, so that Ctrl-C does not wait for a server that hangs.
        workers = [threading.Thread(target=work, daemon=True) for _ in orders[: self._concurrency]]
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

    def _buy_one(self, order: KeyedRequest, sink: AnswerSink, stop: threading.Event) -> None:
        answers = sink.store.answers
        with answers.lock(order.key):
            if answers.get_many([order.key]):
                return  # another process bought it meanwhile
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    self._attempt(order, sink, stop)
                    return
                except TransportError as error:
                    if stop.wait(self._pause_after(error, attempt, sink.identity.name)):
                        return

    def _attempt(self, order: KeyedRequest, sink: AnswerSink, stop: threading.Event) -> None:
        store = sink.store
        store.answers.check_can_buy()
        most = tokens.input_ceiling(order.request), order.request.max_tokens
        reserved = self._price.at_most(*most) if self._price else None
        if not store.budget.reserve(reserved, stop):
            return
        entry = sink.entry(status="unconfirmed", input_tokens=most[0], output_tokens=most[1], usd=reserved)
        try:
            store.ledger.append(entry)  # first, so that a killed process leaves a trace of what it sent
            try:
                completion = self._provider.complete(order.request, order.seed)
            except TransportError as error:
                if not error.maybe_billed:
                    entry = replace(entry, status="refused", input_tokens=0, output_tokens=0, usd=0.0)
                    store.ledger.append(entry)
                raise
            self._reached = True
            status = sink.keep_answer(order, completion)
            entry = replace(
                entry,
                status="confirmed",
                input_tokens=completion.input_tokens,
                cached_input_tokens=completion.cached_input_tokens,
                output_tokens=completion.output_tokens,
                reasoning_tokens=completion.reasoning_tokens,
                usd=self._price.paid_for(completion) if self._price else None,
            )
            store.ledger.append(entry)
        finally:
            store.budget.settle(reserved, entry.usd)
        self._watch(order, completion, status, sink)

    def _watch(self, order: KeyedRequest, completion: Completion, status: str, sink: AnswerSink) -> None:
        if completion.input_tokens < tokens.input_range(order.request)[0] * 0.8:
            sink.tracker.warn(
                f"{sink.identity.name} counted fewer input tokens than the prompt has words, so its server "
                "probably cuts long prompts. Raise the server's context length, or lower --context-window."
            )
        self._unusable_in_a_row = self._unusable_in_a_row + 1 if status in ("empty", "invalid") else 0
        if self._unusable_in_a_row >= UNUSABLE_BEFORE_GIVING_UP:
            raise CbmbenchError(
                f"The last {UNUSABLE_BEFORE_GIVING_UP} answers of {sink.identity.name} in the step '{sink.step}' "
                "were all empty or outside the JSON schema, so no more are bought. Choose a stronger model, "
                "or a server that enforces schemas."
            )

    def _pause_after(self, error: TransportError, attempt: int, name: str) -> float:
        if error.stop_run:
            raise RunStoppedError(f"{name}: {error}") from None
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


def _next(waiting: deque[KeyedRequest]) -> KeyedRequest | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
