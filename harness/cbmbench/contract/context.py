"""A method's way to models, caches and the result's notes."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Literal

from cbmbench.checkpoints import Checkpoint, find_checkpoint
from cbmbench.embedding.embedder import Embedder
from cbmbench.emulation import emulate_if_needed
from cbmbench.hardware import choose_device
from cbmbench.identity import ModelIdentity
from cbmbench.integrity import file_digests
from cbmbench.llm.annotation import Annotator, annotator_for
from cbmbench.llm.client import LLM, Purchaser
from cbmbench.runs.meter import Meter, Note
from cbmbench.runs.models import Models
from cbmbench.sources import source_digest
from cbmbench.storage import digest
from cbmbench.store.store import Store
from cbmbench.version import __version__


class Context:
    """Made by the harness, one for each cell. Every model use through it is cached and counted."""

    def __init__(self, seed: int, models: Models, store: Store, meter: Meter) -> None:
        self.seed = seed
        self._models = models
        self._store = store
        self._meter = meter
        self._reported_cuts: set[str] = set()

    @property
    def llm(self) -> LLM:
        return LLM(self._purchaser("llm"), self.seed)

    @property
    def annotator(self) -> Annotator:
        return annotator_for(self._purchaser("annotator"))

    @property
    def embedder(self) -> Embedder:
        return self._embedder(self._use("embedder"))

    @cached_property
    def device(self) -> str:
        return choose_device(self._models.settings.device)

    @property
    def precision(self) -> str:
        """'fp32' or 'bf16', for models that the method runs itself."""
        precision = str(self._use("torch").precision)
        emulate_if_needed(precision, self._models.settings.device)
        return precision

    def require(self, *roles: Literal["llm", "annotator", "embedder"]) -> None:
        """For `check`: find these models now, so that a wrong name is refused before any work."""
        for role in roles:
            self._use(role)

    def checkpoint(self, name: str) -> Checkpoint:
        """Pretrained weights for the method's own use; their revision is recorded with the result."""
        return find_checkpoint(name, self._use(f"checkpoint:{name}").revision)

    def load_embedder(self, folder: Path) -> Embedder:
        """An embedder that the method saved. Its vectors are cached under the hash of its weights."""
        revision = find_checkpoint(str(folder)).revision
        return self._embedder(ModelIdentity("folder", str(folder), revision=revision, precision=self.precision))

    def folder_digest(self, folder: Path) -> str:
        """A hash of all the files of a saved model, for the `inputs` of an artifact that it shapes."""
        return digest(file_digests(folder))

    def artifact(self, name: str, inputs: object, build: Callable[[Path], None]) -> Path:
        """Return a folder that `build` has filled, now or in any earlier cell. Do not write to it.

        `inputs` is JSON holding all that `build` depends on, apart from the seed, its own source and
        the models that it takes from this context. Every user is charged its calls and its time.
        """
        source = source_digest(getattr(build, "func", build).__module__)
        key = f"{name}-{digest([inputs, self.seed, source, __version__])}"
        found = self._store.artifacts.find(key, self._models.are_current)
        if found is None:
            return self._store.artifacts.build(key, build, self._meter)
        folder, receipt = found
        self._meter.charge_again(receipt)
        self._store.journal.add(list(receipt.charges), list(receipt.models.values()))
        return folder

    def warn(self, message: str) -> None:
        """Show a warning and store it with the result. Quote no data row."""
        self._meter.warn(message)

    def note(self, name: str, value: Note) -> None:
        """Store a figure about the fit with the result."""
        self._meter.note(name, value)

    def progress(self, step: str, done: int, total: int) -> None:
        self._meter.progress(step, done, total)

    def _use(self, role: str) -> ModelIdentity:
        identity = self._models.identity(role)
        self._meter.use(role, identity)
        self._store.journal.add((), [identity])
        return identity

    def _purchaser(self, role: str) -> Purchaser:
        return Purchaser(self._use(role), self._models.buyer(role), self._store, self._meter)

    def _embedder(self, identity: ModelIdentity) -> Embedder:
        return Embedder(identity, self._models.settings.device, self._store.vectors, self._meter, self._reported_cuts)
