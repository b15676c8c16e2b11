"""What a run really spent, attempt by attempt."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cbmbench.store.logfile import LogFile


@dataclass(frozen=True, kw_only=True)
class Booking:
    """One attempt, or one batch of local judgements.

    A hosted attempt is booked as `unconfirmed`, at its reservation, before it is sent. A later line with
    the same id replaces that with the reported usage, or with nothing if the server `refused` it.
    """

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    cell: str
    phase: str
    step: str
    model: str
    status: Literal["unconfirmed", "confirmed", "refused"] = "confirmed"
    calls: int = 1
    judgements: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    usd: float | None = 0.0


_DEFAULTS = {name: value for name, value in vars(Booking).items() if name in Booking.__annotations__}


class Ledger:
    def __init__(self, run: Path | None) -> None:
        self._file = LogFile(run and run / "ledger.jsonl", "ledger")

    def book(self, booking: Booking) -> None:
        self._file.append({name: value for name, value in vars(booking).items() if _DEFAULTS.get(name, ...) != value})

    def bookings(self) -> list[Booking]:
        return list({record["id"]: Booking(**record) for record in self._file.read()}.values())
