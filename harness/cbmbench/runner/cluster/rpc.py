"""Calls from workers to the starting process, over Dask's queues, so that no worker has to reach it directly.

Like Dask itself, this pickles what it carries. Nothing of that is stored.
"""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client, Queue

from cbmbench.errors import RunStoppedError

HEARTBEAT_SECONDS = 10
SILENCE_SECONDS = 180

PackedFiles = dict[str, bytes]


class RpcClient:
    """A worker's end."""

    def __init__(self, name: str, client: Client) -> None:
        self._calls = Queue(name, client=client)
        self._replies = Queue(client=client)
        self._one_at_a_time = threading.Lock()
        self._is_dead = False

    def call(self, *arguments: Any) -> Any:
        with self._one_at_a_time:
            reply = None
            with suppress(TimeoutError):
                if not self._is_dead:
                    self._calls.put([self._replies.name, pickle.dumps(arguments)])
                    while (reply := self._replies.get(timeout=SILENCE_SECONDS)) is None:
                        pass  # a heartbeat
            if reply is None:
                self._is_dead = True
                raise RunStoppedError("The process that started the run no longer answers. Run the command again.")
        value, error = pickle.loads(reply)
        if error:
            raise error
        return value

    def close(self) -> None:
        self._calls.close()
        self._replies.close()


@contextmanager
def answering(client: Client, handle: Callable[..., Any]) -> Iterator[str]:
    """Yields the name for `RpcClient`. Each call gets a thread, since buying answers can take an hour."""
    calls = Queue(f"cbmbench-{uuid.uuid4().hex}", client=client)

    def listen() -> None:
        while call := calls.get():
            _in_background(_answer, client, handle, *call)

    listener = _in_background(listen)
    try:
        yield calls.name
    finally:
        with suppress(Exception):  # the scheduler may be gone
            calls.put(None)
            listener.join(HEARTBEAT_SECONDS)
            calls.close()


def _answer(client: Client, handle: Callable[..., Any], reply_to: str, message: bytes) -> None:
    replies, outcome = Queue(reply_to, client=client), []

    def work() -> None:
        try:
            outcome.append(pickle.dumps((handle(*pickle.loads(message)), None)))
        except Exception as error:
            outcome.append(pickle.dumps((None, error)))

    working = _in_background(work)
    working.join(HEARTBEAT_SECONDS)
    while working.is_alive():
        replies.put(None)
        working.join(HEARTBEAT_SECONDS)
    replies.put(outcome[0])
    replies.close()


def _in_background(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    def quietly() -> None:
        with suppress(Exception):  # a lost scheduler is reported where the cells are awaited
            work(*arguments)

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


def pack(path: Path) -> PackedFiles:
    """A file or a folder, under its own name."""
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def unpack(packed: PackedFiles, folder: Path) -> None:
    for name, content in packed.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
