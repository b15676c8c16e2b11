"""The caches and a run's accounts, opened together."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from cbmbench.errors import DamagedFileError, InputError
from cbmbench.storage import read_record, write_record
from cbmbench.store.answers import Answers
from cbmbench.store.artifacts import Artifacts
from cbmbench.store.budget import Budget
from cbmbench.store.database import Database
from cbmbench.store.journal import Journal
from cbmbench.store.ledger import Ledger


class Store:
    """Without a `run` folder, the ledger and the journal are not kept."""

    def __init__(
        self,
        cache_dir: Path | None,
        run: Path | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self.cache_dir = cache_dir or default_cache_dir()
        _check_cache_format(self.cache_dir)
        self.answers = Answers(self.cache_dir)
        self.vectors = Database(self.cache_dir / "vectors")
        self.artifacts = Artifacts(self.cache_dir / "artifacts")
        self.journal = Journal(run)
        self.ledger = Ledger(run)
        self.budget = Budget(max_usd, max_calls, self.ledger.bookings())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.answers.close()
        self.vectors.close()


def default_cache_dir() -> Path:
    return Path(os.environ.get("CBMBENCH_CACHE_DIR") or user_cache_path("cbmbench")).absolute()


def _check_cache_format(cache_dir: Path) -> None:
    marker = cache_dir / "cache.json"
    if marker.is_file():
        with suppress(DamagedFileError):  # it holds only the version, and is written again
            read_record(marker, "cache")
            return
    try:
        write_record(marker, "cache", {})
    except OSError as error:
        raise InputError(f"Cannot make a cache in {cache_dir}: {error.strerror}. Use another --cache-dir.") from None
