"""What computes or buys the answers that the cache lacks, and where it puts them."""

import re
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from cbmbench.accounting.ledger import LedgerEntry
from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.llm import Completion, Request, full_text
from cbmbench.cache.answers import Answers, Status, StoredAnswer
from cbmbench.cache.redaction import redact_quotes
from cbmbench.cache.store import Store
from cbmbench.errors import ReplayMissError
from cbmbench.models.parsing import parse

# What is added to max_tokens for a model that thinks: the first, and the second if that is not enough.
THINKING_ROOMS = (4096, 16384)
_THINKING_MODELS = re.compile(r"(^|/)(o\d|gpt-[5-9]|gpt-oss|grok|gemini)|reason|think|-r1|qwq|magistral", re.IGNORECASE)


class KeyedRequest(NamedTuple):
    key: str
    request: Request

    @property
    def seed(self) -> int:
        return int(self.key[:7], 16)


class Pair(NamedTuple):
    key: str
    text: str
    concept: str


@dataclass
class AnswerSink:
    """Stores one step's new answers from one model, as they arrive."""

    identity: ModelIdentity
    step: str
    store: Store
    tracker: Tracker
    total: int
    own_steps: Mapping[str, str] = field(default_factory=dict)
    bought: set[str] = field(default_factory=set)
    watch: Callable[[KeyedRequest, StoredAnswer], bool] | None = None  # gets each answer, and says whether to go on
    is_halted: bool = False

    def step_of(self, key: str) -> str:
        return self.own_steps.get(key, self.step)

    def ledger_entry(self, key: str = "", **fields: Any) -> LedgerEntry:
        return LedgerEntry(
            cell=self.tracker.cell,
            phase=self.tracker.phase_name,
            step=self.step_of(key),
            model=self.identity.name,
            **fields,
        )

    def keep_answer(self, keyed: KeyedRequest, completion: Completion, at_limit: bool = False) -> None:
        unfinished: dict[str, Status] = {"refusal": "refused", "length": "cut_off"}
        status = unfinished.get(completion.finish) or parse(keyed.request, completion.text)[0]
        entry: StoredAnswer = {
            "text": redact_quotes(completion.text, full_text(keyed.request)),
            "status": status,
            "tokens": [completion.input_tokens, completion.output_tokens],
        }
        if completion.served_by:  # a hosted name may point at other weights next month
            entry |= {"served_by": completion.served_by, "date": datetime.now(UTC).date().isoformat()}
        if at_limit:
            entry["at_limit"] = True
        self.keep({keyed.key: entry})
        if self.watch and not self.watch(keyed, entry):
            self.is_halted = True

    def keep(self, entries: dict[str, StoredAnswer]) -> None:
        self.store.answers.add_many(entries)
        self.bought.update(entries)
        self.show_progress()

    def show_progress(self) -> None:
        self.tracker.progress(self.step, len(self.bought), self.total)


class Backend(Protocol):
    """Puts an entry into the cache for every request or pair, unless the sink is halted; or raises."""

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None: ...

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None: ...


def expected_thinking(identity: ModelIdentity, answers: Answers) -> int:
    """The tokens that an estimate adds to each answer: as learned, or else judged by the model's settings and name."""
    if identity.is_local:
        return 0
    if learned := answers.thinking(identity):
        return max(learned)
    effort = identity.reasoning_effort
    return THINKING_ROOMS[0] * (effort != "none" if effort else bool(_THINKING_MODELS.search(identity.model)))


class ReplayBackend:
    """Stands in for every model when only cached answers may be used."""

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        raise _miss(requests, sink)

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        raise _miss(pairs, sink)


def _miss(missing: Sized, sink: AnswerSink) -> ReplayMissError:
    if any(usage.by_key for usage in sink.tracker.phases.values()):
        cause = (
            "Earlier steps were found, so the likely cause is another --test-size, --concept-sample or "
            "parameter, an export of an unfinished run, or an adaptive method that took another path on "
            "this processor."
        )
    else:
        cause = (
            "Nothing of this cell was found, so the likely cause is another seed, --shots, data copy, "
            "parameter or cbmbench version, or an export that was not imported."
        )
    return ReplayMissError(
        f"--replay: the cache lacks {len(missing)} answers of {sink.identity.name} in the step "
        f"'{sink.step}'. {cause} Match the original command, or leave out --replay to buy them."
    )
