"""What labelling a file would ask of the models with an empty cache, worked out without a call."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cbmbench.accounting.usage import Tracker
from cbmbench.api.context import LLM, Annotator, TextsAndConcepts
from cbmbench.api.llm import Answer, Request, Work
from cbmbench.cache.store import Store
from cbmbench.data.readers import read_records
from cbmbench.data.records import Source
from cbmbench.files import digest
from cbmbench.inference.predict import Survey, chunks
from cbmbench.inference.saved_model import SavedModel
from cbmbench.runner.context import CellContext
from cbmbench.runner.estimate import range_texts, work_record
from cbmbench.runner.models import Models
from cbmbench.tables.costs import COUNTS, price_notes
from cbmbench.tables.formats import Table, as_json


class _CountingLLM(LLM):
    def __init__(self, real: LLM, works: list[Work]) -> None:
        self._real = real
        self._works = works

    @property
    def precision(self) -> str | None:
        return self._real.precision

    def ask(
        self, requests: Sequence[Request], step: str, accept: Callable[[str], object] | None = None
    ) -> list[Answer]:
        self._works.append(self.estimate(requests, step))
        return [Answer("", usable=False)] * len(requests)

    def prepare(self, steps: Mapping[str, Sequence[Request]]) -> None:
        pass

    def estimate(self, requests: Sequence[Request], step: str) -> Work:
        return self._real.estimate(requests, step)

    def room(self, request: Request) -> int:
        return self._real.room(request)

    def count_tokens(self, text: str) -> int:
        return self._real.count_tokens(text)

    def shorten(self, text: str, tokens: int) -> str:
        return self._real.shorten(text, tokens)


class _CountingAnnotator(Annotator):
    def __init__(self, real: Annotator, works: list[Work]) -> None:
        self._real = real
        self._works = works

    def annotate(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        self._works.append(self.estimate(groups, step))
        return [np.zeros((len(texts), len(concepts)), dtype=int) for texts, concepts in groups]

    def probabilities(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        return [verdicts.astype(float) for verdicts in self.annotate(groups, step)]

    def estimate(self, groups: Sequence[TextsAndConcepts], step: str) -> Work:
        return self._real.estimate(groups, step)


class _CountingContext(CellContext):
    """Its models note the `works` that they are asked for, and answer nothing."""

    def __init__(self, seed: int, models: Models, store: Store) -> None:
        super().__init__(seed, models, store, Tracker(quiet=True))
        self.works: list[Work] = []

    @property
    def llm(self) -> LLM:
        return _CountingLLM(super().llm, self.works)

    @property
    def annotator(self) -> Annotator:
        return _CountingAnnotator(super().annotator, self.works)


def forecast_labelling(model: SavedModel, source: Source, as_record: bool) -> str:
    survey, seen = Survey.of(source), set[str]()
    with Store(model.settings.cache_dir) as store:
        models = Models(model.settings, store.answers, model.info.models.values())
        context = _CountingContext(model.info.seed, models, store)
        if model.info.calls_models:
            models.check(will_call=False)
            for chunk in chunks(read_records(source)):
                new = {key: row.text for row in chunk if row.text and (key := digest(row.text)) not in seen}
                seen.update(new)
                if new:
                    with context.tracker.phase("predict"):
                        model.method.predict(list(new.values()), context)
        prices = {work.model: models.price(work.model) for work in context.works}
    texts, record = survey.rows - len(survey.without_text), work_record(context.works, prices)
    if as_record:
        return as_json({"rows": survey.rows, "texts": texts} | record)
    assumption = "The estimate assumes an empty cache. Cached answers make it cheaper, and retries make it dearer."
    notes = [assumption, *price_notes(prices)] if context.works else [f"{model.info.method} calls no LLM to predict."]
    row = [f"{survey.rows:,}", f"{texts:,}", *range_texts([record])]
    return Table(["Rows", "Texts", *COUNTS.values(), "Cost"], [row], 0, notes).markdown()
