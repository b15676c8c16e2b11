"""What labelling a file would ask of the models with an empty cache, worked out without a call."""

from collections.abc import Mapping, Sequence

import numpy as np

from cbmbench.accounting.prices import Price
from cbmbench.api.context import LLM, Annotator, TextsAndConcepts
from cbmbench.api.llm import Answer, Request, Work
from cbmbench.data.readers import read_records
from cbmbench.data.records import Source
from cbmbench.files import digest
from cbmbench.inference.predict import chunks
from cbmbench.inference.saved_model import SavedModel
from cbmbench.models.client import Accept, CachedClient, ChatClient
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.workspace import Workspace


class _CountingLLM(ChatClient):
    def __init__(self, client: CachedClient, seed: int, works: list[Work]) -> None:
        super().__init__(client, seed)
        self._works = works

    def ask(self, requests: Sequence[Request], step: str, accept: Accept | None = None) -> list[Answer]:
        self._works.append(self.estimate(requests, step))
        return [Answer("", usable=False)] * len(requests)

    def prepare(self, steps: Mapping[str, Sequence[Request]]) -> None:
        pass


class _CountingAnnotator(Annotator):
    def __init__(self, real: Annotator, works: list[Work]) -> None:
        self._real, self._works, self.is_local = real, works, real.is_local

    def annotate(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        self._works.append(self.estimate(groups, step))
        return [np.zeros((len(texts), len(concepts)), dtype=int) for texts, concepts in groups]

    probabilities = annotate

    def estimate(self, groups: Sequence[TextsAndConcepts], step: str) -> Work:
        return self._real.estimate(groups, step)


class _CountingContext(CellContext):
    """A context whose models note the `works` that they are asked for, and answer nothing."""

    def __init__(self, real: CellContext) -> None:
        super().__init__(real.seed, real.models, real.store, real.tracker)
        self.works: list[Work] = []

    @property
    def llm(self) -> LLM:
        return _CountingLLM(self._client("llm"), self.seed, self.works)

    @property
    def annotator(self) -> Annotator:
        return _CountingAnnotator(super().annotator, self.works)


def forecast_labelling(model: SavedModel, source: Source) -> tuple[list[Work], dict[str, Price | None]]:
    """The work of labelling the file, and the prices of its models."""
    seen, info = set[str](), model.info
    with Workspace(model.settings, None, info.models.values()).session(info.seed, info.method, quiet=True) as real:
        context = _CountingContext(real)
        if info.calls_models:
            context.models.check(will_call=False)
            for chunk in chunks(read_records(source)):
                if new := {key: row.text for row in chunk if row.text and (key := digest(row.text)) not in seen}:
                    seen.update(new)
                    model.method.predict(list(new.values()), context)
        return context.works, {work.model: context.models.price(work.model) for work in context.works}
