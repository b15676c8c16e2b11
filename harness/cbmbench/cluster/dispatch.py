"""Hand cells to workers, and store what comes back."""

import logging
import os
import socket
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from cbmbench.cluster.line import answering
from cbmbench.cluster.owner import Owner
from cbmbench.cluster.parcels import pack, unpack
from cbmbench.cluster.worker import Assignment, run_cell
from cbmbench.errors import InputError, RunStoppedError, stop_if_disk_full
from cbmbench.runs.execution import store_cell, store_failure
from cbmbench.runs.models import Models
from cbmbench.runs.plan import Cell
from cbmbench.runs.settings import Settings
from cbmbench.storage import digest, draft_folder
from cbmbench.store.store import Store

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15


def run_on_workers(cells: Mapping[Path, Cell], settings: Settings, store: Store, models: Models) -> None:
    """`cells` are by the folder that each goes to."""
    owner = Owner(store, models)
    cache = store.cache_dir.resolve()
    if settings.scheduler:  # an artifact is valid only beside the answers that it was made from
        cache = Path("workers", digest([socket.gethostname(), str(cache)]))
    with _client(settings, len(cells)) as client, answering(client, owner.handle) as line:
        try:
            places = {_submit(client, cell, cache, line): place for place, cell in cells.items()}
            for done, future in enumerate(as_completed(places, loop=client.loop), start=1):
                place = places.pop(future)
                if _collect(future, cells[place], place):
                    log.info("[%d/%d] %s: back from its worker", done, len(cells), cells[place].title)
        finally:
            store.budget.close()
    if owner.stop:
        raise owner.stop


def _submit(client: Client, cell: Cell, cache: Path, line: str) -> Future:
    files = {name: pack(value) for name, value in cell.variant.params if isinstance(value, Path)}
    # Inside `partial`, Dask does not walk through the rows in search of futures.
    work = partial(run_cell, Assignment(cell, cell.fingerprint, files, cache, line))
    return client.submit(work, key=f"{cell.id}-{uuid.uuid4().hex}")


def _collect(future: Future, cell: Cell, place: Path) -> bool:
    try:
        parcel = future.result()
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
    if parcel:
        with stop_if_disk_full(place.parent), draft_folder(place.parent) as draft:
            unpack(parcel, draft)
            store_cell(draft / place.name, place)
    return bool(parcel)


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
    with (
        patch.dict(os.environ, threads),  # workers inherit it
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
