"""What a cell uses: which models, and how many calls, tokens and seconds."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from cbmbench.accounting.pace import Pace
from cbmbench.api.context import Note
from cbmbench.errors import UnusableAnswersError
from cbmbench.files import digest

log = logging.getLogger(__name__)

PROGRESS_SECONDS, BAR_SECONDS = 10, 0.3


@dataclass(frozen=True)
class ModelIdentity:
    provider: str
    model: str
    endpoint: str | None = None
    revision: str | None = None
    precision: str | None = None
    # Decides how prompts are cut, but not the answer to a given prompt, so it is no part of `key`.
    context_window: int | None = None
    reasoning_effort: str | None = None
    prompt: str | None = None  # what an embedder's texts start with, if it has no default prompt of its own
    # Set for local models that version 0.1.0 computed wrongly, so that its answers are not reused for them.
    engine: int | None = None
    copy_of: str | None = None  # the hub model that a folder holds, where that is known and matters

    @cached_property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def is_local(self) -> bool:
        return self.provider == "local"

    @cached_property
    def key(self) -> str:
        later = filter(None, (self.reasoning_effort, self.prompt, self.engine))
        return digest([self.provider, self.model, self.endpoint, self.revision, self.precision, *later])

    @property
    def hub_name(self) -> str:
        return self.copy_of or self.model

    def as_record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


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


def calls_models(used: Mapping[str, ModelIdentity]) -> bool:
    """Whether these roles answer requests, which cost time or money for each text."""
    return bool({"llm", "annotator"} & used.keys())


@dataclass
class AnswerCount:
    """The final answers of one model in one step. `to_reopen` has a key for each that is unusable."""

    role: str
    model: str
    step: str
    usable: int = 0
    to_reopen: list[str] = field(default_factory=list)
    sample: str = ""

    @property
    def is_hopeless(self) -> bool:
        """Whether the unusable ones exceed half by three standard errors."""
        total = self.usable + len(self.to_reopen)
        return len(self.to_reopen) - total / 2 > 1.5 * total**0.5

    def error(self, mend: str = "") -> UnusableAnswersError:
        mend = mend or "Check the server, or choose a stronger model."
        return UnusableAnswersError(
            f"{len(self.to_reopen):,} of {self.usable + len(self.to_reopen):,} answers of {self.model} in the step "
            f"'{self.step}' were unusable, such as {self.sample}. {mend} "
            "Running the command again asks for those answers anew."
        )


class Tracker:
    def __init__(self, cell: str = "", title: str = "", spend: Callable[[], object] = str, quiet: bool = False) -> None:
        """A `quiet` tracker records warnings without showing them."""
        self.cell = cell
        self.phase_name = ""
        self.phases: dict[str, Usage] = {}
        self.answer_counts: dict[tuple[str, str], AnswerCount] = {}
        self.cut_texts: set[str] = set()
        self.texts_by_cause: dict[str, set[str]] | None = None  # if set, `warn_of_texts` gathers here in silence
        self.title = title
        self._spend = spend
        self._quiet = quiet
        self._open: list[Usage] = []
        self._warned: set[str] = set()
        self._last_shown = time.monotonic()
        self._pace = Pace()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        outer, self.phase_name = self.phase_name, name
        try:
            with self.recording(self.phases.get(name)) as self.phases[name]:
                yield
        finally:
            self.phase_name = outer

    @contextmanager
    def recording(self, earlier: Usage | None = None) -> Iterator[Usage]:
        usage = earlier or Usage()
        self._open.append(usage)
        start = time.monotonic()
        try:
            yield usage
        finally:
            usage.seconds += time.monotonic() - start
            self._open.pop()

    @contextmanager
    def repeating(self, name: str) -> Iterator[None]:
        """For a phase that is run again on other rows: its calls count, but its notes and warnings stay the first."""
        usage, was_quiet = self.phases.setdefault(name, Usage()), self._quiet
        notes, warnings, self._quiet = dict(usage.notes), list(usage.warnings), True
        try:
            yield
        finally:
            usage.notes, usage.warnings, self._quiet = notes, warnings, was_quiet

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

    def answer_count(self, role: str, model: str, step: str) -> AnswerCount:
        return self.answer_counts.setdefault((role, step), AnswerCount(role, model, step))

    def unusable_majority(self) -> UnusableAnswersError | None:
        """The error to raise if most answers so far, in any one role, were unusable."""
        for role in {count.role for count in self.answer_counts.values()}:
            counts = [count for count in self.answer_counts.values() if count.role == role]
            if sum(len(count.to_reopen) - count.usable for count in counts) > 0:
                return max(counts, key=lambda count: len(count.to_reopen) - count.usable).error()
        return None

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

    def warn_of_texts(self, texts: Collection[str], total: int, cause: str) -> None:
        if texts and self.texts_by_cause is not None:
            self.texts_by_cause.setdefault(cause, set()).update(texts)
        elif texts:
            self.warn(f"{len(texts)} of {total} texts {cause}.")

    def progress(self, step: str, done: int, total: int) -> None:
        now = time.monotonic()
        seconds = self._pace.seconds_left(step, done, total, now)
        # A bar, which only a terminal's handler draws, can move more often than lines should come.
        has_bar = log.isEnabledFor(logging.DEBUG)
        if now - self._last_shown >= (BAR_SECONDS if has_bar else PROGRESS_SECONDS) or (has_bar and done >= total):
            self._last_shown = now
            left = f", about {ceil(seconds / 60):,} min left in this step" if seconds else ""
            parts = self.title, step, f"{done:,}", f"{total:,}", left, self._spend()
            bar = {"progress": (f"{step}{left}; so far {self._spend()}", done, total)}
            log.log(logging.DEBUG if has_bar else logging.INFO, "%s: %s %s/%s%s; so far %s", *parts, extra=bar)
