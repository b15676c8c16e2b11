"""A diskcache that never evicts and never touches pickle."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from cbmbench.errors import RunStoppedError, disk_full


class _RawDisk(diskcache.Disk):
    """Keeps text and bytes in the row itself. diskcache's JSONDisk would still unpickle marked rows."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: str, raw: bool) -> str:
        if not raw:
            raise sqlite3.DatabaseError("it holds a pickled key")
        return key

    def store(self, value: str | bytes, read: bool, key: object = None) -> tuple[int, int, None, str | bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: str | bytes, read: bool) -> str | bytes:
        if mode != MODE_RAW:
            raise sqlite3.DatabaseError("it holds a pickled value")
        return value


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self._guarded():
            self._cache = diskcache.Cache(str(folder), eviction_policy="none", disk=_RawDisk)

    def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        with self._guarded():
            return {key: value for key in keys if (value := self._cache.get(key, retry=True)) is not None}

    def add_many(self, values: Mapping[str, str | bytes]) -> dict[str, Any]:
        """Store the values whose keys are new, and return what each key now holds: the first writer wins."""
        with self._guarded(), self._cache.transact(retry=True):
            return {key: new if self._cache.add(key, new) else self._cache[key] for key, new in values.items()}

    def set(self, key: str, value: str) -> None:
        with self._guarded():
            self._cache.set(key, value, retry=True)

    def __len__(self) -> int:
        with self._guarded():
            return len(self._cache)

    def close(self) -> None:
        self._cache.close()

    def damaged(self, cause: object) -> RunStoppedError:
        return RunStoppedError(
            f"The cache in {self.folder} is damaged ({cause}). Restore that folder from a backup. Or move it aside, "
            "and then restore any exported answers with 'cbmbench cache import'."
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if "full" in str(error):
                raise disk_full(self.folder) from None
            if isinstance(error, sqlite3.OperationalError):
                raise RunStoppedError(
                    f"Cannot use the cache in {self.folder} ({error}). Check that its disk is local, "
                    "writable and not full, or use another --cache-dir."
                ) from None
            raise self.damaged(error) from None
