"""Where bought answers are judged, stored and booked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from cbmbench.identity import ModelIdentity
from cbmbench.llm.provider import Completion
from cbmbench.llm.quotes import hide_quotes
from cbmbench.llm.request import Request, first_json_object, full_text, portable_schema
from cbmbench.runs.meter import Meter
from cbmbench.store.answers import Entry, Status
from cbmbench.store.ledger import Booking
from cbmbench.store.store import Store


class Order(NamedTuple):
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
class Till:
    """One step's purchases from one model."""

    identity: ModelIdentity
    step: str
    store: Store
    meter: Meter
    total: int
    bought: set[str] = field(default_factory=set)

    def booking(self, **fields: Any) -> Booking:
        return Booking(
            cell=self.meter.cell,
            phase=self.meter.phase_name,
            step=self.step,
            model=self.identity.name,
            **fields,
        )

    def keep_answer(self, order: Order, completion: Completion) -> Status:
        status = _status(order.request, completion)
        entry: Entry = {
            "text": hide_quotes(completion.text, full_text(order.request)),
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
        self.meter.progress(self.step, len(self.bought), self.total)


class Buyer(Protocol):
    """Puts an entry into the cache for every order or pair, or raises."""

    def buy(self, orders: Sequence[Order], till: Till) -> None: ...

    def score(self, pairs: Sequence[Pair], till: Till) -> None: ...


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
