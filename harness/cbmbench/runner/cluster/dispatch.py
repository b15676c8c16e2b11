"""The starting process: hand cells to workers, answer their calls, and store what comes back."""

import logging
import os
import socket
import sys
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from cbmbench.errors import InputError, RunStoppedError, stop_if_disk_full
from cbmbench.files import digest, draft_folder
from cbmbench.runner.cell import Cell
from cbmbench.runner.cluster.coordinator import Coordinator
from cbmbench.runner.cluster.rpc import answering, pack, unpack
from cbmbench.runner.cluster.worker import Assignment, run_cell
from cbmbench.runner.execute import store_cell, store_failure
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15


def run_on_workers(cells: Mapping[Path, Cell], workspace: Workspace) -> None:
    """Run the cells, which are given by the folder that each goes to."""
    settings, store, coordinator = workspace.settings, workspace.store, Coordinator(list(cells.values()), workspace)
    cache = store.cache_dir.resolve()
    if settings.scheduler:  # an artifact is valid only beside the answers that it was made from
        cache = Path("cbmbench", digest([socket.gethostname(), str(cache)]))
    with _client(settings, len(cells)) as client, answering(client, coordinator.handle) as rpc:
        try:
            places = {_submit(client, cell, cache, rpc): place for place, cell in cells.items()}
            for done, future in enumerate(as_completed(places, loop=client.loop), start=1):
                place = places.pop(future)
                if _collect(future, cells[place], place):
                    log.info("[%d/%d] %s: back from its worker", done, len(cells), cells[place].title)
        finally:
            store.budget.close()
    if coordinator.stop:
        raise coordinator.stop


def _submit(client: Client, cell: Cell, cache: Path, rpc: str) -> Future:
    files = {name: pack(value) for name, value in cell.variant.params if isinstance(value, Path)}
    if cell.variant.code and (module := sys.modules.get(cell.variant.type.__module__)):
        cloudpickle.register_pickle_by_value(module)  # no worker has it installed
    # As bytes, since the scheduler would unpack a user's class and then pass it on by its name alone.
    work = partial(run_cell, cloudpickle.dumps(Assignment(cell, cell.fingerprint, files, cache, rpc)))
    return client.submit(work, key=f"{cell.id}-{uuid.uuid4().hex}")


def _collect(future: Future, cell: Cell, place: Path) -> bool:
    try:
        packed = future.result()
    except CancelledError:
        raise RunStoppedError("The scheduler is gone. Run the command again; all that is stored is kept.") from None
    except KilledWorker:
        store_failure(cell, place, "Every worker that ran it died. Give each more memory, or use fewer --jobs.")
        return True
    except Exception as error:
        store_failure(cell, place, f"Its worker could not run it: {error}")
        return True
    finally:
        future.release()
    if packed:
        with stop_if_disk_full(place.parent), draft_folder(place.parent) as draft:
            unpack(packed, draft)
            store_cell(draft / place.name, place)
    return bool(packed)


@contextmanager
def _client(settings: Settings, cells: int) -> Iterator[Client]:
    with ExitStack() as stack:
        cluster = settings.scheduler or stack.enter_context(_local_cluster(min(settings.jobs, cells, CPU_COUNT)))
        try:
            client = stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError):
            raise InputError(
                f"No Dask scheduler answers at {settings.scheduler}. Start one, and give its tcp://HOST:PORT."
            ) from None
        if not client.nthreads():
            log.info("The scheduler has no worker yet. Waiting for one.")
        yield client


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    """The cores are shared out among the workers."""
    threads = {f"{library}_NUM_THREADS": str(CPU_COUNT // workers) for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
    before = {name: os.environ.get(name) for name in threads}
    os.environ.update(threads)  # workers inherit it, also those that are started again
    try:
        options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
        with LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=0, **options) as cluster:
            yield cluster
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
