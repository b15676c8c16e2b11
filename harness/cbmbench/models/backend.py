"""What computes or buys the answers that the cache lacks, and where it puts them."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from cbmbench.accounting.ledger import LedgerEntry
from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.llm import Completion, Request, first_json_object, full_text, portable_schema
from cbmbench.cache.answers import Entry, Status
from cbmbench.cache.redaction import redact_quotes
from cbmbench.cache.store import Store
from cbmbench.errors import CbmbenchError


class KeyedRequest(NamedTuple):
    key: str
    request: Request

    @property
    def seed(self) -> int:
        return int(self.key[:7], 16)


class Pair(NamedTuple):
    key: str
    text: str
    concept: str


@dataclass
class AnswerSink:
    """One step's purchases from one model."""

    identity: ModelIdentity
    step: str
    store: Store
    tracker: Tracker
    total: int
    bought: set[str] = field(default_factory=set)

    def entry(self, **fields: Any) -> LedgerEntry:
        return LedgerEntry(
            cell=self.tracker.cell,
            phase=self.tracker.phase_name,
            step=self.step,
            model=self.identity.name,
            **fields,
        )

    def keep_answer(self, order: KeyedRequest, completion: Completion) -> Status:
        status = _status(order.request, completion)
        entry: Entry = {
            "text": redact_quotes(completion.text, full_text(order.request)),
            "status": status,
            "tokens": [completion.input_tokens, completion.output_tokens],
        }
        if completion.served_by:  # a hosted name may point at other weights next month
            entry |= {"served_by": completion.served_by, "date": datetime.now(UTC).date().isoformat()}
        self.keep({order.key: entry})
        return status

    def keep(self, entries: dict[str, Entry]) -> None:
        self.store.answers.add_many(entries)
        self.bought.update(entries)
        self.show_progress()

    def show_progress(self) -> None:
        self.tracker.progress(self.step, len(self.bought), self.total)


class Backend(Protocol):
    """Puts an entry into the cache for every order or pair, or raises."""

    def buy(self, orders: Sequence[KeyedRequest], sink: AnswerSink) -> None: ...

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None: ...


def _status(request: Request, completion: Completion) -> Status:
    if completion.finish != "stop":
        return "refused" if completion.finish == "refusal" else "cut_off"
    if not completion.text.strip():
        return "empty"
    if request.schema is None:
        return "ok"
    from jsonschema import Draft202012Validator

    try:
        data = first_json_object(completion.text)
    except ValueError:
        return "invalid"
    return "ok" if Draft202012Validator(portable_schema(request.schema)).is_valid(data) else "invalid"


class ReplayBackend:
    def buy(self, orders: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        raise _miss(orders, sink)

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        raise _miss(pairs, sink)


def _miss(missing: Sized, sink: AnswerSink) -> CbmbenchError:
    if any(usage.by_key for usage in sink.tracker.phases.values()):
        cause = (
            "Earlier steps were found, so the likely cause is another --test-size, --concept-sample or "
            "parameter, an export of an unfinished run, or an adaptive method that took another path on "
            "this processor."
        )
    else:
        cause = (
            "Nothing of this cell was found, so the likely cause is another seed, --shots, data copy, "
            "parameter or cbmbench version, or an export that was not imported."
        )
    return CbmbenchError(
        f"--replay: the cache lacks {len(missing)} answers of {sink.identity.name} in the step "
        f"'{sink.step}'. {cause} Match the original command, or leave out --replay to buy them."
    )
