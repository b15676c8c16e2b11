"""What workers may ask of the starting process, which alone has the answers, the keys and the budget."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.errors import RunStoppedError, stop_if_disk_full
from cbmbench.models.backend import AnswerSink, KeyedRequest
from cbmbench.runner.cell import Cell
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Coordinator:
    """Workers name a cell by its id."""

    def __init__(self, cells: Sequence[Cell], workspace: Workspace) -> None:
        self.stop: RunStoppedError | None = None
        self._cells = {cell.id: cell for cell in cells}
        self._workspace = workspace
        store = workspace.store
        self._parts = {type(part): part for part in (self, store.answers, store.used_keys, store.ledger, store.budget)}

    def handle(self, owner: type, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the coordinator, or of the part of the store that has the type `owner`."""
        try:
            with stop_if_disk_full(self._workspace.store.cache_dir):
                return method(self._parts[owner], *arguments)
        except RunStoppedError as error:
            self.halt(error)
            raise

    def halt(self, cause: RunStoppedError) -> None:
        """No further cell starts, and nothing more is bought. Running cells that need nothing may finish."""
        self.stop = self.stop or cause

    def may_start(self, cell: str) -> bool:
        if self.stop is None:
            log.info("%s: started", self._cells[cell].title)
        return self.stop is None

    def log(self, level: int, message: str) -> None:
        log.log(level, "%s", message)

    def identity(self, cell: str, role: str) -> ModelIdentity:
        return self._workspace.models(self._cells[cell].settings).identity(role)

    def price(self, cell: str, name: str) -> Price | None:
        return self._workspace.models(self._cells[cell].settings).price(name)

    def buy(
        self, cell: str, role: str, requests: Sequence[KeyedRequest], step: str, phase: str
    ) -> tuple[set[str], list[str], Exception | None]:
        """Return the keys bought, the warnings, and what ended the buying early, if anything did."""
        if self.stop:
            raise self.stop
        context, failure = self._cells[cell].context(self._workspace, quiet=True), None
        sink = AnswerSink(context.models.identity(role), step, context.store, context.tracker, len(requests))
        try:
            with context.tracker.phase(phase), stop_if_disk_full(context.store.cache_dir):
                context.models.backend(role).buy(requests, sink)
        except Exception as error:
            failure = error
            if isinstance(error, RunStoppedError):
                self.halt(error)
        return sink.bought, context.tracker.phases[phase].warnings, failure
