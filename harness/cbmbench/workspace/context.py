"""The `Context` that methods are handed. The harness also uses its `models`, `store`, `tracker` and `judge`."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.context import LLM, Annotator, Context, Note
from cbmbench.cache.store import Store
from cbmbench.files import digest
from cbmbench.integrity import file_digests
from cbmbench.models.annotator import PairAnnotator, TableAnnotator, annotator_for
from cbmbench.models.checkpoints import Checkpoint, find_checkpoint
from cbmbench.models.client import CachedClient, ChatClient, OnRefusal
from cbmbench.models.embedder import CachedEmbedder
from cbmbench.models.runtime import choose_device, emulate_if_needed
from cbmbench.models.training import TrainableCheckpoint
from cbmbench.version import __version__
from cbmbench.workspace.fingerprint import source_digest
from cbmbench.workspace.roles import Models


class CellContext(Context):
    def __init__(
        self, seed: int, models: Models, store: Store, tracker: Tracker, rows_are_public: bool = False
    ) -> None:
        self.seed = seed
        self.rows_are_public = rows_are_public
        self.models = models
        self.store = store
        self.tracker = tracker
        self.on_refusal: OnRefusal = lambda role, refused, answered: None
        self._reported_cuts: set[str] = set()

    @property
    def llm(self) -> LLM:
        return self.chat_client()

    def chat_client(self) -> ChatClient:
        return ChatClient(self._client("llm"), self.seed)

    @property
    def annotator(self) -> Annotator:
        return self.annotator_client()

    def annotator_client(self) -> PairAnnotator | TableAnnotator:
        return annotator_for(self._client("annotator"))

    @property
    def judge(self) -> PairAnnotator | TableAnnotator:
        return annotator_for(self._client("judge"))

    @property
    def embedder(self) -> CachedEmbedder:
        return self._embedder(self._use("embedder"))

    @property
    def device(self) -> str:
        return choose_device(self.models.settings.device)

    @property
    def precision(self) -> str:
        precision = str(self._use("torch").precision)
        emulate_if_needed(precision, self.models.settings.device)
        return precision

    def require(self, *roles: Literal["llm", "annotator", "embedder"]) -> None:
        for role in roles:
            self._use(role)

    def checkpoint(self, name: str) -> TrainableCheckpoint:
        found = find_checkpoint(name, self._use(f"checkpoint:{name}").revision)
        return TrainableCheckpoint(found, self.models.settings.device, self.rows_are_public)

    def load_checkpoint(self, folder: Path) -> Checkpoint:
        return Checkpoint(str(folder), self.folder_digest(folder), {}, False, folder)

    def load_embedder(self, folder: Path) -> CachedEmbedder:
        revision = find_checkpoint(str(folder)).revision
        is_int8 = self.models.settings.int8_embedder and self._use("embedder").precision == "int8"
        precision = "int8" if is_int8 else self.precision
        return self._embedder(ModelIdentity("folder", str(folder), revision=revision, precision=precision))

    def folder_digest(self, folder: Path) -> str:
        return digest(file_digests(folder))

    def artifact(self, name: str, inputs: object, build: Callable[[Path], None]) -> Path:
        source = source_digest(getattr(build, "func", build).__module__)
        key = f"{name}-{digest([inputs, self.seed, self.rows_are_public, source, __version__])}"
        found = self.store.artifacts.find(key, self.models.are_current)
        if found is None:
            return self.store.artifacts.build(key, build, self.tracker)
        folder, usage = found
        self.tracker.add_cached(usage)
        self.store.used_keys.add(list(usage.by_key), list(usage.models.values()))
        return folder

    def warn(self, message: str) -> None:
        self.tracker.warn(message)

    def report_cut(self, cut: Collection[str], total: int, cause: str) -> None:
        self.tracker.cut_texts.update(cut)
        self.tracker.warn_of_texts(cut, total, cause)

    def note(self, name: str, value: Note) -> None:
        self.tracker.note(name, value)

    def progress(self, step: str, done: int, total: int) -> None:
        self.tracker.progress(step, done, total)

    def require_usable_answers(self) -> None:
        if error := self.tracker.unusable_majority():
            raise error

    def reopen_unusable_answers(self) -> None:
        """So that the next run asks for them again."""
        if not self.models.settings.replay:
            self.store.answers.reopen([key for count in self.tracker.answer_counts.values() for key in count.to_reopen])

    def _use(self, role: str) -> ModelIdentity:
        identity = self.models.identity(role)
        self.tracker.use(role, identity)
        self.store.used_keys.add((), [identity])
        return identity

    def _client(self, role: str) -> CachedClient:
        return CachedClient(role, self._use(role), self.models.backend(role), self.store, self.tracker, self.on_refusal)

    def _embedder(self, identity: ModelIdentity) -> CachedEmbedder:
        return CachedEmbedder(
            identity,
            self.models.settings.device,
            self.store.vectors,
            self.tracker,
            self._reported_cuts,
            self.rows_are_public,
        )
