"""What the starting process does for its workers."""

import logging
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from cbmbench.errors import RunStoppedError, stop_if_disk_full
from cbmbench.llm.till import Order, Till
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.store.store import Store

log = logging.getLogger(__name__)


class Owner:
    def __init__(self, store: Store, models: Models) -> None:
        self.store = store
        self.models = models
        self.stop: RunStoppedError | None = None

    def handle(self, target: str, *arguments: Any) -> Any:
        """`target` is a path of attributes, such as 'store.ledger.book'."""
        try:
            with stop_if_disk_full(self.store.cache_dir):
                return attrgetter(target)(self)(*arguments)
        except RunStoppedError as error:
            self.halt(error)
            raise

    def halt(self, cause: RunStoppedError) -> None:
        """No further cell starts, and nothing more is bought. Running cells that need nothing may finish."""
        self.stop = self.stop or cause

    def may_start(self, title: str) -> bool:
        if self.stop is None:
            log.info("%s: started", title)
        return self.stop is None

    def log(self, level: int, message: str) -> None:
        log.log(level, "%s", message)

    def buy(
        self, role: str, orders: Sequence[Order], step: str, cell: str, title: str, phase: str
    ) -> tuple[set[str], list[str], Exception | None]:
        """The keys bought, the warnings, and what ended the buying early, if anything did."""
        if self.stop:
            raise self.stop
        meter = Meter(cell, title, self.store.budget.__str__, quiet=True)
        till = Till(self.models.identity(role), step, self.store, meter, len(orders))
        failure = None
        try:
            with meter.phase(phase), stop_if_disk_full(self.store.cache_dir):
                self.models.buyer(role).buy(orders, till)
        except Exception as error:
            failure = error
            if isinstance(error, RunStoppedError):
                self.halt(error)
        return till.bought, meter.phases[phase].warnings, failure
