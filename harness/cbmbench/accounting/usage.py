"""What a cell uses: which models, and how many calls, tokens and seconds."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cbmbench.api.context import Note
from cbmbench.files import digest

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class ModelIdentity:
    provider: str
    model: str
    endpoint: str | None = None
    revision: str | None = None
    precision: str | None = None
    # Decides how prompts are cut, but not the answer to a given prompt, so it is no part of `key`.
    context_window: int | None = None

    @cached_property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def is_local(self) -> bool:
        return self.provider == "local"

    @cached_property
    def key(self) -> str:
        return digest([self.provider, self.model, self.endpoint, self.revision, self.precision])


class CallUsage(NamedTuple):
    """One cache entry that was needed."""

    step: str
    model: str
    calls: int
    judgements: int
    input_tokens: int
    output_tokens: int
    cached: bool


@dataclass
class Usage:
    """What a phase or an artifact needed. Calls are by cache key, since each is bought only once."""

    by_key: dict[str, CallUsage] = field(default_factory=dict)
    models: dict[str, ModelIdentity] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Note] = field(default_factory=dict)
    seconds: float = 0.0


class Tracker:
    def __init__(self, cell: str = "", title: str = "", spend: Callable[[], object] = str, quiet: bool = False) -> None:
        """A `quiet` tracker records warnings without showing them."""
        self.cell = cell
        self.phase_name = ""
        self.phases: dict[str, Usage] = {}
        self.title = title
        self._spend = spend
        self._quiet = quiet
        self._open: list[Usage] = []
        self._warned: set[str] = set()
        self._last_shown = time.monotonic()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.phase_name = name
        with self.recording() as self.phases[name]:
            yield

    @contextmanager
    def recording(self) -> Iterator[Usage]:
        usage = Usage()
        self._open.append(usage)
        start = time.monotonic()
        try:
            yield usage
        finally:
            usage.seconds += time.monotonic() - start
            self._open.pop()

    def add(self, calls: Mapping[str, CallUsage]) -> None:
        for usage in self._open:
            usage.by_key.update({key: new for key, new in calls.items() if key not in usage.by_key})

    def add_cached(self, earlier: Usage) -> None:
        """Count a cached artifact as if it had just been made."""
        self.add({key: call._replace(cached=True) for key, call in earlier.by_key.items()})
        for message in earlier.warnings:
            self.warn(message)
        for usage in self._open:
            usage.models.update(earlier.models)
            usage.notes.update(earlier.notes)
            usage.seconds += earlier.seconds

    def use(self, role: str, identity: ModelIdentity) -> None:
        for usage in self._open:
            usage.models[role] = identity

    def note(self, name: str, value: Note) -> None:
        for usage in self._open:
            usage.notes[name] = value

    def warn(self, message: str) -> None:
        if self._open and not self._quiet and message not in self._warned:
            self._warned.add(message)
            log.warning("%s%s", self.title and f"{self.title}: ", message)
        for usage in self._open:
            if message not in usage.warnings:
                usage.warnings.append(message)

    def progress(self, step: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_shown >= PROGRESS_SECONDS:
            self._last_shown = time.monotonic()
            log.info("%s: %s %s/%s; so far %s", self.title, step, f"{done:,}", f"{total:,}", self._spend())
