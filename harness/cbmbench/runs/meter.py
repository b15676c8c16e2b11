"""Count what one cell uses, and show its progress."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from cbmbench.identity import ModelIdentity

log = logging.getLogger(__name__)

Note = bool | int | float | str | None | list[int] | list[float] | list[str]
PROGRESS_SECONDS = 10


class Charge(NamedTuple):
    """One cache entry that was needed."""

    step: str
    model: str
    calls: int
    judgements: int
    input_tokens: int
    output_tokens: int
    cached: bool


@dataclass
class Receipt:
    """What a phase or an artifact needed. Charges are by cache key: from cold, each is bought once."""

    charges: dict[str, Charge] = field(default_factory=dict)
    models: dict[str, ModelIdentity] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Note] = field(default_factory=dict)
    seconds: float = 0.0


class Meter:
    def __init__(self, cell: str = "", title: str = "", spend: Callable[[], object] = str, quiet: bool = False) -> None:
        """A `quiet` meter records warnings without showing them."""
        self.cell = cell
        self.phase_name = ""
        self.phases: dict[str, Receipt] = {}
        self.title = title
        self._spend = spend
        self._quiet = quiet
        self._open: list[Receipt] = []
        self._warned: set[str] = set()
        self._last_shown = time.monotonic()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.phase_name = name
        with self.receipt() as self.phases[name]:
            yield

    @contextmanager
    def receipt(self) -> Iterator[Receipt]:
        receipt = Receipt()
        self._open.append(receipt)
        start = time.monotonic()
        try:
            yield receipt
        finally:
            receipt.seconds += time.monotonic() - start
            self._open.pop()

    def charge(self, charges: Mapping[str, Charge]) -> None:
        for receipt in self._open:
            receipt.charges.update({key: new for key, new in charges.items() if key not in receipt.charges})

    def charge_again(self, earlier: Receipt) -> None:
        """Charge for a cached artifact as if it had just been made."""
        self.charge({key: charge._replace(cached=True) for key, charge in earlier.charges.items()})
        for message in earlier.warnings:
            self.warn(message)
        for receipt in self._open:
            receipt.models.update(earlier.models)
            receipt.notes.update(earlier.notes)
            receipt.seconds += earlier.seconds

    def use(self, role: str, identity: ModelIdentity) -> None:
        for receipt in self._open:
            receipt.models[role] = identity

    def note(self, name: str, value: Note) -> None:
        for receipt in self._open:
            receipt.notes[name] = value

    def warn(self, message: str) -> None:
        if self._open and not self._quiet and message not in self._warned:
            self._warned.add(message)
            log.warning("%s%s", self.title and f"{self.title}: ", message)
        for receipt in self._open:
            if message not in receipt.warnings:
                receipt.warnings.append(message)

    def progress(self, step: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_shown >= PROGRESS_SECONDS:
            self._last_shown = time.monotonic()
            log.info("%s: %s %s/%s; so far %s", self.title, step, f"{done:,}", f"{total:,}", self._spend())
