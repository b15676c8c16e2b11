"""What a method is handed. Whatever goes through the context is cached and counted."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from cbmbench.api.llm import Answer, Request, Work

Note = bool | int | float | str | None | list[int] | list[float] | list[str]
TextsAndConcepts = tuple[Sequence[str], Sequence[str]]


class Screen(NamedTuple):
    """That at least `least` of the texts get this verdict, 1 or 0, on the concept."""

    texts: Sequence[str]
    description: str
    verdict: int
    least: int


class LLM(Protocol):
    is_local: bool

    @property
    def precision(self) -> str | None:
        """None for a hosted model. It follows the machine, so it should choose nothing."""

    def ask(
        self, requests: Sequence[Request], step: str, accept: Callable[[str], object] | None = None
    ) -> list[Answer]:
        """Answer all requests, batched or concurrently. `step` names them in cost reports.

        An answer whose text `accept` finds false is unusable, so a model that gives only those is stopped early.
        """

    def prepare(self, steps: Mapping[str, Sequence[Request]]) -> None:
        """Let a local model answer the requests of several steps in one batch, before each step is asked."""

    def estimate(self, requests: Sequence[Request], step: str) -> Work:
        """The work of `ask`, without retries of unusable answers."""

    def room(self, request: Request) -> int:
        """Tokens of context left beside the request and its answer; negative if it would overflow."""

    def count_tokens(self, text: str) -> int:
        """An upper estimate that holds for any model."""

    def shorten(self, text: str, tokens: int) -> str:
        """The longest start of `text` within so many tokens."""


class Annotator(Protocol):
    is_local: bool

    def annotate(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        """For each group of (texts, concept descriptions), a (texts, concepts) array.

        1 means that the text shows the concept, -1 its opposite, 0 neither. Yes-or-no models never give -1.
        """

    def screen(self, screens: Sequence[Screen], step: str) -> list[bool]:
        """Whether each holds. A local yes-or-no model reads the texts in order, and stops as soon as that is known.

        For any other annotator none holds: a table is one call however it ends, and a −1 can cancel a 1.
        """
        return [False] * len(screens)

    def probabilities(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        """Like `annotate`, but how likely each text is to show the concept. A hosted model gives only 0 and 1."""

    def estimate(self, groups: Sequence[TextsAndConcepts], step: str) -> Work: ...


class Embedder(Protocol):
    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors of shape (texts, dimensions), so that a dot product is a cosine."""

    def in_fp32(self) -> "Embedder":
        """For choices that shape a prompt. bf16 rounds differently on each processor, which would turn near-ties."""

    def trainable_copy(self) -> Any:
        """A new fp32 `SentenceTransformer` that the caller owns. Its default prompt is the one that `encode` uses."""


class Checkpoint(Protocol):
    def load(self, loader: Any, **options: Any) -> Any:
        """Call `loader.from_pretrained` for exactly the weights that the result records."""


class Context(Protocol):
    """Made by the harness, one for each cell."""

    seed: int
    rows_are_public: bool  # if not, nothing that the method saves may give a text away

    @property
    def llm(self) -> LLM: ...

    @property
    def annotator(self) -> Annotator: ...

    @property
    def embedder(self) -> Embedder: ...

    @property
    def device(self) -> str: ...

    @property
    def precision(self) -> str:
        """'fp32' or 'bf16', for models that the method runs itself."""

    def require(self, *roles: Literal["llm", "annotator", "embedder"]) -> None:
        """For `check`: find these models now, so that a wrong name is refused before any work."""

    def checkpoint(self, name: str) -> Checkpoint:
        """Pretrained weights for the method's own use; their revision is recorded with the result."""

    def load_embedder(self, folder: Path) -> Embedder:
        """An embedder that the method saved. Its vectors are cached under the hash of its files."""

    def load_checkpoint(self, folder: Path) -> Checkpoint:
        """A Hugging Face model that the method saved. It loads without running any code that the folder names."""

    def folder_digest(self, folder: Path) -> str:
        """A hash of all the files of a saved model, for the `inputs` of an artifact that it shapes."""

    def artifact(self, name: str, inputs: object, build: Callable[[Path], None]) -> Path:
        """Return a folder that `build` has filled, now or in any earlier cell. Do not write to it.

        `inputs` is JSON holding all that `build` depends on, apart from the seed, its own source and
        the models that it takes from this context. Every user is charged its calls and its time.
        """

    def warn(self, message: str) -> None:
        """Show a warning and store it with the result. Quote no data row."""

    def report_cut(self, cut: Collection[str], total: int, cause: str) -> None:
        """Say which of `total` texts were not read whole, which makes their labels unsure.

        The warning reads "3 of 10 texts", and then the `cause`.
        """

    def note(self, name: str, value: Note) -> None:
        """Store a figure about the fit with the result."""

    def progress(self, step: str, done: int, total: int) -> None: ...
