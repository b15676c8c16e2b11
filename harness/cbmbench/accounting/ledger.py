"""What a run really spent, attempt by attempt, and its spend limit."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cbmbench.errors import RunStoppedError, SpendLimitError
from cbmbench.files import LogFile, digest

PREDICT_FOLDER = "predict"  # in the cache, with a ledger for each model and file
SECONDS_TO_WAIT = 5.0
_CARRY_ON = "Everything bought is kept: run the same command with a higher {} to carry on."


@dataclass(frozen=True, kw_only=True)
class LedgerEntry:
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


_DEFAULTS = {name: value for name, value in vars(LedgerEntry).items() if name in LedgerEntry.__annotations__}


def predicting_cell(model: Path) -> str:
    """What `predict` books its calls to: a hash of where the model lies."""
    return digest(str(model.resolve()))


class Ledger:
    def __init__(self, run: Path | None) -> None:
        self._file = LogFile(run and run / "ledger.jsonl", "ledger")

    def append(self, entry: LedgerEntry) -> None:
        self._file.append({name: value for name, value in vars(entry).items() if _DEFAULTS.get(name, ...) != value})

    def entries(self) -> list[LedgerEntry]:
        return list({record["id"]: LedgerEntry(**record) for record in self._file.read()}.values())


class Budget:
    """Counts what the run folder's ledger already holds, so that repeating a command never doubles the bill."""

    def __init__(self, max_usd: float | None, max_calls: int | None, earlier: Sequence[LedgerEntry] = ()) -> None:
        self._max_usd = max_usd
        self._max_calls = max_calls
        self._changed = threading.Condition()
        self._in_flight: list[float] = []
        self._is_closed = False
        self.calls = sum(entry.calls for entry in earlier)
        self.spent = sum(entry.usd or 0.0 for entry in earlier)
        self.has_unpriced = any(entry.usd is None for entry in earlier)

    def reserve(self, usd: float | None, stop: threading.Event) -> bool:
        """Hold one call and its worst-case price, waiting while requests in flight may yet leave room.

        Returns false, holding nothing, if `stop` was set meanwhile.
        """
        worst = usd or 0.0
        with self._changed:
            while self._max_usd is not None and self.spent + sum(self._in_flight) + worst > self._max_usd:
                if not self._in_flight:
                    raise SpendLimitError(
                        f"Stopped at the budget of ${self._max_usd:g}: ${self.spent:.4f} is spent and the next "
                        f"request may cost ${worst:.4f}. {_CARRY_ON.format('--budget')}"
                    )
                self._changed.wait()
            if stop.is_set():
                return False
            self.take_call()
            self._in_flight.append(worst)
            return True

    def settle(self, reserved: float | None, paid: float | None) -> None:
        with self._changed:
            self._in_flight.remove(reserved or 0.0)
            self.spent += paid or 0.0
            self.has_unpriced |= paid is None
            self._changed.notify_all()

    def calls_allowed(self, wanted: int) -> int:
        """How many of them the limit leaves room for; raises if none."""
        if self._is_closed:
            raise RunStoppedError("The run has ended.")
        if self._max_calls is None:
            return wanted
        if self.calls >= self._max_calls:
            raise SpendLimitError(f"Stopped at the limit of {self._max_calls} calls. {_CARRY_ON.format('--max-calls')}")
        return min(wanted, self._max_calls - self.calls)

    def take_call(self) -> None:
        with self._changed:
            self.calls += self.calls_allowed(1)

    def wait_for_calls_in_flight(self) -> None:
        """Wait a while for the calls in flight, which are already paid for."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, SECONDS_TO_WAIT)

    def close(self) -> None:
        """Allow no more calls, and let those in flight land."""
        with self._changed:
            self._is_closed = True
        self.wait_for_calls_in_flight()

    def __str__(self) -> str:
        return f"{self.calls:,} calls, " + ("price unknown" if self.has_unpriced else f"${self.spent:.4f} spent")
