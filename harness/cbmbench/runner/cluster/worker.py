"""Run one cell on a worker, whose store and hosted LLMs are proxies for those of the starting process."""

import logging
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from distributed import get_client, get_worker

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.cache.store import Store
from cbmbench.errors import CbmbenchError, InputError, RunStoppedError, configure_libraries
from cbmbench.models.backend import AnswerSink, Backend, KeyedRequest, Pair
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.runner.cluster.rpc import PackedFiles, RpcClient, pack, unpack
from cbmbench.runner.execute import execute
from cbmbench.runner.models import Models
from cbmbench.runner.plan import Cell
from cbmbench.runner.settings import Settings

# torch's random state and the local models belong to the whole process.
_one_cell_at_a_time = threading.Lock()


class _Proxy:
    def __init__(self, rpc: RpcClient, name: str) -> None:
        self._rpc = rpc
        self._name = name

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def __str__(self) -> str:
        return self._call("__str__")

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._rpc.call(f"{self._name}.{method}", *arguments)


class RemoteStore(Store):
    """Vectors and artifacts stay on the worker: they are large, and cost nothing to make again."""

    def __init__(self, cache_dir: Path, rpc: RpcClient) -> None:
        super().__init__(cache_dir)
        self.answers.close()
        for part in ("answers", "used_keys", "ledger", "budget"):
            setattr(self, part, _Proxy(rpc, f"store.{part}"))

    def __exit__(self, *_: object) -> None:
        self.vectors.close()


class RemoteModels(Models):
    """The starting process decides revisions, precision and prices, so that all cells agree on them."""

    def __init__(self, settings: Settings, store: RemoteStore, rpc: RpcClient) -> None:
        super().__init__(settings, store.answers)
        self._rpc = rpc

    def backend(self, role: str) -> Backend:
        is_local = self.settings.replay or self.identity(role).is_local
        return super().backend(role) if is_local else _RemoteBackend(self._rpc, role)

    def price(self, name: str) -> Price | None:
        return self._rpc.call("models.price", name)

    def _resolve(self, role: str) -> ModelIdentity:
        identity = cast(ModelIdentity, self._rpc.call("models.identity", role))
        is_loaded = identity.revision and not (self.settings.replay and identity.is_local)
        if is_loaded and find_checkpoint(identity.model, identity.revision).revision != identity.revision:
            raise CbmbenchError(f"The folder {identity.model} differs between a worker and this machine. Copy it over.")
        return identity


class _RemoteBackend:
    def __init__(self, rpc: RpcClient, role: str) -> None:
        self._rpc = rpc
        self._role = role

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        tracker = sink.tracker
        place = sink.step, tracker.cell, tracker.title, tracker.phase_name
        bought, warnings, failure = self._rpc.call("buy", self._role, requests, *place)
        sink.bought |= bought
        for warning in warnings:
            tracker.warn(warning)
        if failure:
            raise failure

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        raise TypeError("a hosted model annotates through chat requests")


class RemoteLog(logging.Handler):
    def __init__(self, rpc: RpcClient) -> None:
        super().__init__()
        self._rpc = rpc

    def emit(self, record: logging.LogRecord) -> None:
        self._rpc.call("log", record.levelno, self.format(record))


@dataclass(frozen=True)
class Assignment:
    """`files` are those that the cell's parameters name. A relative `cache` lies on the worker's own disk."""

    cell: Cell
    fingerprint: str
    files: dict[str, PackedFiles]
    cache: Path
    rpc: str


def run_cell(pickled_assignment: bytes) -> PackedFiles | None:
    """The cell's folder, or None if the run has stopped."""
    configure_libraries()
    assignment: Assignment = pickle.loads(pickled_assignment)
    with (
        _one_cell_at_a_time,
        closing(RpcClient(assignment.rpc, get_client())) as rpc,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if not rpc.call("may_start", assignment.cell.title):
            return None
        cell = _with_local_files(assignment, Path(scratch, "files"))
        if cell.fingerprint != assignment.fingerprint:
            raise InputError("A worker has other code than this machine. Install the same cbmbench and plugins.")
        folder = Path(scratch, cell.id)
        # Not the home folder: nodes share it, and SQLite is safe only among the processes of one host.
        cache = Path(get_worker().local_directory) / assignment.cache
        with _logging_over(rpc), RemoteStore(cache, rpc) as store:
            try:
                execute(cell, folder, store, RemoteModels(cell.settings, store, rpc))
            except RunStoppedError as error:
                with suppress(RunStoppedError):
                    rpc.call("halt", error)
        return pack(folder) if folder.exists() else None


def _with_local_files(assignment: Assignment, folder: Path) -> Cell:
    variant, moved = assignment.cell.variant, {}
    for name, packed in assignment.files.items():
        unpack(packed, folder / name)
        moved[name] = folder / name / variant.portable_params[name]
    return replace(assignment.cell, variant=replace(variant, params=variant.params.model_copy(update=moved)))


@contextmanager
def _logging_over(rpc: RpcClient) -> Iterator[None]:
    log, handler = logging.getLogger("cbmbench"), RemoteLog(rpc)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
