"""A worker's stand-ins for the starting process's store and models."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from cbmbench.checkpoints import find_checkpoint
from cbmbench.cluster.line import Line
from cbmbench.errors import CbmbenchError
from cbmbench.identity import ModelIdentity
from cbmbench.llm.prices import Price
from cbmbench.llm.till import Buyer, Order, Pair, Till
from cbmbench.runs.models import Models
from cbmbench.runs.settings import Settings
from cbmbench.store.store import Store


class _Proxy:
    def __init__(self, line: Line, name: str) -> None:
        self._line = line
        self._name = name

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def __str__(self) -> str:
        return self._call("__str__")

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._line.call(f"{self._name}.{method}", *arguments)


class RemoteStore(Store):
    """Vectors and artifacts stay on the worker: they are large, and cost nothing to make again."""

    def __init__(self, cache_dir: Path, line: Line) -> None:
        super().__init__(cache_dir)
        self.answers.close()
        for part in ("answers", "journal", "ledger", "budget"):
            setattr(self, part, _Proxy(line, f"store.{part}"))

    def __exit__(self, *_: object) -> None:
        self.vectors.close()


class RemoteModels(Models):
    """The starting process decides revisions, precision and prices, so that all cells agree on them."""

    def __init__(self, settings: Settings, store: RemoteStore, line: Line) -> None:
        super().__init__(settings, store.answers)
        self._line = line

    def buyer(self, role: str) -> Buyer:
        is_local = self.settings.replay or self.identity(role).embedded
        return super().buyer(role) if is_local else _RemoteBuyer(self._line, role)

    def price(self, name: str) -> Price | None:
        return self._line.call("models.price", name)

    def _resolve(self, role: str) -> ModelIdentity:
        identity = cast(ModelIdentity, self._line.call("models.identity", role))
        is_loaded = identity.revision and not (self.settings.replay and identity.embedded)
        if is_loaded and find_checkpoint(identity.model, identity.revision).revision != identity.revision:
            raise CbmbenchError(f"The folder {identity.model} differs between a worker and this machine. Copy it over.")
        return identity


class _RemoteBuyer:
    def __init__(self, line: Line, role: str) -> None:
        self._line = line
        self._role = role

    def buy(self, orders: Sequence[Order], till: Till) -> None:
        meter = till.meter
        place = till.step, meter.cell, meter.title, meter.phase_name
        bought, warnings, failure = self._line.call("buy", self._role, orders, *place)
        till.bought |= bought
        for warning in warnings:
            meter.warn(warning)
        if failure:
            raise failure

    def score(self, pairs: Sequence[Pair], till: Till) -> None:
        raise TypeError("a hosted model annotates through chat requests")


class RemoteLog(logging.Handler):
    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line

    def emit(self, record: logging.LogRecord) -> None:
        self._line.call("log", record.levelno, self.format(record))
