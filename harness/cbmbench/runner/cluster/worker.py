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
from typing import Any, TypeVar, cast

from distributed import get_client, get_worker

from cbmbench.accounting.ledger import Budget, Ledger
from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.cache.answers import Answers
from cbmbench.cache.exports import UsedKeys
from cbmbench.errors import CbmbenchError, InputError, RunStoppedError, configure_libraries
from cbmbench.models.backend import AnswerSink, Backend, KeyedRequest, Pair
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.runner.cell import Cell
from cbmbench.runner.cluster.coordinator import Coordinator
from cbmbench.runner.cluster.rpc import PackedFiles, RpcClient, pack, unpack
from cbmbench.runner.execute import execute
from cbmbench.workspace.roles import Models
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

T = TypeVar("T")
# torch's random state and the local models belong to the whole process.
_one_cell_at_a_time = threading.Lock()


def _proxy(rpc: RpcClient, owner: type[T]) -> T:
    """Stands in for the starting process's object of that type."""

    class Proxy:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            return partial(rpc.call, owner, getattr(owner, name))

        def __str__(self) -> str:
            return rpc.call(owner, owner.__str__)

    return cast(T, Proxy())


class RemoteWorkspace(Workspace):
    """Vectors and artifacts stay on the worker: they are large, and cost nothing to make again."""

    def __init__(self, cell: Cell, cache_dir: Path, rpc: RpcClient) -> None:
        super().__init__(cell.settings.model_copy(update={"cache_dir": cache_dir}))
        self.store.answers.close()
        self.store.answers, self.store.used_keys = _proxy(rpc, Answers), _proxy(rpc, UsedKeys)
        self.store.ledger, self.store.budget = _proxy(rpc, Ledger), _proxy(rpc, Budget)
        self._remote = RemoteModels(cell, self.store.answers, _proxy(rpc, Coordinator))

    def models(self, settings: Settings | None = None) -> Models:
        return self._remote

    def __exit__(self, *_: object) -> None:
        self.store.vectors.close()


class RemoteModels(Models):
    """The starting process decides revisions, precision and prices, so that all cells agree on them."""

    def __init__(self, cell: Cell, answers: Answers, coordinator: Coordinator) -> None:
        super().__init__(cell.settings, answers)
        self._cell = cell.id
        self._coordinator = coordinator

    def backend(self, role: str) -> Backend:
        is_local = self.settings.replay or self.identity(role).is_local
        return super().backend(role) if is_local else _RemoteBackend(self._coordinator, role)

    def price(self, name: str) -> Price | None:
        return self._coordinator.price(self._cell, name)

    def _resolve(self, role: str) -> ModelIdentity:
        identity = self._coordinator.identity(self._cell, role)
        is_loaded = identity.revision and not (self.settings.replay and identity.is_local)
        if is_loaded and find_checkpoint(identity.model, identity.revision).revision != identity.revision:
            raise CbmbenchError(f"The folder {identity.model} differs between a worker and this machine. Copy it over.")
        return identity


@dataclass
class _RemoteBackend:
    coordinator: Coordinator
    role: str

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        tracker = sink.tracker
        bought, warnings, failure = self.coordinator.buy(
            tracker.cell, self.role, requests, sink.step, tracker.phase_name
        )
        sink.bought |= bought
        for warning in warnings:
            tracker.warn(warning)
        if failure:
            raise failure

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        raise TypeError("a hosted model annotates through chat requests")


class RemoteLog(logging.Handler):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__()
        self._coordinator = coordinator

    def emit(self, record: logging.LogRecord) -> None:
        self._coordinator.log(record.levelno, self.format(record))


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
        coordinator = _proxy(rpc, Coordinator)
        if not coordinator.may_start(assignment.cell.id):
            return None
        cell = _with_local_files(assignment, Path(scratch, "files"))
        if cell.fingerprint != assignment.fingerprint:
            raise InputError("A worker has other code than this machine. Install the same cbmbench and plugins.")
        folder = Path(scratch, cell.id)
        # Not the home folder: nodes share it, and SQLite is safe only among the processes of one host.
        cache = Path(get_worker().local_directory) / assignment.cache
        with _logging_over(coordinator), RemoteWorkspace(cell, cache, rpc) as workspace:
            try:
                execute(cell, folder, workspace)
            except RunStoppedError as error:
                with suppress(RunStoppedError):
                    coordinator.halt(error)
        return pack(folder) if folder.exists() else None


def _with_local_files(assignment: Assignment, folder: Path) -> Cell:
    variant, moved = assignment.cell.variant, {}
    for name, packed in assignment.files.items():
        unpack(packed, folder / name)
        moved[name] = folder / name / variant.portable_params[name]
    return replace(assignment.cell, variant=replace(variant, params=variant.params.model_copy(update=moved)))


@contextmanager
def _logging_over(coordinator: Coordinator) -> Iterator[None]:
    log, handler = logging.getLogger("cbmbench"), RemoteLog(coordinator)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
