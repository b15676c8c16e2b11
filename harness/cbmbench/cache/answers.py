"""The cache of LLM answers and annotator scores."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired

from filelock import BaseFileLock, FileLock
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.cache.database import Database
from cbmbench.errors import RunStoppedError, disk_full
from cbmbench.files import compact_json, write_text

Status = Literal["ok", "refused", "empty", "cut_off", "invalid"]
MIN_FREE_BYTES = 20 * 2**20


class StoredAnswer(TypedDict):
    """An answer (`text`, `status`) or a local annotator's `score`, with its (input, output) tokens."""

    tokens: list[int]
    text: NotRequired[str | list[str | list[int]]]  # see `redaction`
    status: NotRequired[Status]
    served_by: NotRequired[str]
    date: NotRequired[str]
    score: NotRequired[list[float]]
    shortened: NotRequired[bool]
    at_limit: NotRequired[bool]  # cut off with the most room that a model is given


class Thinking(NamedTuple):
    """The `room` that a model needs on top of a request's max_tokens, and the most that it was billed above them."""

    room: int = 0
    excess: int = 0


class Answers:
    def __init__(self, cache_dir: Path) -> None:
        self._count_file = cache_dir / "answers.count"
        self._locks = cache_dir / "locks"
        self._locks.mkdir(exist_ok=True)
        with FileLock(self._locks / "open"):  # a database that another process is making looks emptied
            database = cache_dir / "answers" / "cache.db"
            # SQLite takes an empty file for a new database, and a cache may predate the count.
            if (cache_dir / "identities").exists() and not (database.is_file() and database.stat().st_size):
                self._note_count(1 if self._noted_count() is None else 0)
            self._entries = Database(cache_dir / "answers")
            self._identities = Database(cache_dir / "identities")
            self._note_count(len(self))

    def get_many(self, keys: Iterable[str]) -> dict[str, StoredAnswer]:
        return self._decoded(self._entries.get_many(keys))

    def add_many(self, entries: Mapping[str, StoredAnswer]) -> dict[str, StoredAnswer]:
        """Returns what is stored, which differs where another process was first."""
        return self._decoded(self._entries.add_many({key: compact_json(new) for key, new in entries.items()}))

    def lock(self, key: str) -> BaseFileLock:
        """Held while a request is bought. The system releases it if its holder is killed."""
        return FileLock(self._locks / key[-3:])  # not the start: requests go out in the order of their keys

    def loss(self) -> str | None:
        """A sentence, if the database holds fewer answers than it once did."""
        if (self._noted_count() or 0) <= (held := len(self)):
            return None
        return f"The answers database in {self._entries.folder} was emptied or replaced, and now holds {held:,}."

    def accept_loss(self) -> None:
        write_text(self._count_file, str(len(self)))

    def check_can_buy(self) -> None:
        """An answer must not be bought if it could not be stored, or if it may have been paid for and lost."""
        if loss := self.loss():
            raise RunStoppedError(
                f"{loss} Nothing was bought. Restore it from a backup, or with 'cbmbench cache import'. "
                f"To buy the answers again, delete {self._count_file}."
            )
        if shutil.disk_usage(self._locks).free < MIN_FREE_BYTES:
            raise disk_full(self._entries.folder)

    def remember(self, identity: ModelIdentity) -> None:
        """Keep a model's endpoint, revision and precision for `--replay`."""
        for key in (f"{identity.name} in {identity.precision}", identity.name):
            self._identities.set(key, compact_json(identity.as_record()))

    def recall(self, name: str, precision: str = "auto") -> ModelIdentity | None:
        """In that precision if the model has answered in it, and otherwise in its latest."""
        found = self._identities.get_many([exact := f"{name} in {precision}", name])
        return ModelIdentity(**json.loads(found.get(exact) or found[name])) if found else None

    def thinking(self, identity: ModelIdentity) -> Thinking | None:
        """None if the model has not answered yet, or needed no more than it was asked to."""
        found = self._identities.get_many([key := f"thinking {identity.key}"])
        return Thinking(*json.loads(found[key])) if found else None

    def note_thinking(self, identity: ModelIdentity, thinking: Thinking) -> None:
        self._identities.set(f"thinking {identity.key}", compact_json(thinking))

    def note_finished(self, cell: str) -> None:
        """So that a forecast knows that this cache holds all of a cell's answers."""
        self._identities.add_many({f"finished {cell}": ""})

    def has_finished(self, cell: str) -> bool:
        return bool(self._identities.get_many([f"finished {cell}"]))

    def reopen(self, keys: Iterable[str]) -> None:
        self._identities.add_many({f"reopened {key}": "" for key in keys})

    def reopened(self, keys: Sequence[str]) -> set[str]:
        return {name.removeprefix("reopened ") for name in self._identities.get_many(f"reopened {key}" for key in keys)}

    def __len__(self) -> int:
        return len(self._entries)

    def close(self) -> None:
        with suppress(OSError, RunStoppedError):  # a full disk or a damaged database has its own message
            self._note_count(len(self))
        self._entries.close()
        self._identities.close()

    def _noted_count(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._count_file.read_text())
        return None

    def _note_count(self, count: int) -> None:
        if (noted := self._noted_count()) is None or count > noted:
            write_text(self._count_file, str(count))

    def _decoded(self, values: Mapping[str, str]) -> dict[str, StoredAnswer]:
        try:
            return dict(zip(values, json.loads(f"[{','.join(values.values())}]"), strict=True))
        except (ValueError, TypeError):
            raise self._entries.damaged("an entry is not JSON") from None
